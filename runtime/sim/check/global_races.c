/* global_races.c: two accesses to one byte race if one writes, neither is ordered before the other,
 * and they are not both strong in scopes that hold each other (PTX ISA, "Data-races"). */
#include "check/global_races.h"

#include "check/global_history.h"
#include "check/lane_races.h"
#include "check/order.h"
#include "check/report.h"
#include "check/tensors.h"

/* An access, at one of its cells. */
typedef struct {
    const Access *access;
    Launch *launch;
    GlobalHistory *history;
    Stamp stamp;
    Mark mark;
    const Region *region;
    const uint8_t *start;
    Page *page;
    uint32_t cell;
} Visit;

static const Stamp *stamp_of(const Visit *v, Mark mark) {
    return &v->history->stamps.items[mark.stamp];
}

static Actor actor_of(const Visit *v, const Stamp *stamp) {
    return v->history->actors.items[stamp->actor];
}

static const uint8_t *memory_of(const Visit *v) {
    return v->page->memory.base + (v->cell << v->page->cell_shift);
}

/* The narrowest scope that holds both. */
static Scope common_scope(const Visit *v, const Stamp *a, const Stamp *b) {
    uint32_t warps = v->launch->warps_per_cta;
    if (actor_of(v, a).cluster != actor_of(v, b).cluster) return SCOPE_GPU;
    return a->warp / warps == b->warp / warps ? SCOPE_CTA : SCOPE_CLUSTER;
}

static Apart distance(const Visit *v, const Stamp *a, const Stamp *b) {
    if (actor_of(v, a).cluster != actor_of(v, b).cluster) return APART_CLUSTERS;
    return a->warp == b->warp ? APART_LANES : APART_WARPS;
}

static bool is_morally_strong(const Visit *v, const Stamp *earlier) {
    Scope scope = MIN(earlier->scope, v->stamp.scope);
    return scope == SCOPE_GPU || (scope && scope >= common_scope(v, earlier, &v->stamp));
}

static bool precedes(const Visit *v, Mark mark) {
    const Access *access = v->access;
    const Warp *w = access->warp;
    const Stamp *earlier = stamp_of(v, mark);
    Actor actor = actor_of(v, earlier);
    if (actor.cluster == w->cta->cluster->index) {
        Progress known = tx_known(access->clock, actor.agent);
        if (actor.agent == w->agent && access->agent == w->agent) {
            uint32_t lane = mark.lane == SEVERAL_LANES ? (access->lane ^ 1u) % LANES : mark.lane;
            if (tx_follows_lane(access, lane, earlier->time)) return true;
            known = (Progress){0};
        }
        if (known.ordered >= earlier->time) return true;
        /* Any barrier shows that a read is over. */
        if (known.seen >= earlier->time &&
            (!(earlier->mode & MODE_WRITE) || common_scope(v, earlier, &v->stamp) == SCOPE_CTA))
            return true;
    }
    return tx_has_imported(w->cta->cluster, access->clock, earlier->actor, earlier->time);
}

/* ---- The report ---- */

static Phrase name_thread(const Visit *v, const Stamp *stamp, uint32_t lane, bool with_lane) {
    uint32_t warps = v->launch->warps_per_cta;
    Cluster cluster = {.launch = v->launch}; /* the real one may have ended */
    Cta cta = {&cluster, .rank = stamp->warp / warps};
    tx_cluster_position(v->launch, actor_of(v, stamp).cluster, cluster.id);
    tx_place_cta(&cta);
    Phrase warp = tx_name_warps(&cta, 1u << stamp->warp % warps);
    if (!with_lane || lane == WHOLE_WARP) return warp;
    if (lane == SEVERAL_LANES) return tx_phrase("another lane of %s", warp.text);
    return tx_phrase("lane %u of %s", lane, warp.text);
}

/* Whether a thread that writes the cell has read it first, or the other way round. */
static bool is_update(const Visit *v, Mark earlier) {
    const Instr *a = tx_instr_at(v->launch, stamp_of(v, earlier)->pc), *b = v->access->warp->instr;
    bool are_alike = !((stamp_of(v, earlier)->mode ^ v->stamp.mode) & MODE_WRITE);
    return !are_alike && a->source.line && a->source.line == b->source.line;
}

static const char *cause(const Visit *v, Mark mark) {
    const Stamp *earlier = stamp_of(v, mark);
    const Warp *w = v->access->warp;
    Actor actor = actor_of(v, earlier);
    Scope scope = common_scope(v, earlier, &v->stamp);
    if (earlier->scope && v->stamp.scope)
        return scope == SCOPE_GPU ? "the scope of one leaves out the other; both need .gpu"
                                  : "the scope of one leaves out the other; both need .cluster";
    if (tx_is_offered(w, earlier->actor, earlier->time))
        return "what was released after that is not acquired here; read the flag with "
               "load_acquire, or follow the wait with a fence whose scope holds both";
    if (scope == SCOPE_CLUSTER && tx_known(v->access->clock, actor.agent).seen >= earlier->time)
        return TX_NARROW_BARRIER;
    if (scope != SCOPE_GPU && !w->cta->cluster->generic_agents.items[actor.agent])
        return earlier->mode & MODE_WRITE
                   ? "nothing here has waited for its writes; a wait for its reads is not enough"
                   : "nothing here has waited for that to finish";
    if (scope != SCOPE_GPU && v->access->route == ROUTE_ENGINE)
        return "that comes neither before the copy starts nor after a wait for its end";
    return scope == SCOPE_GPU       ? "no release and acquire at the GPU's scope order the two"
           : scope == SCOPE_CLUSTER ? "no barrier of the cluster orders the two"
           : earlier->warp == v->stamp.warp ? "no barrier of the warp orders the two"
                                            : "no barrier orders the two";
}

static const char *advice(const Visit *v, Mark mark) {
    static const char *const ways[SCOPE_COUNT] = {
        [SCOPE_CTA] = "put sync() or another barrier between them",
        [SCOPE_CLUSTER] = "put cluster_sync() between them",
        [SCOPE_GPU] = "follow the first with store_release of a flag, and wait for that with "
                      "load_acquire (.release.gpu and .acquire.gpu)"};
    return ways[common_scope(v, stamp_of(v, mark), &v->stamp)];
}

static _Noreturn void report(const Visit *v, Mark mark) {
    const Stamp *earlier = stamp_of(v, mark);
    const Instr *in = v->access->warp->instr, *other = tx_instr_at(v->launch, earlier->pc);
    bool in_one_warp = earlier->actor == v->stamp.actor;
    tx_begin_line(v->launch, in, "error");
    tx_say(v->launch->job, "race on global memory, at %s: %s by %s %s it\n",
           tx_name_global(v->launch, v->region, memory_of(v)).text, in->noun,
           name_thread(v, &v->stamp, v->mark.lane, in_one_warp).text, tx_verb(v->stamp.mode));
    tx_note(v->launch, other, "%s by %s %s it, and %s", other->noun,
            name_thread(v, earlier, mark.lane, in_one_warp).text, tx_verb(earlier->mode),
            cause(v, mark));
    bool may_add = is_update(v, mark) || earlier->mode & v->stamp.mode & MODE_WRITE;
    if (!earlier->scope || !v->stamp.scope)
        tx_note(v->launch, in, "%sto order the two, %s",
                may_add ? "to combine values use atomic_add, or give each its own element; " : "",
                advice(v, mark));
    tx_fail(v->launch->job, CUDA_ERROR_LAUNCH_FAILED);
}

/* ---- A cell ---- */

/* Plain stores are twins if they store one value, or are parts of one scatter. Twins do not race
 * with each other, and a thread among them may read without waiting for the rest. */
static bool is_twin(const Visit *v, Mark write) {
    const Stamp *earlier = stamp_of(v, write);
    const uint8_t *data = v->access->data, *memory = memory_of(v);
    if (!data || v->stamp.mode != MODE_WRITE) return false;
    return memcmp(memory, data + (memory - v->start), 1u << v->page->cell_shift) == 0 ||
           (common_scope(v, earlier, &v->stamp) == SCOPE_CTA &&
            tx_is_one_scatter(v->access->warp, earlier->warp, earlier->pc));
}

/* The fence may be the writer's or the copier's, in any cluster. So this only looks whether there
 * has been one at all. */
static void check_proxy_fence(const Visit *v, const Stamp *earlier) {
    const Warp *w = v->access->warp;
    if (v->access->route != ROUTE_ENGINE || earlier->next_proxy_fence <= v->history->proxy_fences ||
        !tx_first_warning(w, w->instr, WARN_PROXY_FENCE))
        return;
    const Instr *other = tx_instr_at(v->launch, earlier->pc);
    Phrase note = tx_phrase(
        "%s by %s %s it, and no fence.proxy.async for global memory comes between the two",
        other->noun, name_thread(v, earlier, WHOLE_WARP, false).text, tx_verb(earlier->mode));
    tx_warn(v->launch, w->instr, other, note.text,
            "missing proxy fence on global memory, at %s: %s by %s %s it",
            tx_name_global(v->launch, v->region, memory_of(v)).text, w->instr->noun, tx_who(w).text,
            tx_verb(v->stamp.mode));
}

/* Says whether the access still has to be recorded. */
static bool check_last_write(const Visit *v) {
    Mark write = tx_mark(v->page, 0, v->cell);
    if (!write.stamp) return true;
    bool is_ordered = precedes(v, write);
    if (is_ordered) check_proxy_fence(v, stamp_of(v, write));
    if (is_ordered && !write.twins) return true;
    Apart apart = distance(v, stamp_of(v, write), &v->stamp);
    if (is_twin(v, write)) {
        if (!is_ordered && apart > write.twins) v->page->marks[0][v->cell].twins = apart & 3;
        if (!is_ordered) return false;
    }
    if (!is_ordered && (v->stamp.mode & MODE_WRITE || apart > write.twins)) report(v, write);
    return true;
}

/* Whether whatever races with the earlier access is bound to race with this one, or is ordered
 * after the earlier one because this one has read its value ("Observation order"). */
static bool stands_for(const Visit *v, const Stamp *earlier, bool is_ordered) {
    Mode mode = v->stamp.mode;
    if (mode == MODE_WRITE) return true;
    if (earlier->mode & MODE_WRITE && v->access->mode & MODE_OBSERVES && !is_ordered) return true;
    return is_ordered && (mode & MODE_WRITE || !(earlier->mode & MODE_WRITE)) &&
           v->stamp.scope <= earlier->scope;
}

/* Of more accesses than a cell has marks, those stay that differ most: a later access is least
 * likely to be ordered after all of them. */
static int least_telling(const Visit *v) {
    int choice = 1, least = INT32_MAX;
    for (int i = 1; i < MARKS; i++) {
        const Stamp *stamp = stamp_of(v, tx_mark(v->page, i, v->cell));
        for (int k = i + 1; k <= MARKS; k++) {
            const Stamp *other = k < MARKS ? stamp_of(v, tx_mark(v->page, k, v->cell)) : &v->stamp;
            int apart = (int)distance(v, stamp, other) + 4 * (stamp->mode != other->mode);
            if (apart <= least) least = apart, choice = i;
        }
    }
    return choice;
}

static void visit_cell(const Visit *v) {
    if (!check_last_write(v)) return;
    bool is_plain_write = v->stamp.mode == MODE_WRITE;
    int vacancy = 0;
    Mark mark = v->mark;
    for (int i = MARKS - 1; i > 0; i--) {
        Mark other = tx_mark(v->page, i, v->cell);
        if (other.stamp) {
            const Stamp *earlier = stamp_of(v, other);
            bool is_ordered = precedes(v, other), is_same = other.stamp == mark.stamp;
            if (!is_ordered && (earlier->mode | v->stamp.mode) & MODE_WRITE &&
                !is_morally_strong(v, earlier))
                report(v, other);
            if (is_ordered && earlier->mode & MODE_WRITE && !v->stamp.scope)
                check_proxy_fence(v, earlier);
            if (is_same && !is_ordered &&
                !(earlier->mode & MODE_WRITE && v->access->mode & MODE_OBSERVES))
                mark.lane = SEVERAL_LANES;
            if (!is_same && !stands_for(v, earlier, is_ordered)) continue;
            tx_set_mark(v->history, v->page, i, v->cell, (Mark){0});
        }
        vacancy = i;
    }
    int which = is_plain_write ? 0 : vacancy ? vacancy : least_telling(v);
    tx_set_mark(v->history, v->page, which, v->cell, mark);
}

void tx_touch_global(const Access *access, const Region *region, uint8_t *memory, uint32_t bytes) {
    Warp *w = access->warp;
    GlobalHistory *history = w->launch->history;
    if (!history || history->is_constant[region - history->regions]) return;
    /* Bulk reductions name no scope, and have the GPU's. */
    Scope scope = w->instr->scope ? w->instr->scope : SCOPE_GPU;
    Visit v = {access, w->launch, history, .region = region, .start = memory};
    v.stamp = (Stamp){tx_actor(w->cta->cluster, access->agent),
                      access->time,
                      tx_pc(w->launch, w->instr),
                      tx_warp_number(w),
                      access->mode & (MODE_READ | MODE_WRITE | MODE_STRONG),
                      .scope = (uint8_t)(access->mode & MODE_STRONG ? scope : SCOPE_NONE)};
    if (access->route == ROUTE_THREAD) v.stamp.next_proxy_fence = history->proxy_fences + 1;
    v.mark = (Mark){tx_stamp(history, v.stamp) & ((1u << STAMP_BITS) - 1), access->lane & 63u, 0};
    while (bytes) {
        uint32_t at = (uintptr_t)memory % PAGE_BYTES, count = MIN(bytes, PAGE_BYTES - at);
        v.page = tx_page_for(history, memory, count);
        uint32_t shift = v.page->cell_shift;
        for (v.cell = at >> shift; v.cell < (at + count) >> shift; v.cell++) visit_cell(&v);
        if (access->mode & MODE_WRITE) tx_mark_written(&v.page->memory, memory, count);
        memory += count;
        bytes -= count;
    }
}
