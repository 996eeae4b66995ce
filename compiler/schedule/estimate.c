/* estimate.c: the time and the registers that a loop's schedule takes.
 *
 * It plays a few iterations on a clock for the threads, one for the tensor cores and one for each
 * channel's producer. The warpgroups count as running in step. That is pessimistic for every
 * schedule alike, and the figure serves only to compare them. */
#include "analysis/dependence.h"
#include "analysis/pressure.h"
#include "schedule/order.h"

enum { ITERATIONS = 12, MEASURED = 4 };

static double later_of(double x, double y) {
    return x > y ? x : y;
}

/* Time */

typedef struct Player {
    const Schedule *schedule;
    const Speed *speeds;
    double now, tensor_free;
    double *finished;               /* by step: when its latest run ends */
    double (*released)[ITERATIONS]; /* by step and iteration */
} Player;

static double fill_cycles(const Player *p, const Channel *channel) {
    double bytes = 0;
    for (int i = 0; i < channel->rings.count; i++) {
        const Buffer *ring = channel->rings.at[i];
        bytes += (double)tx_shape_size(ring->shape) * tx_dtype_bytes(ring->dtype) / channel->stages;
    }
    return p->speeds[ENGINE_MEMORY].latency + bytes / p->speeds[ENGINE_MEMORY].rate;
}

static void await_stage(Player *p, const Step *wait, int iteration) {
    const Graph *graph = p->schedule->graph;
    int earlier = iteration - wait->channel->stages;
    for (int i = 0; i < graph->steps.count && earlier >= 0; i++)
        if (graph->steps.at[i].kind == STEP_RELEASE && graph->steps.at[i].channel == wait->channel)
            p->now = later_of(p->now, p->released[i][earlier] + fill_cycles(p, wait->channel));
}

static void play_step(Player *p, int number, int iteration) {
    const Graph *graph = p->schedule->graph;
    const Step *step = &graph->steps.at[number];
    for (int i = 0; i < graph->steps.count; i++)
        if (tx_edges(graph, i, number) & EDGE_FINISHED) p->now = later_of(p->now, p->finished[i]);
    if (step->kind == STEP_WAIT) {
        await_stage(p, step, iteration);
    } else if (step->kind == STEP_RELEASE) {
        p->released[number][iteration] = p->now;
    } else if (step->kind == STEP_WGMMA) {
        p->tensor_free = later_of(p->now, p->tensor_free) + step->work.cycles[ENGINE_TENSOR];
        p->finished[number] = p->tensor_free + p->speeds[ENGINE_TENSOR].latency;
    } else {
        p->now += step->work.cycles[tx_busiest_engine(step->work)];
    }
}

static double cycles_of(const Schedule *schedule) {
    const Graph *graph = schedule->graph;
    Job *job = graph->plan->job;
    int count = graph->steps.count;
    Player p = {.schedule = schedule, .speeds = graph->plan->kernel->target->speeds};
    p.finished = NEW_ARRAY(job, double, count);
    p.released = tx_alloc(job, sizeof *p.released * (size_t)count);
    double start = 0;
    for (int iteration = 0; iteration < ITERATIONS; iteration++) {
        if (iteration == ITERATIONS - MEASURED) start = p.now;
        for (int at = 0; at < count; at++) {
            int number = schedule->order[at];
            if (iteration > 0 || !schedule->is_delayed[number])
                play_step(&p, number, iteration - schedule->is_delayed[number]);
        }
        for (int i = 0; i < count; i++) p.now = later_of(p.now, p.finished[i]);
    }
    return (p.now - start) / MEASURED;
}

/* Registers */

static bool uses(const Step *step, const Buffer *buffer) {
    for (int i = 0; i < step->accesses.count; i++)
        if (step->accesses.at[i].view->buffer == buffer) return true;
    return false;
}

/* The place of the step before which the wgmma at `at` is finished. */
static int landing_of(const Schedule *s, int at) {
    for (int later = at + 1; later < s->graph->steps.count; later++)
        for (int between = at; between < later; between++)
            if (tx_edges(s->graph, s->order[between], s->order[later]) & EDGE_FINISHED)
                return later;
    return s->graph->steps.count;
}

/* Counts a fragment of the body's own after each step that it outlasts. */
static void hold(const Schedule *s, const Buffer *fragment, int *held) {
    int count = s->graph->steps.count, first = count, last = -1;
    for (int at = 0; at < count; at++) {
        const Step *step = tx_step_at(s, at);
        if (!uses(step, fragment)) continue;
        int end = step->kind == STEP_WGMMA ? landing_of(s, at) : at;
        if (at < first) first = at;
        if (end > last) last = end;
        if (s->is_delayed[s->order[at]]) first = 0, last = count;
    }
    for (int at = first; at < last; at++) held[at] += tx_registers_of(fragment);
}

static int most_registers(const Schedule *s) {
    const Graph *graph = s->graph;
    int lasting = 0, peak = 0;
    for (Stmt *d = graph->loop; d; d = d->prev ? d->prev : tx_parent(d))
        if (d->buffer && d->buffer->space == SPACE_FRAGMENT &&
            tx_is_live_before(graph->plan->kernel, graph->loop, d->buffer))
            lasting += tx_registers_of(d->buffer);
    int *held = NEW_ARRAY(graph->plan->job, int, graph->steps.count);
    for (int i = 0; i < graph->declarations.count; i++)
        if (graph->declarations.at[i]->buffer->space == SPACE_FRAGMENT)
            hold(s, graph->declarations.at[i]->buffer, held);
    for (int at = 0; at < graph->steps.count; at++)
        if (held[at] > peak) peak = held[at];
    return lasting + peak;
}

Estimate tx_estimate(const Schedule *schedule) {
    return (Estimate){cycles_of(schedule), most_registers(schedule)};
}
