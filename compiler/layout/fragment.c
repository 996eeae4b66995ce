/* fragment.c: how the layouts of fragments relate; see fragment.h. */
#include "layout/fragment.h"

#include "support/numbers.h"

enum { WARP_THREADS = 32, MAX_THREADS = 1024, SET_WORDS = MAX_THREADS / 64 };

typedef struct ThreadSet {
    uint64_t bits[SET_WORDS];
} ThreadSet;

static bool add_thread(ThreadSet *set, int64_t thread) {
    if (thread < 0 || thread >= MAX_THREADS || set->bits[thread / 64] >> thread % 64 & 1)
        return false;
    set->bits[thread / 64] |= UINT64_C(1) << thread % 64;
    return true;
}

/* Replaces the set by every sum of a member and the thread of one of `extent` coordinates. */
static void spread(ThreadSet *set, const IterList *iters, int64_t extent) {
    ThreadSet steps = {0}, sums = {0};
    for (int64_t x = 0; x < extent; x++) {
        int64_t step = tx_iters_apply(iters, x, AXIS_TX);
        if (!add_thread(&steps, step)) continue;
        int words = (int)step / 64, shift = (int)step % 64;
        for (int i = 0; i + words < SET_WORDS; i++)
            sums.bits[i + words] |=
                set->bits[i] << shift | (i > 0 && shift > 0 ? set->bits[i - 1] >> (64 - shift) : 0);
    }
    *set = sums;
}

static ThreadSet first_element_threads(const Layout *layout) {
    ThreadSet set = {0};
    add_thread(&set, layout->offset.on[AXIS_TX]);
    spread(&set, &layout->replica, tx_iters_size(&layout->replica));
    return set;
}

/* Whether the two differ at most in how they number registers. */
static bool deals_alike(const IterList *x, const IterList *y) {
    if (x->count != y->count) return false;
    for (int i = 0; i < x->count; i++)
        if (x->at[i].extent != y->at[i].extent || x->at[i].axis != y->at[i].axis ||
            (x->at[i].axis != AXIS_M && x->at[i].stride != y->at[i].stride))
            return false;
    return true;
}

static bool dim_supplies(const IterList *source, const IterList *target, int64_t extent) {
    if (deals_alike(source, target)) return true;
    for (int64_t x = 0; x < extent; x++) {
        if (tx_iters_apply(source, x, AXIS_TX) != tx_iters_apply(target, x, AXIS_TX)) return false;
        if (tx_iters_apply(source, x, AXIS_M) !=
            tx_iters_apply(source, tx_iters_keep(target, x, AXIS_M), AXIS_M))
            return false;
    }
    return true;
}

bool tx_layout_supplies(const Layout *source, const Layout *target) {
    int lead = target->shape.rank - source->shape.rank;
    ThreadSet needs = first_element_threads(target), have = first_element_threads(source);
    for (int d = 0; d < target->shape.rank; d++) {
        int64_t extent = target->shape.extent[d];
        if (d < lead || source->shape.extent[d - lead] == 1)
            spread(&needs, &target->dims[d], extent);
        else if (!dim_supplies(&source->dims[d - lead], &target->dims[d], extent))
            return false;
    }
    for (int i = 0; i < SET_WORDS; i++)
        if (needs.bits[i] & ~have.bits[i]) return false;
    return true;
}

bool tx_layout_project(Layout *layout, Shape shape) {
    Layout result = *layout;
    int lead = layout->shape.rank - shape.rank, from[TX_MAX_RANK];
    for (int d = 0; d < layout->shape.rank; d++) {
        if (d >= lead) from[d - lead] = d;
        bool is_broadcast = d < lead || shape.extent[d - lead] == 1;
        if (is_broadcast && !tx_layout_reduce(&result, d)) return false;
    }
    tx_layout_permute(&result, shape.rank, from);
    tx_layout_compact(&result);
    *layout = result;
    return true;
}

/* Fills the empty `dim` with registers, then replicas from the widest stride down, then a run. */
static bool share_out(Layout *layout, int dim, int64_t extent, int64_t run) {
    IterList threads = {0}, *replica = &layout->replica;
    int64_t covered = 1;
    while (replica->count > 0 && covered < extent) {
        int next = 0;
        for (int i = 1; i < replica->count; i++)
            if (replica->at[i].stride < replica->at[next].stride) next = i;
        Iter taken = replica->at[next];
        int64_t wanted = tx_next_pow2(tx_ceil_div64(extent, covered));
        if (wanted < taken.extent && taken.extent % wanted == 0) {
            replica->at[next] = (Iter){taken.extent / wanted, taken.stride * wanted, AXIS_TX};
            taken.extent = wanted;
        } else {
            replica->at[next] = replica->at[--replica->count];
        }
        tx_iters_push(&threads, taken.extent, taken.stride, AXIS_TX);
        covered *= taken.extent;
    }
    while (run > 1 && extent % (covered * run) != 0) run /= 2;

    /* The run takes the lowest registers, so that it can move as one vector. */
    int64_t registers = tx_layout_span(layout, AXIS_M) * run;
    for (int d = 0; d < layout->shape.rank; d++)
        for (int i = 0; i < layout->dims[d].count; i++)
            if (layout->dims[d].at[i].axis == AXIS_M) layout->dims[d].at[i].stride *= run;
    IterList *iters = &layout->dims[dim];
    iters->count = 0;
    tx_iters_push(iters, tx_ceil_div64(extent, covered * run), registers, AXIS_M);
    for (int i = threads.count - 1; i >= 0; i--)
        if (!tx_iters_push(iters, threads.at[i].extent, threads.at[i].stride, AXIS_TX))
            return false;
    layout->shape.extent[dim] = (int32_t)extent;
    return tx_iters_push(iters, run, 1, AXIS_M);
}

bool tx_layout_expand(Layout *layout, Shape shape, int run) {
    Layout result = *layout;
    tx_layout_compact(&result);
    while (result.shape.rank < shape.rank) tx_layout_insert_dim(&result, 0);
    for (int d = shape.rank - 1; d >= 0; d--) {
        if (result.shape.extent[d] == shape.extent[d]) continue;
        if (!share_out(&result, d, shape.extent[d], d == shape.rank - 1 ? run : 1)) return false;
    }
    tx_layout_canonicalize(&result);
    *layout = result;
    return true;
}

bool tx_layout_of_reduction(Layout *layout, int axis) {
    Layout result = *layout;
    int rank = 0, from[TX_MAX_RANK];
    for (int d = 0; d < layout->shape.rank; d++) {
        if (axis >= 0 && d != axis)
            from[rank++] = d;
        else if (!tx_layout_reduce(&result, d))
            return false;
    }
    tx_layout_permute(&result, rank, from);
    tx_layout_compact(&result);
    *layout = result;
    return true;
}

static bool keeps_bit(const IterList *iters, const Iter *own, int64_t bit) {
    for (int i = 0; i < iters->count; i++) {
        const Iter *iter = &iters->at[i];
        if (iter->axis == AXIS_TX && iter->stride > own->stride && iter->stride % (2 * bit) != 0)
            return false;
    }
    return true;
}

/* Whether flipping this bit of a thread's number changes its part of `iter` and nothing else. */
static bool owns_lane_bit(const Layout *layout, const Iter *iter, int64_t bit) {
    if (bit >= WARP_THREADS || !tx_is_pow2(bit)) return false;
    if (iter->extent * iter->stride % (2 * bit) != 0) return false;
    if (layout->offset.on[AXIS_TX] % (2 * bit) != 0) return false;
    for (int d = 0; d < layout->shape.rank; d++)
        if (!keeps_bit(&layout->dims[d], iter, bit)) return false;
    return keeps_bit(&layout->replica, iter, bit);
}

Partners tx_reduction_partners(const Layout *layout, int axis) {
    Partners partners = {0};
    for (int d = 0; d < layout->shape.rank; d++)
        for (int i = 0; (axis < 0 || axis == d) && i < layout->dims[d].count; i++) {
            const Iter *iter = &layout->dims[d].at[i];
            if (iter->axis != AXIS_TX) continue;
            Iter rest = *iter;
            for (; owns_lane_bit(layout, iter, rest.stride); rest.stride *= 2, rest.extent /= 2)
                partners.lane_mask |= (int)rest.stride;
            if (rest.extent > 1) partners.others.at[partners.others.count++] = rest;
        }
    return partners;
}

void tx_layout_insert_dim(Layout *layout, int dim) {
    int from[TX_MAX_RANK];
    for (int d = 0; d <= layout->shape.rank; d++) from[d] = d == dim ? -1 : d - (d > dim);
    tx_layout_permute(layout, layout->shape.rank + 1, from);
}
