/* order.c: flags, fences, and barriers between CTAs. */
#include "check/order.h"

#include "check/global_history.h"

/* A clock with an older import than these is taken to have the oldest of them. */
enum { KEPT_IMPORTS = 64 };

/* Flags with one hash share a clock, which may hide a race but never invents one. */
enum { FLAG_CLOCKS = 61 };

typedef struct CtaOrder {
    Clock flags[FLAG_CLOCKS];
    Clock published[SCOPE_COUNT], offered[SCOPE_COUNT];
    GridClock offered_by_grid;
} CtaOrder;

typedef struct ClusterOrder {
    Clock flags[FLAG_CLOCKS];
    Clock scratch;
    Agent importer;
    uint32_t import_count;
    GridClock imports[KEPT_IMPORTS]; /* a ring; each knows all that the one before does */
} ClusterOrder;

static CtaOrder *cta_order(const Warp *w) {
    if (!w->cta->order) w->cta->order = NEW(w->arena, CtaOrder, 1);
    return w->cta->order;
}

static ClusterOrder *cluster_order(const Warp *w) {
    Cluster *cluster = w->cta->cluster;
    if (!cluster->order) {
        cluster->order = NEW(w->arena, ClusterOrder, 1);
        cluster->order->importer = tx_new_agent(cluster, false);
    }
    return cluster->order;
}

/* ---- Between clusters ---- */

uint32_t tx_actor(Cluster *cluster, Agent agent) {
    while (cluster->actors.count <= agent) *PUSH(&cluster->arena, cluster->actors) = 0;
    uint32_t *actor = &cluster->actors.items[agent];
    if (!*actor) *actor = tx_add_actor(cluster->launch->history, (Actor){cluster->index, agent});
    return *actor;
}

static GridClock import_of(const ClusterOrder *order, const Clock *clock) {
    uint32_t number = order ? tx_known(clock, order->importer).ordered : 0;
    if (!number) return 0;
    if (order->import_count - number >= KEPT_IMPORTS) number = order->import_count + 1;
    return order->imports[number % KEPT_IMPORTS];
}

bool tx_has_imported(const Cluster *cluster, const Clock *clock, uint32_t actor, uint32_t time) {
    const GridClocks *all = &cluster->launch->history->clocks;
    return tx_grid_time(all, import_of(cluster->order, clock), actor) >= time;
}

bool tx_is_offered(const Warp *w, uint32_t actor, uint32_t time) {
    const CtaOrder *order = w->cta->order;
    const GlobalHistory *history = w->launch->history;
    if (!order) return false;
    Actor who = history->actors.items[actor];
    for (Scope scope = SCOPE_CTA; who.cluster == w->cta->cluster->index && scope < SCOPE_GPU;
         scope++)
        if (tx_known(&order->offered[scope], who.agent).ordered >= time) return true;
    return tx_grid_time(&history->clocks, order->offered_by_grid, actor) >= time;
}

static void import(Warp *w, GridClock news) {
    if (!news) return;
    GridClocks *all = &w->launch->history->clocks;
    ClusterOrder *order = cluster_order(w);
    GridClock latest = order->imports[order->import_count % KEPT_IMPORTS], next = 0;
    tx_grid_join(all, &next, latest);
    tx_grid_join(all, &next, news);
    GridClock *slot = &order->imports[(order->import_count += next != latest) % KEPT_IMPORTS];
    tx_grid_forget(all, slot);
    *slot = next;
    tx_observe(w->arena, &w->clock, order->importer, order->import_count);
}

/* All that a clock of the warp's cluster is ordered after. */
static GridClock export(const Warp *w, const Clock *clock) {
    const Cluster *cluster = w->cta->cluster;
    GridClocks *all = &w->launch->history->clocks;
    GridClock known = 0;
    tx_grid_join(all, &known, import_of(cluster->order, clock));
    for (Agent agent = 0; agent < MIN(clock->count, cluster->actors.count); agent++)
        if (cluster->actors.items[agent])
            tx_grid_observe(all, &known, cluster->actors.items[agent], clock->items[agent].ordered);
    return known;
}

void tx_forget_imports(Cluster *cluster) {
    if (!cluster->launch->history) return;
    GridClocks *all = &cluster->launch->history->clocks;
    for (int i = 0; cluster->order && i < KEPT_IMPORTS; i++)
        tx_grid_forget(all, &cluster->order->imports[i]);
    for (Cta *cta = cluster->ctas; cta < cluster->ctas + cluster->launch->cluster_size; cta++)
        if (cta->order) tx_grid_forget(all, &cta->order->offered_by_grid);
}

/* ---- Releases and acquires ---- */

/* What the running write releases to a scope that its own includes. */
static const Clock *released(Warp *w, Scope scope) {
    if (w->instr->flags & FLAG_RELEASE) return &w->clock;
    Clock *fenced = &cluster_order(w)->scratch;
    tx_clear_clock(fenced);
    tx_join(w->arena, fenced, &cta_order(w)->published[scope]);
    tx_meet(fenced, &w->clock);
    return fenced;
}

static void receive(Warp *w, const Clock *clock, Scope scope) {
    if (w->instr->flags & FLAG_ACQUIRE)
        tx_acquire(w, clock);
    else
        tx_join(w->arena, &cta_order(w)->offered[scope], clock);
}

void tx_fence(Warp *w) {
    if (!w->launch->history) return;
    CtaOrder *order = cta_order(w);
    const Instr *in = w->instr;
    for (Scope scope = SCOPE_CTA; in->flags & FLAG_ACQUIRE && scope <= in->scope; scope++)
        tx_acquire(w, &order->offered[scope]);
    if (in->flags & FLAG_ACQUIRE && in->scope == SCOPE_GPU) import(w, order->offered_by_grid);
    for (Scope scope = SCOPE_CTA; in->flags & FLAG_RELEASE && scope <= in->scope; scope++)
        tx_join(w->arena, &order->published[scope], &w->clock);
    tx_tick(w);
}

void tx_release_to_peers(Warp *w, Clock *seen, Clock *ordered) {
    if (w->instr->scope >= SCOPE_CLUSTER) tx_join(w->arena, ordered, released(w, SCOPE_CLUSTER));
    tx_join_seen(w->arena, seen, &w->clock);
    tx_tick(w);
}

void tx_acquire_from_peers(Warp *w, const Clock *ordered) {
    if (!ordered->count) return;
    if (w->instr->scope >= SCOPE_CLUSTER)
        receive(w, ordered, SCOPE_CLUSTER);
    else
        tx_join(w->arena, &cta_order(w)->offered[SCOPE_CLUSTER], ordered);
}

/* ---- Flags ---- */

/* A bit for each flag's hash. It leaves out the host's address, so that a seed decides the run. */
static uint64_t hashes_of(const Warp *w, const Place places[LANES]) {
    uint64_t hashes = 0;
    FOR_BITS (lane, w->active) {
        const Place *place = &places[lane];
        size_t offset = place->cta ? place->offset : (uintptr_t)place->memory % 256;
        if (place->cta || place->region) hashes |= UINT64_C(1) << offset / 4 % FLAG_CLOCKS;
    }
    return hashes;
}

static void pass_within(Warp *w, Scope scope, uint64_t hashes, Mode mode) {
    Clock *flags = scope == SCOPE_CTA ? cta_order(w)->flags : cluster_order(w)->flags;
    const Clock *gift = mode == MODE_WRITE ? released(w, scope) : NULL;
    for (; hashes; hashes &= hashes - 1) {
        Clock *flag = &flags[__builtin_ctzll(hashes)];
        if (gift)
            tx_join(w->arena, flag, gift);
        else
            receive(w, flag, scope);
    }
}

static void read_from_grid(Warp *w, const Place places[LANES]) {
    GlobalHistory *history = w->launch->history;
    GridClock found = 0, last = 0;
    FOR_BITS (lane, w->active) {
        GridClock flag = places[lane].region ? tx_flag_clock(history, places[lane].memory) : 0;
        if (flag != last) tx_grid_join(&history->clocks, &found, last = flag);
    }
    if (w->instr->flags & FLAG_ACQUIRE)
        import(w, found);
    else
        tx_grid_join(&history->clocks, &cta_order(w)->offered_by_grid, found);
    tx_grid_forget(&history->clocks, &found);
}

static void write_to_grid(Warp *w, const Place places[LANES]) {
    GlobalHistory *history = w->launch->history;
    GridClock gift = export(w, released(w, SCOPE_GPU));
    FOR_BITS (lane, gift ? w->active : 0)
        if (places[lane].region) tx_add_to_flag(history, places[lane].memory, gift);
    tx_grid_forget(&history->clocks, &gift);
}

static void pass(Warp *w, const Place places[LANES], uint64_t hashes, Mode mode) {
    Scope scope = w->instr->scope;
    pass_within(w, SCOPE_CTA, hashes, mode);
    if (scope >= SCOPE_CLUSTER && w->launch->cluster_size > 1)
        pass_within(w, SCOPE_CLUSTER, hashes, mode);
    if (scope == SCOPE_GPU && w->instr->space != SPACE_SHARED)
        (mode == MODE_WRITE ? write_to_grid : read_from_grid)(w, places);
}

void tx_pass_flags(Warp *w, const Place *places, Mode mode) {
    if (!w->launch->history) return;
    uint64_t hashes = hashes_of(w, places);
    bool releases = w->instr->flags & FLAG_RELEASE;
    if (mode & MODE_READ) pass(w, places, hashes, MODE_READ);
    if (mode & MODE_WRITE && (releases || cta_order(w)->published[SCOPE_CTA].count))
        pass(w, places, hashes, MODE_WRITE);
    if (mode & MODE_WRITE && releases) tx_tick(w);
}
