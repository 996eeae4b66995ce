/* races.c: compares the touches under a divergent statement with each other. */
#include "memory/races.h"

#include <string.h>

#include "memory/owners.h"

/* Comparing takes quadratic time. Past this, ordering the lines is the quicker way to be right. */
enum { MAX_COMPARED_TOUCHES = 512 };

typedef struct Line {
    Touch touch;
    const Owner *owner;
    const Stmt *group; /* the outermost `each` around it whose groups all enter whole, or NULL */
    int waits_before;  /* the author's, in source order, its own included */
    int place;         /* in source order */
} Line;

typedef VEC(Line) LineList;

/* A wait or a signal of the author's. */
typedef struct Event {
    const Stmt *stmt;
    int place;
    bool waits, locks, signals;
} Event;

typedef VEC(Event) EventList;

/* One that can hold a warp until another arrives, unlike `membar` and `bar.warp.sync`. */
static bool is_asm_barrier(const Stmt *s) {
    static const char *const spellings[] = {"barrier.", "bar.sync", "bar.arrive", "bar.red",
                                            "bar.cta."};
    for (int i = 0; tx_is_op(s, OP_ASM) && i < TX_COUNT(spellings); i++)
        if (strstr(s->value->args[0]->string, spellings[i])) return true;
    return false;
}

static bool is_wait(const Stmt *s) {
    return tx_is_op(s, OP_WAIT) || tx_is_op(s, OP_MEET) || tx_is_op(s, OP_LOAD_ACQUIRE) ||
           is_asm_barrier(s);
}

static bool may_signal(Job *job, Stmt *s, const Buffer *buffer) {
    if (is_asm_barrier(s) ||
        (buffer && buffer->is_polled && s->kind == STMT_EVAL && tx_is_op(s, OP_ASM)))
        return true;
    if (!buffer) return tx_is_op(s, OP_ARRIVE) || tx_is_op(s, OP_MEET);
    for (int i = 0; s->value && !tx_is_op(s, OP_WAIT) && i < s->value->count; i++)
        if (tx_operand_kind(s->value->op, i) == 'b' && s->value->args[i] &&
            s->value->args[i]->view->buffer == buffer)
            return true;
    AccessList accesses = {0};
    tx_stmt_accesses(job, s, &accesses);
    for (int i = 0; i < accesses.count; i++)
        if (accesses.at[i].writes && accesses.at[i].view->buffer == buffer) return true;
    return false;
}

static bool is_signalled_after(Job *job, Stmt *top, Stmt *wait, const Buffer *buffer) {
    for (Stmt *s = tx_next_under(top, wait); s; s = tx_next_under(top, s))
        if (!tx_contains(wait, s) && may_signal(job, s, buffer)) return true;
    return false;
}

/* A short loop may be a search. It ends anyway, and keeps its place in the order of the lines. */
static bool waits_long(Job *job, const Poll *poll) {
    enum { MANY_TRIPS = 1000 };
    const Stmt *loop = poll->loop;
    bool is_long = loop->kind == STMT_FOR && loop->step->facts.max == 1 &&
                   loop->value->facts.min >= MANY_TRIPS && loop->start->facts.max <= 1;
    return poll->is_endless || poll->is_lock || (is_long && tx_is_wait(job, poll));
}

const Stmt *tx_find_wait_for_later(Job *job, Stmt *top, PollList polls) {
    for (const Poll *poll = polls.at; poll != VEC_END(&polls); poll++)
        if (tx_contains(top, poll->loop) && waits_long(job, poll) &&
            is_signalled_after(job, top, poll->loop, poll->read.view->buffer))
            return poll->loop;
    for (Stmt *s = top; s; s = tx_next_under(top, s)) {
        if (!is_wait(s) || tx_is_op(s, OP_LOAD_ACQUIRE)) continue;
        const Buffer *barriers = is_asm_barrier(s) ? NULL : s->value->args[0]->view->buffer;
        if (is_signalled_after(job, top, s, barriers)) return s;
    }
    return NULL;
}

static const Stmt *group_of(const Hazards *h, const Stmt *top, const Stmt *s) {
    const Stmt *group = NULL;
    for (; s != top; s = tx_parent(s))
        if (s->kind == STMT_EACH && tx_control_level(h->uniformity, s, NULL) <= s->level) group = s;
    return group;
}

static LineList list_lines(Hazards *h, Stmt *top) {
    LineList lines = {0};
    TouchList touches = {0};
    int waits = 0, place = 0;
    for (Stmt *s = top; s; s = tx_next_under(top, s), place++) {
        waits += is_wait(s);
        touches.count = 0;
        tx_append_touches(h, s, &touches);
        if (tx_is_op(s, OP_ARRIVE))
            VEC_PUSH(h->b.job, &touches, (Touch){.stmt = s, .agent = BY_RELEASE});
        for (const Touch *touch = touches.at; touch != VEC_END(&touches); touch++)
            VEC_PUSH(h->b.job, &lines, (Line){*touch, NULL, group_of(h, top, s), waits, place});
    }
    return lines;
}

static const Stmt *common_parent(const Stmt *x, const Stmt *y) {
    const Stmt *parent = tx_parent(x);
    while (parent && (parent == y || !tx_contains(parent, y))) parent = tx_parent(parent);
    return parent;
}

static bool are_in_different_arms(const Stmt *x, const Stmt *y, const Stmt *parent) {
    while (tx_parent(x) != parent) x = tx_parent(x);
    while (tx_parent(y) != parent) y = tx_parent(y);
    return x->parent != y->parent;
}

static bool is_signal(Job *job, Stmt *s) {
    bool signals = may_signal(job, s, NULL) || tx_is_op(s, OP_STORE_RELEASE) ||
                   tx_is_memory_fence(s) || (s->kind == STMT_EVAL && tx_is_op(s, OP_ASM));
    for (int i = 0; s->value && !tx_is_op(s, OP_WAIT) && i < s->value->count; i++)
        signals |= tx_operand_kind(s->value->op, i) == 'b' && s->value->args[i];
    return signals;
}

static EventList list_events(Job *job, Stmt *top, PollList polls) {
    EventList events = {0};
    int place = 0;
    for (Stmt *s = top; s; s = tx_next_under(top, s), place++) {
        Event event = {s, place, .waits = is_wait(s), .signals = is_signal(job, s)};
        for (const Poll *poll = polls.at; poll != VEC_END(&polls); poll++) {
            event.waits |= poll->loop == s;
            event.locks |= poll->loop == s && poll->is_lock;
        }
        if (event.waits || event.signals) VEC_PUSH(job, &events, event);
    }
    return events;
}

/* Whether a thread may run `x` and, later, `y`. */
static bool may_lead_to(const Stmt *top, const Stmt *x, const Stmt *y, bool is_earlier) {
    if (tx_contains(x, y) || tx_contains(y, x)) return true;
    const Stmt *parent = common_parent(x, y);
    if (are_in_different_arms(x, y, parent)) return false;
    const Stmt *loop = tx_is_loop(parent) ? parent : tx_enclosing_loop(parent);
    return is_earlier || (loop && tx_contains(top, loop));
}

/* Whether a thread may signal after `from`, and another wait before `to`. */
static bool may_hand_over(const Stmt *top, EventList events, const Line *from, const Line *to) {
    bool signals = false, waits = false;
    for (const Event *e = events.at; e != VEC_END(&events); e++) {
        signals |=
            e->signals && may_lead_to(top, from->touch.stmt, e->stmt, from->place < e->place);
        waits |= e->waits && may_lead_to(top, e->stmt, to->touch.stmt, e->place < to->place);
    }
    return signals && waits;
}

/* Whether the line stands in a loop that takes a lock, or after that and before the last signal. */
static bool holds_lock(const Stmt *top, EventList events, const Line *line) {
    bool has_locked = false, will_unlock = false;
    for (const Event *e = events.at; e != VEC_END(&events); e++) {
        const Stmt *s = line->touch.stmt;
        has_locked |= e->locks && e->place <= line->place && may_lead_to(top, e->stmt, s, true);
        will_unlock |= e->signals && e->place >= line->place && may_lead_to(top, s, e->stmt, true);
    }
    return has_locked && will_unlock;
}

/* Whether the threads of the earlier line each make the later one's signal for themselves. */
static bool signals_for_itself(const Line *earlier, const Line *later, bool trusts_waits) {
    const Stmt *signal = later->touch.stmt;
    if (later->touch.agent != BY_RELEASE) return false;
    if (!tx_is_op(signal, OP_ARRIVE) && !(trusts_waits && tx_is_op(signal, OP_FENCE))) return false;
    const Block *block = (later->group ? later->group : signal)->parent;
    const Stmt *s = earlier->touch.stmt;
    while (s && s->parent != block) s = tx_parent(s);
    return s != NULL;
}

/* Whether `later` may race with `earlier` of the same trip of every loop around both. */
static bool races_within_trip(Hazards *h, const Line *earlier, const Line *later,
                              bool trusts_waits) {
    const Stmt *x = earlier->touch.stmt, *y = later->touch.stmt;
    if (x == y || (earlier->group && earlier->group == later->group)) return false;
    if (trusts_waits && (is_wait(x) || later->waits_before > earlier->waits_before)) return false;
    const Stmt *parent = tx_contains(x, y) ? NULL : common_parent(x, y);
    if (parent && are_in_different_arms(x, y, parent) &&
        (tx_way_level(h->uniformity, parent) <= tx_scope_level(h->scope) ||
         (trusts_waits && tx_find_under(parent, is_wait))))
        return false;
    return tx_conflict(h, &earlier->touch, &later->touch);
}

static bool races_across_trips(Hazards *h, const Stmt *top, const Line *earlier, const Line *later,
                               bool trusts_waits) {
    if (tx_is_op(later->touch.stmt, OP_ARRIVE)) return false;
    const Stmt *group = earlier->group == later->group ? earlier->group : NULL;
    const Stmt *loop =
        group ? tx_parent(group) : common_parent(earlier->touch.stmt, later->touch.stmt);
    for (; loop && tx_contains(top, loop); loop = tx_parent(loop)) {
        if (!tx_is_loop(loop) || (trusts_waits && tx_find_under(loop, is_wait))) continue;
        Touch touch = earlier->touch;
        touch.across = loop;
        if (tx_conflict(h, &touch, &later->touch)) return true;
    }
    return false;
}

/* The lines of one group are ordered by the barriers of its own scope. */
static bool have_one_owner(Hazards *h, const Stmt *top, Line *x, Line *y) {
    if (!x->owner) x->owner = tx_owner_of(h, top, &x->touch);
    if (!y->owner) y->owner = tx_owner_of(h, top, &y->touch);
    bool are_grouped = x->group && y->group && x->group->level == y->group->level;
    return tx_have_one_owner(h, x->owner, y->owner, are_grouped ? x->group->level : LEVEL_THREAD);
}

/* A flag, or what stands for all the touches before or after it. */
static bool is_plumbing(const Line *line) {
    return !line->touch.view || line->touch.view->buffer->is_polled;
}

static Race find_race(Hazards *h, Stmt *top, LineList lines, EventList events) {
    bool has_lock = false;
    for (int i = 0; i < events.count; i++) has_lock |= events.at[i].locks;
    for (Line *later = lines.at; later != VEC_END(&lines); later++) {
        for (Line *earlier = lines.at; earlier != VEC_END(&lines); earlier++) {
            const Touch *x = &earlier->touch, *y = &later->touch;
            if (x->agent == BY_ASYNC_OP || !tx_may_conflict(x, y) ||
                signals_for_itself(earlier, later, events.count > 0) ||
                have_one_owner(h, top, earlier, later))
                continue;
            bool is_plumbed = is_plumbing(earlier) || is_plumbing(later);
            if (has_lock && (is_plumbed ||
                             (holds_lock(top, events, earlier) && holds_lock(top, events, later))))
                continue;
            bool trusts_waits =
                events.count > 0 && (is_plumbed || may_hand_over(top, events, earlier, later) ||
                                     may_hand_over(top, events, later, earlier));
            if ((earlier < later && races_within_trip(h, earlier, later, trusts_waits)) ||
                races_across_trips(h, top, earlier, later, trusts_waits))
                return (Race){x->stmt, y->stmt,
                              x->view   ? x->view->buffer
                              : y->view ? y->view->buffer
                                        : NULL};
        }
    }
    return (Race){0};
}

Race tx_find_race(Hazards *h, Stmt *top) {
    LineList lines = list_lines(h, top);
    if (lines.count > MAX_COMPARED_TOUCHES) return (Race){top, top, NULL};
    return find_race(h, top, lines, (EventList){0});
}

Race tx_find_open_race(Hazards *h, Stmt *top, PollList polls) {
    return find_race(h, top, list_lines(h, top), list_events(h->b.job, top, polls));
}
