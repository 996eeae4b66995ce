/* cost.c: from what one CTA takes to the time of a launch.
 *
 * The busiest SM runs its CTAs' roles side by side, fed by its path to L2, and the whole GPU shares
 * L2 and memory. Whichever of these takes longest sets the time, and the others add a little. The
 * last round of work is taken apart from the rest, since fewer SMs share the GPU in it. */
#include "cost/cost.h"

#include "analysis/pressure.h"
#include "cost/model.h"
#include "ir/walk.h"

#include <math.h>

/* ---- Residency ---- */

static double registers_of(Kernel *kernel) {
    enum { FOR_SCALARS = 24, MOST = 255 };
    if (kernel->entry_registers) return kernel->entry_registers;
    return fmin(FOR_SCALARS + tx_pressure(kernel, &kernel->body).registers, MOST);
}

static double ctas_per_sm(Kernel *kernel) {
    enum { RESERVED_BYTES = 1024 };
    double threads = kernel->warps * TX_WARP_THREADS;
    double registers = ceil(registers_of(kernel) / TX_REGISTER_STEP) * TX_REGISTER_STEP;
    double fit = fmin(kernel->target->sm_ctas,
                      fmin(kernel->target->sm_threads, TX_REGISTER_FILE / registers) / threads);
    fit = fmin(fit, (double)(kernel->target->shared_bytes + RESERVED_BYTES) /
                        (kernel->shared_bytes + RESERVED_BYTES));
    if (kernel->tmem_columns) fit = fmin(fit, (double)TX_TMEM_COLUMNS / kernel->tmem_columns);
    return fmax(floor(fit), 1);
}

typedef struct Launch {
    double fit;          /* CTAs on an SM at once */
    Sum ctas, sms;       /* of the grid, and those that its clusters can use */
    Sum per_sm, waves;   /* the CTAs of the busiest SM, and how many sets they make */
    Sum missed, latency; /* the share of the tensors that is not in L2, and the cycles of a load */
    Sum at_once;         /* the CTAs that run at the same time */
    Sum tensor_bytes;
} Launch;

static void place_ctas(Model *m, Launch *launch) {
    Formula *f = m->f;
    int cluster = tx_cluster_size(m->kernel);
    double usable = m->costs->clustered[cluster <= TX_MAX_CLUSTER ? cluster : TX_MAX_CLUSTER];
    Sum clusters = tx_combine(f, TERM_FLOOR_DIV, m->sm_count, tx_number(cluster / usable));
    launch->fit = ctas_per_sm(m->kernel);
    launch->sms = tx_scaled(f, cluster, clusters);
    m->resident_clusters = tx_scaled(f, launch->fit, clusters);
    launch->ctas = tx_number(1);
    for (int axis = 0; axis < 3; axis++) {
        Expr *extent = m->kernel->grid[axis];
        Quantity ctas = extent ? tx_quantity(m, extent) : (Quantity){.sum = tx_number(1)};
        if (ctas.certainty != CERTAIN) m->certainty = UNKNOWN;
        m->grid[axis] = tx_combine(f, TERM_MAX, ctas.sum, tx_number(1));
        launch->ctas = tx_combine(f, TERM_MUL, launch->ctas, m->grid[axis]);
    }
    launch->at_once = tx_combine(f, TERM_MIN, launch->ctas, tx_scaled(f, launch->fit, launch->sms));
    launch->per_sm = tx_combine(f, TERM_CEIL_DIV, launch->ctas, launch->sms);
    launch->waves =
        tx_combine(f, TERM_CEIL_DIV, launch->ctas, tx_scaled(f, launch->fit, launch->sms));
    if (m->kernel->needs_residency) launch->waves = tx_number(1);
}

static Sum bytes_of(Model *m, const Buffer *tensor) {
    Sum size = tx_number(tx_dtype_bytes(tensor->dtype));
    for (int axis = 0; axis < tensor->shape.rank; axis++)
        size = tx_combine(m->f, TERM_MUL, size, tx_quantity(m, tensor->extent[axis]).sum);
    return size;
}

/* Tensors of less than two thirds of L2 may be there from an earlier kernel, and larger ones are
 * not. */
static void weigh_tensors(Model *m, Launch *launch) {
    Formula *f = m->f;
    const Costs *costs = m->costs;
    for (int i = 0; i < m->kernel->parameters.count; i++) {
        const Buffer *tensor = m->kernel->parameters.at[i].tensor;
        if (tensor) launch->tensor_bytes = tx_plus(f, launch->tensor_bytes, 1, bytes_of(m, tensor));
    }
    Sum excess = tx_plus(f, tx_number(-2), 3 / costs->l2_bytes, launch->tensor_bytes);
    launch->missed = tx_combine(f, TERM_MIN, tx_number(1),
                                tx_combine(f, TERM_MAX, excess, tx_number(costs->least_missed)));
    launch->latency = tx_plus(f, tx_number(costs->latency), costs->memory_latency, launch->missed);
}

/* ---- One CTA ---- */

typedef struct Cta {
    Tally all;
    Sum longest; /* the cycles of its slowest role, less that role's tail */
    Sum tails;
} Cta;

static Sum own_cycles(Model *m, const Launch *launch, const Tally *tally) {
    Sum own = tx_plus(m->f, tally->of[OWN_CYCLES], 1, tally->of[ISSUED_CYCLES]);
    own = tx_plus(m->f, own, m->costs->round_trip_weight,
                  tx_combine(m->f, TERM_MUL, tally->of[ROUND_TRIPS], launch->latency));
    return tx_plus(m->f, own, -1, tally->tail);
}

/* What this CTA stores in workspaces beyond what it reads there, another CTA must read for it. */
static Sum cycles_of_handover(Model *m, const Tally *all) {
    Formula *f = m->f;
    const Costs *costs = m->costs;
    Sum stored = all->of[SCRATCH_BYTES],
        meeting = tx_number(costs->meeting * m->kernel->needs_residency);
    if (tx_is_number(stored, 0)) return meeting;
    Sum left =
        tx_combine(f, TERM_MAX, tx_plus(f, stored, -1, all->of[COLLECTED_BYTES]), tx_number(0));
    return tx_plus(f, tx_plus(f, meeting, costs->scratch_weight / costs->store_rate, stored),
                   costs->handover_weight / costs->store_rate, left);
}

static Cta tally_cta(Model *m, const Launch *launch) {
    Formula *f = m->f;
    Cta cta = {.all = tx_tally_block(m, &m->kernel->body)};
    Sum outside_roles = own_cycles(m, launch, &cta.all);
    cta.tails = cta.all.tail;
    for (const Stmt *s = m->kernel->body.first; s; s = s->next) {
        if (s->kind != STMT_ROLE) continue;
        Tally role = tx_tally_block(m, &s->body);
        tx_add_tally(m, &cta.all, &role, tx_number(1));
        cta.tails = tx_plus(f, cta.tails, 1, role.tail);
        Sum own = own_cycles(m, launch, &role);
        cta.longest =
            tx_is_number(cta.longest, 0) ? own : tx_combine(f, TERM_MAX, cta.longest, own);
    }
    cta.longest = tx_plus(f, cta.longest, 1, outside_roles);
    cta.tails = tx_plus(f, cta.tails, 1, cycles_of_handover(m, &cta.all));
    return cta;
}

/* ---- The launch ---- */

static Sum product(Model *m, Sum x, Sum y) {
    return tx_combine(m->f, TERM_MUL, x, y);
}

static Sum cycles_of_work(Model *m, const Launch *launch, const Cta *cta) {
    Formula *f = m->f;
    const Costs *costs = m->costs;
    Sum restart = tx_plus(f, cta->tails, 1, tx_number(costs->cta_start));
    Sum in_turn = tx_plus(f, product(m, cta->longest, launch->waves), 1,
                          product(m, restart, tx_plus(f, launch->waves, -1, tx_number(1))));
    Sum engines = tx_combine(f, TERM_MAX, cta->all.of[TENSOR_CYCLES], cta->all.of[THREAD_CYCLES]);
    if (tx_is_number(launch->per_sm, 1) || launch->fit == 1) {
        Sum hidden = product(m, tx_plus(f, engines, -1, cta->tails), launch->per_sm);
        return tx_combine(f, TERM_MAX, in_turn, hidden);
    }
    engines.constant += costs->cta_issue;
    Sum of_others = product(m, engines, tx_plus(f, launch->per_sm, -1, launch->waves));
    Sum of_all = tx_plus(f, of_others, 1, product(m, engines, launch->waves));
    Sum alone = tx_combine(f, TERM_MAX, in_turn, of_all);
    return tx_overlap(f, costs->cta_overlap, alone, tx_combine(f, TERM_MIN, in_turn, of_others));
}

/* The CTAs on the busiest pair of SMs. A grid that finds no room beside the last one is not spread
 * evenly, but fills the SMs that are free first. */
static Sum ctas_per_pair(Model *m, const Launch *launch) {
    Formula *f = m->f;
    Sum twice = tx_scaled(f, 2, launch->ctas),
        even = tx_combine(f, TERM_CEIL_DIV, twice, launch->sms);
    if (tx_cluster_size(m->kernel) > 1)
        even = tx_combine(f, TERM_MAX, even, tx_number(1 + m->costs->cluster_mate));
    if (launch->fit == 1) return even;
    Sum is_crowded = tx_combine(f, TERM_LT, tx_scaled(f, launch->fit, launch->sms), twice);
    return tx_combine(f, TERM_MAX, even,
                      tx_scaled(f, 2 * launch->fit * m->costs->packing, is_crowded));
}

/* Two SMs share a path, which is slower for the share of the bytes that comes from memory.
 * Asynchronous loads also go no faster than their rings can cover the latency. */
static Sum cycles_of_feed(Model *m, const Launch *launch, const Cta *cta, Sum from_memory) {
    Formula *f = m->f;
    const Costs *costs = m->costs;
    const Sum *of = cta->all.of;
    Sum slowness = tx_plus(f, tx_number(1), costs->missed_weight, from_memory);
    Sum each = tx_plus(f, product(m, tx_scaled(f, 1 / costs->pair_rate, of[PAIR_BYTES]), slowness),
                       costs->outside_row, of[OUTSIDE_ROWS]);
    Sum of_pair =
        tx_plus(f, product(m, each, ctas_per_pair(m, launch)), costs->edge_row, of[EDGE_ROWS]);
    Sum moving = tx_combine(f, TERM_MAX, product(m, of[FEED_CYCLES], launch->per_sm), of_pair);
    double in_flight = 0;
    for (int i = 0; i < m->kernel->buffers.count; i++) in_flight += m->ring_bytes[i];
    if (in_flight == 0) return moving;
    Sum fills = tx_scaled(f, 1 / in_flight, product(m, of[EARLY_BYTES], launch->waves));
    return tx_overlap(f, costs->ring_overlap, moving, product(m, fills, launch->latency));
}

/* The bytes that come from memory, unless the tensors are in L2 from the start. CTAs that run at
 * the same time share what they load, if they are in step. What a CTA reads again is still there if
 * L2 holds that much of every CTA that runs. */
static Sum distinct_bytes(Model *m, const Launch *launch, const Cta *cta, Sum ctas) {
    Formula *f = m->f;
    const Sum *of = cta->all.of;
    Sum kept =
        tx_combine(f, TERM_DIV, tx_scaled(f, m->costs->kept_share * m->costs->l2_bytes, m->rounds),
                   launch->at_once);
    Sum again = tx_combine(f, TERM_MAX, tx_plus(f, of[REREAD_BYTES], -1, kept), tx_number(0));
    if (tx_is_number(of[REREAD_BYTES], 0)) again = tx_number(0);
    again = tx_plus(f, again, m->costs->unsynced_weight, of[UNSYNCED_BYTES]);
    return tx_combine(f, TERM_MIN, product(m, of[L2_BYTES], ctas),
                      tx_plus(f, launch->tensor_bytes, 1, product(m, again, ctas)));
}

/* The bytes that more than one cluster loads. They come from memory more slowly than those that one
 * loads and multicasts, which decides a GEMM with two rows of tiles. */
static Sum doubled_bytes(Model *m, const Cta *cta, Sum ctas) {
    Formula *f = m->f;
    Sum doubled = tx_number(0);
    for (int i = 0; i < FOLLOWED_TENSORS && m->followed[i]; i++) {
        Sum size = bytes_of(m, m->followed[i]);
        Sum again = tx_plus(f, product(m, cta->all.of[LOADED_BYTES + i], ctas), -1, size);
        again = tx_combine(f, TERM_MAX, again, tx_number(0));
        doubled = tx_plus(f, doubled, 1, tx_combine(f, TERM_MIN, again, size));
    }
    return doubled;
}

/* A launch starts while the last one ends, as far as the SMs have room for both. */
static Sum cycles_to_start(Model *m, const Launch *launch) {
    const Costs *costs = m->costs;
    double cluster = tx_cluster_size(m->kernel);
    Sum start = tx_number(costs->launch + (cluster > 1) * costs->cluster_launch +
                          (cluster - 1) * costs->cluster_growth);
    Sum fullness =
        tx_combine(m->f, TERM_DIV, launch->at_once, tx_scaled(m->f, launch->fit, launch->sms));
    return tx_plus(m->f, start, costs->crowded_launch, fullness);
}

/* With 2.25 rounds of work an SM, the busiest spends 2/3 of its time on the full rounds, in which
 * the GPU does 8/9 of its own. */
static Sum over_rounds(Model *m, const Launch *launch, Sum of_sm, Sum of_gpu) {
    Formula *f = m->f;
    Sum rounds = product(m, m->rounds, launch->waves);
    Sum mean = product(m, m->mean_rounds, tx_combine(f, TERM_DIV, launch->ctas, launch->at_once));
    Sum last_of_sm = tx_combine(f, TERM_DIV, of_sm, rounds);
    Sum full_of_gpu =
        product(m, of_gpu, tx_combine(f, TERM_DIV, tx_plus(f, rounds, -1, tx_number(1)), mean));
    double overlap = m->costs->gpu_overlap;
    return tx_plus(f, tx_overlap(f, overlap, tx_plus(f, of_sm, -1, last_of_sm), full_of_gpu), 1,
                   tx_overlap(f, overlap, last_of_sm, tx_plus(f, of_gpu, -1, full_of_gpu)));
}

static Sum cycles_of_launch(Model *m, Sum limits[LIMIT_COUNT]) {
    Formula *f = m->f;
    const Costs *costs = m->costs;
    Launch launch = {0};
    m->sm_count = tx_input(f, TERM_SM_COUNT, 0, costs->sm_count);
    place_ctas(m, &launch);
    weigh_tensors(m, &launch);
    m->cluster =
        tx_is_number(launch.waves, 1) ? 0 : -1; /* a persistent grid's first has the most */
    m->view++;
    Cta cta = tally_cta(m, &launch);
    const Sum *of = cta.all.of;
    limits[LIMIT_WORK] = cycles_of_work(m, &launch, &cta);

    /* So many CTAs like that one do the work of the grid. */
    Sum ctas = product(m, launch.ctas, tx_combine(f, TERM_DIV, m->mean_rounds, m->rounds));
    Sum distinct = distinct_bytes(m, &launch, &cta, ctas);
    Sum from_memory = tx_combine(f, TERM_DIV, product(m, distinct, launch.missed),
                                 product(m, of[L2_BYTES], ctas));
    limits[LIMIT_FEED] = cycles_of_feed(m, &launch, &cta, from_memory);
    Sum requested = tx_plus(f, product(m, of[L2_BYTES], ctas), costs->outside_bytes,
                            product(m, of[OUTSIDE_ROWS], ctas));
    requested = tx_plus(f, requested, costs->unmerged_weight, product(m, of[UNMERGED_BYTES], ctas));
    Sum rate = tx_input(f, TERM_MEMORY_RATE, 0, costs->memory_bytes_per_second);
    limits[LIMIT_L2] =
        tx_scaled(f, 1 / costs->l2_rate, tx_plus(f, requested, costs->first_weight, distinct));
    Sum fetched = tx_plus(f, distinct, costs->doubled_weight, doubled_bytes(m, &cta, ctas));
    limits[LIMIT_MEMORY] =
        tx_scaled(f, costs->cycles_per_second / costs->memory_efficiency,
                  product(m, fetched, tx_combine(f, TERM_DIV, launch.missed, rate)));

    Sum cycles = over_rounds(
        m, &launch, tx_overlap(f, costs->feed_overlap, limits[LIMIT_WORK], limits[LIMIT_FEED]),
        tx_overlap(f, costs->l2_overlap, limits[LIMIT_L2], limits[LIMIT_MEMORY]));
    cycles = tx_plus(f, cycles, costs->mma_toll,
                     tx_combine(f, TERM_DIV, product(m, of[TENSOR_CYCLES], ctas), m->sm_count));
    cycles = tx_plus(f, cycles, costs->starting_row,
                     tx_combine(f, TERM_DIV, of[STARTING_ROWS], m->rounds));
    cycles = tx_plus(f, cycles, costs->traffic_toll, limits[LIMIT_L2]);
    return tx_plus(f, tx_plus(f, cycles, 1, cta.tails), 1, cycles_to_start(m, &launch));
}

static Sum passes_checks(Model *m) {
    Sum passes = tx_number(1);
    for (int i = 0; i < m->kernel->checks.count; i++) {
        Quantity holds = tx_quantity(m, m->kernel->checks.at[i].condition);
        if (holds.certainty == CERTAIN) passes = tx_combine(m->f, TERM_MUL, passes, holds.sum);
    }
    return passes;
}

Prediction tx_predict(Kernel *kernel, const Costs *costs, Formula *f) {
    Model m = {kernel, costs, f, .view = 1, .rounds = tx_number(1), .mean_rounds = tx_number(1)};
    m.bindings = NEW_ARRAY(f->job, Binding, kernel->var_count);
    m.readers = NEW_ARRAY(f->job, const Stmt *, kernel->buffers.count);
    m.ring_bytes = NEW_ARRAY(f->job, double, kernel->buffers.count);
    for (int i = 0; i < kernel->var_count; i++) m.bindings[i].value.certainty = UNKNOWN;
    TX_EACH_STMT (s, &kernel->body)
        if (s->kind == STMT_LET) m.bindings[s->var->id].expr = s->value;
    TX_EACH_STMT (s, &kernel->body)
        if (s->kind == STMT_SET) m.bindings[s->var->id].expr = NULL;

    m.mates_differ = 1 - 1.0 / tx_cluster_size(kernel);
    TX_EACH_STMT (s, &kernel->body)
        if (tx_is_op(s, OP_COPY_ASYNC) && s->value->args[ASYNC_MULTICAST]) m.mates_differ = 0;

    Sum limits[LIMIT_COUNT] = {0}, cycles = cycles_of_launch(&m, limits);
    enum { SPILL_SLOWDOWN = 4 }; /* as of attention's backward pass, 48 registers short */
    if (tx_must_spill(kernel)) {
        cycles = tx_scaled(f, SPILL_SLOWDOWN, cycles);
        limits[LIMIT_WORK] = tx_scaled(f, SPILL_SLOWDOWN, limits[LIMIT_WORK]);
    }
    Prediction p = {.is_known = m.certainty != UNKNOWN, .is_guessed = m.certainty == GUESSED};
    m.steps = 0;
    p.variant.admits = tx_term_of(f, passes_checks(&m));
    p.variant.seconds = tx_term_of(f, tx_scaled(f, p.is_known / costs->cycles_per_second, cycles));
    for (int i = 0; i < LIMIT_COUNT; i++)
        p.variant.limits[i] = tx_term_of(f, tx_scaled(f, p.is_known, limits[i]));
    return p;
}

void tx_list_roots(PlanVariant *variant, uint32_t *roots[TX_VARIANT_ROOTS]) {
    *roots++ = &variant->admits;
    *roots++ = &variant->seconds;
    for (int i = 0; i < LIMIT_COUNT; i++) *roots++ = &variant->limits[i];
}

void tx_set_variants(Formula *f, PlanVariant *variants, int count, Plan *family) {
    uint32_t **roots = NEW_ARRAY(f->job, uint32_t *, count * TX_VARIANT_ROOTS);
    for (int i = 0; i < count; i++)
        tx_list_roots(&variants[i], roots + (size_t)i * TX_VARIANT_ROOTS);
    tx_sort_terms(f, roots, count * TX_VARIANT_ROOTS);
    family->terms = f->terms.at;
    family->term_count = (uint32_t)f->terms.count;
    family->variants = variants;
    family->variant_count = (uint32_t)count;
}
