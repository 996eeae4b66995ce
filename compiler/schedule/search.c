/* search.c: tries a few schedules of a loop, and keeps the quickest that fits in the registers.
 *
 * A candidate says how many of the last wgmmas are delayed, which of the others they follow, and
 * whether a step may overtake one that has to wait for a wgmma. List scheduling makes an order of
 * that, by picking among the steps whose edges allow it, so a poor choice is slow but never wrong.
 */
#include "analysis/dependence.h"
#include "schedule/order.h"
#include "schedule/registers.h"

enum { ALL_REGISTERS = 255, MAX_SEARCHED_GEMMS = 8 };

/* A schedule that departs further from the source must gain this much. */
static const double least_gain = 0.02;

static Schedule source_order(const Graph *graph) {
    Job *job = graph->plan->job;
    Schedule schedule = {graph, .order = NEW_ARRAY(job, int, graph->steps.count)};
    schedule.is_delayed = NEW_ARRAY(job, bool, graph->steps.count);
    for (int i = 0; i < graph->steps.count; i++) schedule.order[i] = i;
    return schedule;
}

/* Which are delayed */

static bool reads_only_delayed(const Schedule *s, int wait) {
    bool has_reader = false;
    for (int i = wait + 1; i < s->graph->steps.count; i++) {
        if (!(tx_edges(s->graph, wait, i) & EDGE_SAME)) continue;
        if (!s->is_delayed[i]) return false;
        has_reader = true;
    }
    return has_reader;
}

/* Delays what follows from the delayed steps too, and the waits that only they need. Fails if that
 * takes in other work: ptxas serializes wgmmas whose results are read under a branch. */
static bool delay_dependents(Schedule *s) {
    const Graph *graph = s->graph;
    for (int to = 0; to < graph->steps.count; to++) {
        for (int from = 0; from < to; from++)
            s->is_delayed[to] |= s->is_delayed[from] && (tx_edges(graph, from, to) & EDGE_SAME);
        StepKind kind = graph->steps.at[to].kind;
        if (s->is_delayed[to] && kind != STEP_WGMMA && kind != STEP_WAIT && kind != STEP_RELEASE)
            return false;
    }
    for (int i = 0; i < graph->steps.count; i++)
        if (graph->steps.at[i].kind == STEP_WAIT) s->is_delayed[i] |= reads_only_delayed(s, i);
    return true;
}

/* List scheduling */

typedef enum Tactic {
    IN_ORDER,
    OVERTAKING,  /* other work passes what has to wait for a wgmma */
    GEMMS_FIRST, /* and what the wgmmas need passes all else, which then runs under them */
} Tactic;

typedef struct Lister {
    Schedule *schedule;
    int count, placed;
    int *rank;    /* by step: lower goes first */
    int *waiting; /* by step: for how many unplaced steps, lazy waits aside */
    int *place;   /* by step, or -1 */
    VEC(int) waits;
    int landed; /* the wgmmas placed before here are finished */
} Lister;

/* Whether `from` must come before `to` in the body that the schedule makes. */
static bool must_precede(const Schedule *s, int from, int to) {
    unsigned edges = tx_edges(s->graph, from, to);
    if (s->graph->steps.at[from].kind == STEP_SKIP && (edges & EDGE_SAME)) return true;
    if (s->is_delayed[from] == s->is_delayed[to]) return edges & EDGE_SAME;
    return s->is_delayed[from] && (edges & EDGE_NEXT);
}

/* The place after the last running wgmma that the step needs finished, or 0. */
static int needed_batch(const Lister *l, int step) {
    for (int at = l->placed; at > l->landed; at--)
        if (tx_edges(l->schedule->graph, l->schedule->order[at - 1], step) & EDGE_FINISHED)
            return at;
    return 0;
}

static bool is_wait(const Lister *l, int step) {
    return l->schedule->graph->steps.at[step].kind == STEP_WAIT;
}

/* A wait is lazy: it goes just before the first step that needs it. */
static bool is_ready(const Lister *l, int step) {
    if (l->place[step] >= 0 || l->waiting[step] > 0) return false;
    for (const int *wait = l->waits.at; wait != VEC_END(&l->waits); wait++)
        if (l->place[*wait] < 0 && must_precede(l->schedule, *wait, step) &&
            (is_wait(l, step) || !is_ready(l, *wait)))
            return false;
    return true;
}

static void put(Lister *l, int step) {
    for (const int *wait = l->waits.at; wait != VEC_END(&l->waits); wait++)
        if (l->place[*wait] < 0 && must_precede(l->schedule, *wait, step)) put(l, *wait);
    int batch = needed_batch(l, step);
    if (batch > l->landed) l->landed = batch;
    l->place[step] = l->placed;
    l->schedule->order[l->placed++] = step;
    for (int i = 0; i < l->count && !is_wait(l, step); i++)
        l->waiting[i] -= must_precede(l->schedule, step, i);
}

/* A spare release is never a reason to wait for a wgmma; with `overtakes`, nothing is while there
 * is other work. Returns -1 if the edges go round in a circle. */
static int pick(const Lister *l, bool overtakes) {
    int best = -1, best_batch = 0;
    for (int i = 0; i < l->count; i++) {
        if (!is_ready(l, i)) continue;
        const Step *step = &l->schedule->graph->steps.at[i];
        int batch = overtakes || step->is_spare ? needed_batch(l, i) : 0;
        if (step->kind == STEP_WAIT) batch = l->count + 1;
        if (best >= 0 &&
            (batch > best_batch || (batch == best_batch && l->rank[i] >= l->rank[best])))
            continue;
        best = i;
        best_batch = batch;
    }
    return best;
}

/* Whether a ready step had better go before the one that was picked: a release, if that has to wait
 * for its wgmma anyway, or a reader of registers that it, a wgmma, would hold. */
static bool goes_first(const Lister *l, int step, int picked, bool overtakes) {
    const Graph *graph = l->schedule->graph;
    if (step == picked || !is_ready(l, step) || needed_batch(l, step) > needed_batch(l, picked))
        return false;
    if (graph->steps.at[step].kind == STEP_RELEASE)
        return graph->steps.at[picked].kind != STEP_RELEASE && needed_batch(l, step) > 0;
    return overtakes && graph->steps.at[step].kind == STEP_WORK &&
           (tx_edges(graph, picked, step) & EDGE_FINISHED);
}

/* By step: whether it is work that no wgmma of its iteration needs. */
static const bool *find_side_work(const Graph *graph) {
    bool *is_aside = NEW_ARRAY(graph->plan->job, bool, graph->steps.count);
    for (int i = graph->steps.count - 1; i >= 0; i--) {
        const Step *step = &graph->steps.at[i];
        is_aside[i] = step->kind == STEP_WORK && step->accesses.count > 0;
        for (int later = i + 1; later < graph->steps.count; later++)
            is_aside[i] &= is_aside[later] || !(tx_edges(graph, i, later) & EDGE_SAME);
    }
    return is_aside;
}

/* Orders the steps, with the delayed ones as soon after step `after` as may be. */
static bool list_steps(Schedule *s, int after, Tactic tactic) {
    bool overtakes = tactic != IN_ORDER;
    const bool *is_aside = tactic == GEMMS_FIRST ? find_side_work(s->graph) : NULL;
    Job *job = s->graph->plan->job;
    int count = s->graph->steps.count;
    Lister l = {s, count, .rank = NEW_ARRAY(job, int, count), .waiting = NEW_ARRAY(job, int, count),
                .place = NEW_ARRAY(job, int, count)};
    for (int i = 0; i < count; i++) {
        l.rank[i] = s->is_delayed[i] ? after * count + i : i * count;
        if (is_aside && is_aside[i]) l.rank[i] += count * count;
        l.place[i] = -1;
        if (is_wait(&l, i)) VEC_PUSH(job, &l.waits, i);
        for (int from = 0; from < count; from++)
            l.waiting[i] += !is_wait(&l, from) && must_precede(s, from, i);
    }
    while (l.placed < count) {
        int step = pick(&l, overtakes);
        if (step < 0) return false;
        int first = 0;
        while (first < count && !goes_first(&l, first, step, overtakes)) first++;
        put(&l, first < count ? first : step);
    }
    return true;
}

/* Candidates */

static bool try_to_carry(Schedule *s) {
    const Graph *graph = s->graph;
    for (int step = 0; step < graph->steps.count; step++) {
        for (int wgmma = 0; wgmma < graph->steps.count; wgmma++) {
            if (!(tx_edges(graph, wgmma, step) & EDGE_FINISHED)) continue;
            if (graph->steps.at[step].kind != STEP_RELEASE || !graph->steps.at[step].is_spare)
                return false;
            s->is_delayed[step] = true;
        }
    }
    for (int d = 0; d < graph->declarations.count; d++)
        for (const Step *step = graph->steps.at; step != VEC_END(&graph->steps); step++)
            if (step->gemm && tx_mentions(step->gemm, graph->declarations.at[d]->buffer))
                return false;
    s->carries = true;
    if (!delay_dependents(s) || !list_steps(s, graph->steps.count, IN_ORDER)) return false;
    bool has_released = false; /* a batch is known to be finished only once the next is issued */
    for (int at = 0; at < graph->steps.count; at++) {
        if (has_released && tx_step_at(s, at)->gemm) return false;
        has_released |= s->is_delayed[s->order[at]];
    }
    return true;
}

Schedule tx_keep_order(const Graph *graph) {
    Schedule schedule = source_order(graph);
    if (try_to_carry(&schedule)) return schedule;
    schedule = source_order(graph);
    list_steps(&schedule, 0, IN_ORDER);
    return schedule;
}

bool tx_delays_gemm(const Schedule *schedule) {
    for (int i = 0; i < schedule->graph->steps.count; i++)
        if (schedule->is_delayed[i] && schedule->graph->steps.at[i].work.cycles[ENGINE_TENSOR] > 0)
            return true;
    return false;
}

/* Nothing in a turn may need the other warpgroups, which are waiting for theirs. */
static bool can_play_ping_pong(const Schedule *s) {
    const Graph *graph = s->graph;
    int first = graph->steps.count, last = -1;
    for (int at = 0; at < graph->steps.count; at++) {
        if (tx_step_at(s, at)->kind != STEP_WGMMA) continue;
        if (last < 0) first = at;
        last = at;
    }
    for (int at = first; at <= last; at++) {
        const Step *step = tx_step_at(s, at);
        bool is_scalar = step->kind == STEP_WORK && step->accesses.count == 0;
        if (step->kind != STEP_WGMMA && step->kind != STEP_WAIT && !is_scalar) return false;
        for (int before = first; before < at; before++)
            if (tx_edges(graph, s->order[before], s->order[at]) & EDGE_FINISHED) return false;
    }
    return graph->plan->kernel->warps >= 2 * TX_WARPGROUP_WARPS && !graph->has_guards;
}

typedef struct Search {
    Schedule best;
    Estimate estimate;
    int registers; /* that fragments may take */
} Search;

static void consider(Search *search, Schedule *candidate, int after, Tactic tactic) {
    if (!list_steps(candidate, after, tactic)) return;
    Estimate estimate = tx_estimate(candidate);
    if (estimate.registers > search->registers ||
        estimate.cycles >= search->estimate.cycles * (1 - (tactic == GEMMS_FIRST ? 0 : least_gain)))
        return;
    search->best = *candidate;
    search->estimate = estimate;
}

Schedule tx_search_order(const Graph *graph, int registers) {
    Search search = {.best = tx_keep_order(graph)};
    /* An inner loop of gemms takes most of the time, and has the warpgroups' turns. */
    if (search.best.carries || tx_has_op(graph->loop, OP_GEMM_ASYNC)) return search.best;
    search.estimate = tx_estimate(&search.best);
    search.registers = (registers ? registers : ALL_REGISTERS) - TX_WORKING_REGISTERS;
    if (search.registers < search.estimate.registers) search.registers = search.estimate.registers;

    Schedule eager = source_order(graph);
    consider(&search, &eager, 0, OVERTAKING);
    VEC(int) wgmmas = {0};
    for (int i = 0; i < graph->steps.count; i++)
        if (graph->steps.at[i].kind == STEP_WGMMA) VEC_PUSH(graph->plan->job, &wgmmas, i);
    for (int kept = wgmmas.count - 1; kept > 0 && wgmmas.count <= MAX_SEARCHED_GEMMS; kept--) {
        for (int after = kept - 1; after >= 0; after--) {
            Schedule candidate = source_order(graph);
            for (int i = kept; i < wgmmas.count; i++) candidate.is_delayed[wgmmas.at[i]] = true;
            if (delay_dependents(&candidate))
                consider(&search, &candidate, wgmmas.at[after], OVERTAKING);
        }
    }
    Schedule urgent = source_order(graph);
    if (!tx_delays_gemm(&search.best)) consider(&search, &urgent, 0, GEMMS_FIRST);
    search.best.is_ping_pong = tx_delays_gemm(&search.best) && can_play_ping_pong(&search.best);
    return search.best;
}
