/* barrier.c: where warps meet: named barriers and the cluster's barrier. */
#include "check/lane_races.h"
#include "check/order.h"
#include "isa/engines.h"
#include "isa/opcodes.h"

enum { SYNC, ARRIVE, COUNT_VOTES, ALL_VOTES, ANY_VOTE };

static uint32_t expected_threads(const Cta *cta, const NamedBarrier *barrier) {
    if (barrier->expected_threads) return barrier->expected_threads;
    return LANES * (uint32_t)__builtin_popcount(cta->live_warps | barrier->arrived_warps);
}

static uint32_t vote_result(const NamedBarrier *barrier, uint32_t kind) {
    if (kind == COUNT_VOTES) return barrier->votes;
    return kind == ALL_VOTES ? barrier->votes == barrier->voters : barrier->votes != 0;
}

static void complete_if_full(Cta *cta, NamedBarrier *barrier) {
    if (!barrier->arrived_threads || barrier->arrived_threads < expected_threads(cta, barrier))
        return;
    FOR_BITS (index, barrier->waiting_warps) {
        Warp *w = &cta->warps[index];
        tx_acquire(w, &barrier->clock);
        if (!barrier->expected_threads) tx_acquire(w, &cta->exited);
        w->barrier_result = vote_result(barrier, barrier->kind);
    }
    tx_clear_clock(&barrier->clock);
    *barrier = (NamedBarrier){.generation = barrier->generation + 1, .clock = barrier->clock};
}

static void explain_named(Warp *w, const Wait *wait) {
    const NamedBarrier *barrier = wait->object;
    uint32_t expected = expected_threads(w->cta, barrier);
    tx_say(w->launch->job, "at named barrier %u, which %u of its %u threads have not reached",
           (uint32_t)(barrier - w->cta->barriers), expected - barrier->arrived_threads, expected);
}

static NamedBarrier *arrive(Warp *w, const Instr *in) {
    uint64_t id = tx_uniform(w, in->operands[1], "number");
    uint32_t threads = (uint32_t)tx_uniform(w, in->operands[2], "thread count");
    if (id >= NAMED_BARRIERS || threads % LANES)
        tx_fault(
            w, CUDA_ERROR_ILLEGAL_INSTRUCTION,
            "barrier %llu for %u threads: there are %d named barriers, and each counts whole warps",
            (unsigned long long)id, threads, NAMED_BARRIERS);
    NamedBarrier *barrier = &w->cta->barriers[id];
    uint32_t before = expected_threads(w->cta, barrier);
    barrier->expected_threads = threads;
    if (barrier->arrived_threads && before != expected_threads(w->cta, barrier))
        tx_fault(w, CUDA_ERROR_ILLEGAL_INSTRUCTION,
                 "named barrier %u is used for %u threads while %s use it for %u", (uint32_t)id,
                 expected_threads(w->cta, barrier),
                 tx_name_warps(w->cta, barrier->arrived_warps).text, before);
    barrier->arrived_threads += LANES;
    barrier->arrived_warps |= 1u << w->index;
    if (in->variant != ARRIVE) barrier->waiting_warps |= 1u << w->index;
    if (in->variant >= COUNT_VOTES) {
        barrier->kind = in->variant;
        barrier->voters += (uint32_t)__builtin_popcount(w->active);
        barrier->votes +=
            (uint32_t)__builtin_popcount(w->active & tx_true_lanes(w, in->operands[3]));
    }
    tx_release(w, &barrier->clock);
    w->unfenced_init = NULL;
    w->launch->changes++;
    return barrier;
}

/* The operands are a result, the barrier's number, its thread count or 0, and a vote. */
static Step run_named(Warp *w, const Instr *in) {
    if (!w->resumed) {
        NamedBarrier *barrier = arrive(w, in);
        complete_if_full(w->cta, barrier);
        if (in->variant != ARRIVE && barrier->arrived_threads)
            return tx_block(
                w, &barrier->generation,
                (Wait){explain_named, .object = barrier, .is_for_all = !barrier->expected_threads});
    }
    if (in->variant >= COUNT_VOTES) tx_write_all(w, in->operands[0], w->barrier_result);
    return STEP_NEXT;
}

enum { UNALIGNED, ALIGNED };

static void take_alignment(Decoder *d, bool aligned) {
    d->in->gather = GATHER_LIVE;
    if (!tx_take(d, "aligned") && !aligned) d->in->flags |= FLAG_ANYWHERE;
}

static void decode_named(Decoder *d) {
    Instr *in = d->in;
    tx_take(d, "cta");
    uint32_t operation = tx_need_one(d, "sync arrive red");
    take_alignment(d, in->variant == ALIGNED || operation == COUNT_VOTES);
    in->variant = operation;
    if (operation == COUNT_VOTES) {
        in->variant += tx_need_one(d, "popc and or");
        tx_result(d, tx_need_type(d, ONLY(U32) | ONLY(PRED)));
    } else {
        tx_add_constant(d, 0, U32);
    }
    tx_source(d, U32);
    if (d->terms_end - d->terms > (operation == COUNT_VOTES))
        tx_source(d, U32);
    else
        tx_add_constant(d, 0, U32);
    if (operation == COUNT_VOTES) tx_source(d, PRED);
}

static Step run_warp_barrier(Warp *w, const Instr *in) {
    uint32_t members = 0;
    FOR_BITS (lane, w->active) members |= w->rows[in->operands[0].row][lane];
    tx_meet_lanes(w, members);
    return STEP_NEXT;
}

static void decode_warp_barrier(Decoder *d) {
    d->in->gather = GATHER_MEMBERS;
    d->in->flags |= FLAG_ANYWHERE;
    tx_source(d, B32);
}

static uint32_t missing_from_cluster(const Cta *cta) {
    uint32_t missing = 0;
    FOR_BITS (index, cta->live_warps)
        if (cta->warps[index].cluster_arrivals <= cta->cluster->barrier_generation)
            missing |= 1u << index;
    return missing;
}

static void complete_cluster_if_full(Cluster *cluster) {
    uint32_t size = cluster->launch->cluster_size;
    for (uint32_t rank = 0; rank < size; rank++)
        if (missing_from_cluster(&cluster->ctas[rank])) return;
    cluster->barrier_generation++;
    tx_join(&cluster->arena, &cluster->barrier_released, &cluster->barrier_gathered);
    for (uint32_t rank = 0; rank < size; rank++)
        tx_join(&cluster->arena, &cluster->barrier_released, &cluster->ctas[rank].exited);
}

/* A relaxed arrival is taken to order barriers' initialisations, but they need their fence. */
static void check_inits_are_fenced(Warp *w, const Instr *in) {
    Launch *launch = w->launch;
    const Instr *init = w->unfenced_init;
    w->unfenced_init = NULL;
    bool relaxed = (in->flags & (FLAG_STRONG | FLAG_RELEASE)) == FLAG_STRONG;
    if (!init || !relaxed || !launch->settings->check || !tx_first_warning(w, in, WARN_INIT_FENCE))
        return;
    tx_warn(launch, in, init, "it is initialised here",
            "missing fence.mbarrier_init: a relaxed arrival by %s does not publish a new barrier",
            tx_who(w).text);
}

static Step run_cluster_arrive(Warp *w, const Instr *in) {
    check_inits_are_fenced(w, in);
    if (w->cluster_arrivals != w->cluster_waits)
        tx_fault(w, CUDA_ERROR_ILLEGAL_INSTRUCTION,
                 "a warp arrives at the cluster's barrier twice without waiting in between");
    w->cluster_arrivals++;
    w->launch->changes++;
    Clock *gathered = &w->cta->cluster->barrier_gathered;
    tx_release_to_peers(w, gathered, gathered);
    complete_cluster_if_full(w->cta->cluster);
    return STEP_NEXT;
}

static void explain_cluster(Warp *w, const Wait *wait) {
    (void)wait;
    tx_say(w->launch->job, "at the cluster's barrier");
    const char *joint = ", for ";
    for (uint32_t rank = 0; rank < w->launch->cluster_size; rank++) {
        const Cta *cta = &w->cta->cluster->ctas[rank];
        if (!missing_from_cluster(cta)) continue;
        tx_say(w->launch->job, "%s%s", joint, tx_name_warps(cta, missing_from_cluster(cta)).text);
        joint = " and ";
    }
}

static Step run_cluster_wait(Warp *w, const Instr *in) {
    (void)in;
    Cluster *cluster = w->cta->cluster;
    if (cluster->barrier_generation <= w->cluster_waits)
        return tx_block(w, &cluster->barrier_generation,
                        (Wait){explain_cluster, .object = cluster, .is_for_all = true});
    w->cluster_waits++;
    tx_acquire(w, &cluster->barrier_released);
    return STEP_NEXT;
}

static void decode_cluster(Decoder *d) {
    tx_take_barrier_ordering(d, SCOPE_CLUSTER);
    take_alignment(d, false);
}

void tx_leave_barriers(Warp *w) {
    for (int id = 0; id < NAMED_BARRIERS; id++) complete_if_full(w->cta, &w->cta->barriers[id]);
    complete_cluster_if_full(w->cta->cluster);
}

const Opcode tx_barrier_opcodes[] = {
    {"bar", decode_named, run_named, "a barrier", .variant = ALIGNED},
    {"barrier", decode_named, run_named, "a barrier", .variant = UNALIGNED},
    {"bar.warp.sync", decode_warp_barrier, run_warp_barrier, .noun = "a warp barrier"},
    {"barrier.cluster.arrive", decode_cluster, run_cluster_arrive, .noun = "a cluster barrier"},
    {"barrier.cluster.wait", decode_cluster, run_cluster_wait, .noun = "a cluster barrier"},
    {0},
};
