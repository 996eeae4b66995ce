/* mma_order.c: lets the MMA role issue what it can while it waits for the compute role's operands.
 *
 *   source:    Q0 Kᵀ;  P0 V;   Q1 Kᵀ;  P1 V
 *   schedule:  Q0 Kᵀ;  P1 V';  Q1 Kᵀ;  P0 V                                       ' is delayed
 *
 * A step is *late* if it needs those operands, or must follow a late step; the others are *early*.
 * Both sorts keep their own order, and a late step may fall behind the early ones of this iteration
 * and the next. Its *place* is the number of those that it follows. The search moves one gemm at a
 * time, for as long as the timeline gets shorter, and does so for each place of the compute role's
 * epilogue. */
#include "schedule/mma_order.h"

#include "analysis/dependence.h"
#include "schedule/timeline.h"
#include "schedule/trips.h"

enum { MAX_SEARCHED_GEMMS = 16, MAX_TRIALS = 256, MAX_EPILOGUE_PLACES = 3 };

/* An order that departs further from the source must gain this much. */
static const double least_gain = 0.02;

typedef struct Orderer {
    const Graph *graph;
    Timeline timeline;
    TurnList compute_order;
    struct {
        VEC(int) numbers;
    } * events; /* by step */
    VEC(int) early, late;
    int *limit; /* by late step: its last place */
} Orderer;

#define EACH_EVENT(event, o, step)                        \
    for (const int *event = (o)->events[step].numbers.at; \
         event != VEC_END(&(o)->events[step].numbers); event++)

/* The slice has the MMA role's events in the order of the whole loop. Fails if there are too many,
 * or a step with events may jump. */
static bool find_events(Orderer *o) {
    const Plan *plan = o->graph->plan;
    o->events = tx_alloc(plan->job, sizeof *o->events * (size_t)o->graph->steps.count);
    int number = 0, gemms = 0;
    for (int step = 0; step < o->graph->steps.count; step++) {
        Stmt *top = o->graph->steps.at[step].stmt;
        for (const Stmt *s = top; s; s = tx_next_under(top, s)) {
            if (!tx_is_event(plan, s)) continue;
            if (tx_exits(plan->job, top).count > 0) return false;
            while (number < o->timeline.events.count &&
                   o->timeline.events.at[number].role != ROLE_MMA)
                number++;
            TX_ASSERT(plan->job, number < o->timeline.events.count);
            VEC_PUSH(plan->job, &o->events[step].numbers, number);
            gemms += o->timeline.events.at[number++].kind == EVENT_GEMM;
        }
    }
    return gemms <= MAX_SEARCHED_GEMMS;
}

static bool has_event(const Orderer *o, int step, EventKind kind) {
    EACH_EVENT(event, o, step)
    if (o->timeline.events.at[*event].kind == kind) return true;
    return false;
}

/* What must keep its order */

static bool share_take(const Event *x, const Event *y, int distance, const Buffer *full) {
    for (const Take *p = x->takes.at; p != VEC_END(&x->takes); p++)
        for (const Take *q = y->takes.at; q != VEC_END(&y->takes); q++)
            if ((!full || p->full == full) && tx_is_same_take(*p, *q, distance)) return true;
    return false;
}

/* Two live ranges of a channel are ordered by its barriers, if they have one stage. */
static bool uses_result(const Plan *plan, const Event *x, const Event *y, int distance, bool of_x) {
    const Buffer *acc = tx_operand_buffer((of_x ? x : y)->stmt, GEMM_ACC);
    const Channel *channel = tx_channel_of(plan, acc);
    return tx_mentions((of_x ? y : x)->stmt, acc) &&
           (!channel || share_take(x, y, distance, channel->full));
}

/* A wait names only a phase's parity, so those on one ring of barriers keep their order, as do the
 * signals. */
static bool events_conflict(const Plan *plan, const Event *x, const Event *y, int distance) {
    if (x->kind == EVENT_GEMM && y->kind == EVENT_GEMM)
        return uses_result(plan, x, y, distance, true) || uses_result(plan, x, y, distance, false);
    return share_take(x, y, distance, NULL) ||
           (x->kind == y->kind && tx_operand_buffer(x->stmt, 0) == tx_operand_buffer(y->stmt, 0));
}

/* The next iteration has names of its own, but not variables. */
static bool sets_variable_of(const Stmt *writer, const Stmt *other, int distance) {
    for (const Stmt *s = writer; s; s = tx_next_under(writer, s))
        if (s->var && (distance == 0 || s->var->kind == VAR_MUTABLE) &&
            tx_mentions_var(other, s->var))
            return true;
    return false;
}

/* Whether `second`, of `distance` iterations later, must stay behind `first`. */
static bool must_follow(const Orderer *o, int first, int second, int distance) {
    const Event *events = o->timeline.events.at;
    EACH_EVENT(x, o, first)
    EACH_EVENT(y, o, second)
    if (events_conflict(o->graph->plan, &events[*x], &events[*y], distance)) return true;
    const Stmt *x = o->graph->steps.at[first].stmt, *y = o->graph->steps.at[second].stmt;
    return sets_variable_of(x, y, distance) || sets_variable_of(y, x, distance);
}

/* Early and late */

/* A wait that only late steps need is late too. */
static bool serves_late_steps(const Orderer *o, const bool *is_late, int step) {
    if (!tx_is_op(o->graph->steps.at[step].stmt, OP_WAIT)) return false;
    bool is_needed = false;
    for (int later = step + 1; later < o->graph->steps.count; later++) {
        if (!must_follow(o, step, later, 0)) continue;
        if (!is_late[later]) return false;
        is_needed = true;
    }
    return is_needed;
}

/* Returns each late step's place in the source. */
static int *sort_steps(Orderer *o) {
    const Plan *plan = o->graph->plan;
    int count = o->graph->steps.count;
    bool *is_late = NEW_ARRAY(plan->job, bool, count);
    for (int step = 0; step < count; step++) {
        is_late[step] = tx_mentions(o->graph->steps.at[step].stmt, plan->operands_full);
        for (int earlier = 0; earlier < step && !is_late[step]; earlier++)
            is_late[step] = is_late[earlier] && must_follow(o, earlier, step, 0);
    }
    for (int step = count - 1; step >= 0; step--)
        is_late[step] = is_late[step] || serves_late_steps(o, is_late, step);
    int *places = NEW_ARRAY(plan->job, int, count);
    for (int step = 0; step < count; step++) {
        if (is_late[step]) {
            places[o->late.count] = o->early.count;
            VEC_PUSH(plan->job, &o->late, step);
        } else {
            VEC_PUSH(plan->job, &o->early, step);
        }
    }
    return places;
}

/* The expander carries only the values of names into the next iteration. */
static bool may_be_delayed(const Orderer *o, const Stmt *s) {
    const Stmt *loop = o->graph->loop;
    for (const Stmt *d = loop->body.first; d; d = d->next)
        if (d->kind == STMT_LET && d->var->kind == VAR_MUTABLE && tx_mentions_var(s, d->var))
            return false;
    return s->kind != STMT_LET && !(loop->kind == STMT_WHILE && tx_uses_var_of(loop->value, s));
}

static void find_limits(Orderer *o, const int *places) {
    int early = o->early.count, most = 2 * early;
    o->limit = NEW_ARRAY(o->graph->plan->job, int, o->late.count);
    for (int l = o->late.count - 1; l >= 0; l--) {
        int step = o->late.at[l], place = places[l];
        if (most > early && !may_be_delayed(o, o->graph->steps.at[step].stmt)) most = early;
        while (place < most && !must_follow(o, step, o->early.at[place % early], place / early))
            place++;
        o->limit[l] = most = place;
    }
}

/* The search */

static Schedule schedule_of(const Orderer *o, const int *places) {
    Job *job = o->graph->plan->job;
    int count = o->graph->steps.count, early = o->early.count, at = 0;
    Schedule schedule = {o->graph, .order = NEW_ARRAY(job, int, count),
                         .is_delayed = NEW_ARRAY(job, bool, count)};
    for (int place = 0; place <= early; place++) {
        for (int l = 0; l < o->late.count && place > 0; l++) {
            if (places[l] != early + place) continue;
            schedule.order[at++] = o->late.at[l];
            schedule.is_delayed[o->late.at[l]] = true;
        }
        for (int l = 0; l < o->late.count; l++)
            if (places[l] == place) schedule.order[at++] = o->late.at[l];
        if (place < early) schedule.order[at++] = o->early.at[place];
    }
    return schedule;
}

static double cycles_of(const Orderer *o, const int *places) {
    Schedule schedule = schedule_of(o, places);
    TurnList turns = {0};
    for (int at = 0; at < o->graph->steps.count; at++) EACH_EVENT(event, o, schedule.order[at])
    VEC_PUSH(o->graph->plan->job, &turns, (Turn){*event, schedule.is_delayed[schedule.order[at]]});
    return tx_play(&o->timeline, turns, o->compute_order);
}

/* A gemm moves with the waits before it, to behind the signals that follow an early one. */
static bool is_move(const Orderer *o, int l, int place) {
    int step = o->late.at[l], early = o->early.count;
    int passed = o->early.at[(place - 1) % early], next = o->early.at[place % early];
    bool begins = has_event(o, step, EVENT_WAIT) || has_event(o, step, EVENT_GEMM);
    return begins && (l == 0 || !tx_is_op(o->graph->steps.at[o->late.at[l - 1]].stmt, OP_WAIT)) &&
           (has_event(o, passed, EVENT_GEMM) || has_event(o, passed, EVENT_SIGNAL)) &&
           !tx_is_op(o->graph->steps.at[next].stmt, OP_MMA_COMMIT);
}

/* With the late steps from `first` on at `place` or beyond. NULL if the last would then fall behind
 * the next iteration's first. */
static int *moved(const Orderer *o, const int *places, int first, int place) {
    int *result = NEW_ARRAY(o->graph->plan->job, int, o->late.count);
    for (int l = 0; l < o->late.count; l++)
        result[l] = l >= first && places[l] < place ? place : places[l];
    return result[o->late.count - 1] - o->early.count <= result[0] ? result : NULL;
}

/* NULL if no move gains enough. */
static int *best_move(const Orderer *o, const int *places, double *cycles, int *trials) {
    int *best = NULL;
    for (int l = 0; l < o->late.count; l++) {
        for (int place = places[l] + 1; place <= o->limit[l]; place++) {
            int *candidate = is_move(o, l, place) ? moved(o, places, l, place) : NULL;
            if (!candidate || ++*trials > MAX_TRIALS) continue;
            double time = cycles_of(o, candidate);
            if (time < *cycles * (1 - least_gain)) best = candidate, *cycles = time;
        }
    }
    return best;
}

/* Returns the cycles of the schedule that it finds. */
static double search(const Orderer *o, const int *places, Schedule *schedule) {
    double cycles = cycles_of(o, places);
    int trials = 0;
    for (const int *better; (better = best_move(o, places, &cycles, &trials));) places = better;
    *schedule = schedule_of(o, places);
    return cycles;
}

bool tx_search_mma_order(const Graph *graph, Stmt *original, MmaOrder *order) {
    Orderer o = {.graph = graph};
    Builder b = tx_build_before(graph->plan->kernel, original);
    if (original->kind == STMT_FOR && tx_is_value(tx_has_trips(&b, original), false)) return false;
    if (!tx_build_timeline(graph->plan, original, &o.timeline) || !find_events(&o)) return false;
    const int *places = sort_steps(&o);
    if (o.late.count == 0) return false;
    find_limits(&o, places);

    *order = (MmaOrder){.epilogue = tx_find_epilogue(&o.timeline, original)};
    o.compute_order = tx_compute_order(&o.timeline, &order->epilogue, NULL);
    double least = search(&o, places, &order->schedule);
    StmtList later = order->epilogue.places;
    for (int i = later.count - 1; i >= 0 && i >= later.count - MAX_EPILOGUE_PLACES; i--) {
        o.compute_order = tx_compute_order(&o.timeline, &order->epilogue, later.at[i]);
        Schedule schedule;
        double cycles = search(&o, places, &schedule);
        if (cycles >= least * (1 - least_gain)) continue;
        least = cycles;
        order->schedule = schedule;
        order->place = later.at[i];
    }
    return true;
}
