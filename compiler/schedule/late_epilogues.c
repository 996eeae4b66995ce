/* late_epilogues.c: finds how far an epilogue may be delayed, and delays it; see late_epilogues.h.
 * Whether the roles could then deadlock is for the timeline to say. */
#include "schedule/late_epilogues.h"

#include <string.h>

#include "analysis/dependence.h"
#include "schedule/order.h"

/* Of a thread. An epilogue does not run while a larger fragment is held. */
enum { MOST_HELD_ELEMENTS = 8 };

static bool awaits_accumulator(const Plan *plan, const Stmt *s) {
    const Channel *channel = tx_awaited_channel(plan, s);
    return channel && channel->kind->filler == FILL_MMA;
}

/* Whether other CTAs, or code that no analysis sees, could tell the order of the loop's work. */
static bool shows_its_order(Job *job, Stmt *loop) {
    TX_EACH_STMT (s, &loop->body) {
        if (tx_is_op(s, OP_FENCE) && strncmp(s->value->args[0]->string, "async", 5) == 0) continue;
        if (tx_is_op(s, OP_ASM) || tx_is_signal(job, s)) return true;
    }
    return false;
}

static bool is_mark(const Stmt *s) {
    return s->kind == STMT_ROLE;
}

/* The expander carries only the values of names into the next iteration. What the epilogue uses of
 * the body's own buffers must be fragments that nothing else uses. */
static bool stands_alone(const Plan *plan, const Epilogue *e, Stmt *s) {
    if (tx_find_under(s, is_mark) || tx_exits(plan->job, s).count > 0 ||
        tx_mentions(s, plan->operands_empty) ||
        (e->loop->kind == STMT_WHILE && tx_uses_var_of(e->loop->value, s)))
        return false;
    for (const Stmt *d = e->loop->body.first; d; d = d->next) {
        if (d->kind == STMT_LET && d->var->kind == VAR_MUTABLE && tx_mentions_var(s, d->var))
            return false;
        if (d->kind != STMT_DECLARE || !tx_mentions(s, d->buffer)) continue;
        if (d->buffer->space != SPACE_FRAGMENT) return false;
        for (Stmt *other = d->next; other && tx_precedes(other, e->first); other = other->next)
            if (tx_mentions(other, d->buffer)) return false;
    }
    return true;
}

static bool sets_variable_of(const Stmt *writer, const Stmt *other) {
    for (const Stmt *s = writer; s; s = tx_next_under(writer, s))
        if (s->kind == STMT_SET && tx_mentions_var(other, s->var)) return true;
    return false;
}

/* Whether `s` of the next iteration must stay behind `own`, a statement of the epilogue. The other
 * roles reach a channel's stages through its barriers. Groups of copies are counted in order. */
static bool must_follow(const Plan *plan, Stmt *own, Stmt *s) {
    if (sets_variable_of(own, s) || sets_variable_of(s, own)) return true;
    if (!is_mark(s) && (tx_has_op(s, OP_COPY_COMMIT) || tx_has_op(s, OP_COPY_WAIT))) return true;
    for (Channel **channel = plan->channels.at; channel != VEC_END(&plan->channels); channel++)
        if (!is_mark(s) &&
            ((tx_mentions(own, (*channel)->full) && tx_mentions(s, (*channel)->full)) ||
             (tx_mentions(own, (*channel)->empty) && tx_mentions(s, (*channel)->empty))))
            return true;
    AccessList mine = tx_accesses(plan->job, own), theirs = tx_accesses(plan->job, s);
    for (const Access *p = mine.at; p != VEC_END(&mine); p++)
        for (const Access *q = theirs.at; q != VEC_END(&theirs); q++)
            if (p->view->buffer == q->view->buffer && (p->writes || q->writes) &&
                !(is_mark(s) && tx_channel_of(plan, p->view->buffer)))
                return true;
    return false;
}

static bool holds_fragment(const Kernel *kernel, const Epilogue *e, Stmt *place) {
    for (const Stmt *d = e->loop->body.first; d != place; d = d->next) {
        if (d->kind != STMT_DECLARE || d->buffer->space != SPACE_FRAGMENT ||
            tx_shape_size(d->buffer->shape) <=
                (int64_t)MOST_HELD_ELEMENTS * kernel->warps * TX_WARP_THREADS)
            continue;
        for (Stmt *s = place->next; s != e->first; s = s->next)
            if (tx_mentions(s, d->buffer)) return true;
    }
    return false;
}

Epilogue tx_find_epilogue(const Timeline *timeline, Stmt *loop) {
    const Plan *plan = timeline->plan;
    Epilogue e = {loop, .first = loop->body.last};
    while (e.first && !awaits_accumulator(plan, e.first)) e.first = e.first->prev;
    if (!e.first || shows_its_order(plan->job, loop) ||
        tx_list_stmts(plan->job, &loop->body).count > 2 * TX_MAX_STEPS)
        return e;
    for (Stmt *own = e.first; own; own = own->next)
        if (!stands_alone(plan, &e, own)) return e;
    bool has_just_published = false;
    for (Stmt *s = loop->body.first; s != e.first; s = s->next) {
        for (Stmt *own = e.first; own; own = own->next)
            if (must_follow(plan, own, s)) return e;
        if (is_mark(s) || (s->kind != STMT_EVAL && !tx_has_op(s, OP_ARRIVE))) continue;
        if (has_just_published && tx_released_channel(plan, s)) {
            e.places.at[e.places.count - 1] = s; /* so that the release does not wait for it */
            continue;
        }
        has_just_published =
            tx_mentions(s, plan->operands_full) && !holds_fragment(plan->kernel, &e, s);
        if (has_just_published) VEC_PUSH(plan->job, &e.places, s);
    }
    return e;
}

/* Of the three parts of the body, in the order in which they run: up to `place`, the epilogue, and
 * what lay between. */
enum { HEAD, EPILOGUE, MIDDLE, PARTS };

static int part_of(const Epilogue *e, const Stmt *place, const Stmt *s) {
    if (!place || !tx_precedes(place, s)) return HEAD;
    return tx_precedes(s, e->first) ? MIDDLE : EPILOGUE;
}

TurnList tx_compute_order(const Timeline *timeline, const Epilogue *e, const Stmt *place) {
    TurnList turns = {0};
    for (int part = 0; part < PARTS; part++) {
        for (int i = 0; i < timeline->events.count; i++) {
            const Event *event = &timeline->events.at[i];
            if (event->role == ROLE_COMPUTE && part_of(e, place, event->stmt) == part)
                VEC_PUSH(timeline->plan->job, &turns, (Turn){i, part == EPILOGUE});
        }
    }
    return turns;
}

void tx_delay_epilogue(Plan *plan, const Epilogue *e, const Stmt *place) {
    tx_remark(plan->job, e->first->loc,
              "from here on, the compute role runs in the next iteration, beside that one's MMAs");
    Graph graph = tx_build_graph(&(Body){.plan = plan, .loop = e->loop});
    int count = graph.steps.count, at = 0;
    Schedule schedule = {&graph, .order = NEW_ARRAY(plan->job, int, count),
                         .is_delayed = NEW_ARRAY(plan->job, bool, count)};
    for (int part = 0; part < PARTS; part++) {
        for (int step = 0; step < count; step++) {
            if (part_of(e, place, graph.steps.at[step].stmt) != part) continue;
            schedule.order[at++] = step;
            schedule.is_delayed[step] = part == EPILOGUE;
        }
    }
    tx_expand(&schedule);
}
