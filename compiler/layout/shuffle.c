/* shuffle.c: conversions within a warp; see shuffle.h. */
#include "layout/shuffle.h"

#include "layout/fragment.h"
#include "support/numbers.h"

enum { LANES = TX_SHUFFLE_LANES, WORD_BYTES = 4, MOST_A_REGISTER = 2, FEW_SHUFFLES = 32 };

/* Lanes become further registers, and warps become the threads. */
static bool fold_lanes(IterList *iters, int64_t registers, bool is_replica) {
    IterList folded = {0};
    for (const Iter *it = iters->at; it < iters->at + iters->count; it++) {
        if (it->axis == AXIS_TX && !(tx_is_pow2(it->extent) && tx_is_pow2(it->stride)))
            return false;
        if (it->axis == AXIS_WARPID)
            tx_iters_push(&folded, it->extent, it->stride, AXIS_TX);
        else if (!is_replica)
            tx_iters_push(&folded, it->extent, it->stride * (it->axis == AXIS_TX ? registers : 1),
                          AXIS_M);
    }
    *iters = folded;
    return true;
}

/* The layout as if each warp were one thread. */
static bool by_whole_warps(Layout *layout) {
    int64_t registers = tx_layout_span(layout, AXIS_M);
    if (layout->offset.on[AXIS_TX] != 0 || tx_layout_is_padded(layout) ||
        !tx_layout_split_threads(layout, LANES, AXIS_WARPID))
        return false;
    for (int d = 0; d < layout->shape.rank; d++)
        if (!fold_lanes(&layout->dims[d], registers, false)) return false;
    return fold_lanes(&layout->replica, registers, true);
}

static int64_t lane_coordinate(const IterList *iters, int lane) {
    int64_t coordinate = 0;
    for (const Iter *it = iters->at; it < iters->at + iters->count; it++)
        coordinate =
            coordinate * it->extent + (it->axis == AXIS_TX ? lane / it->stride % it->extent : 0);
    return coordinate;
}

LaneSources tx_lane_sources(const Layout *source, const Layout *target, const int32_t *step) {
    LaneSources sources;
    for (int lane = 0; lane < LANES; lane++) {
        int64_t at[TX_MAX_RANK];
        for (int d = 0; d < target->shape.rank; d++)
            at[d] = lane_coordinate(&target->dims[d], lane) + step[d];
        Place place = tx_layout_apply(source, at);
        sources.lane[lane] = (int)place.on[AXIS_TX];
        sources.index[lane] = (int)place.on[AXIS_M];
    }
    return sources;
}

static int count_indices(const LaneSources *sources) {
    int count = 0;
    for (int lane = 0; lane < LANES; lane++) {
        int first = 0;
        while (sources->index[first] != sources->index[lane]) first++;
        count += first == lane;
    }
    return count;
}

/* Moves on to the step of the target's next register, or returns false after the last. */
static bool next_step(const Layout *target, int32_t *step) {
    for (int d = 0; d < target->shape.rank; d++) {
        while (++step[d] < target->shape.extent[d])
            if (tx_iters_apply(&target->dims[d], step[d], AXIS_TX) == 0) return true;
        step[d] = 0;
    }
    return false;
}

int tx_count_shuffles(const Layout *source, const Layout *target, int element_bytes) {
    Layout from = *source, to = *target;
    if (element_bytes > WORD_BYTES || !tx_shape_equal(from.shape, to.shape) ||
        !by_whole_warps(&from) || !by_whole_warps(&to) || !tx_layout_supplies(&from, &to))
        return 0;
    int32_t step[TX_MAX_RANK] = {0};
    int shuffles = 0, registers = 0;
    do {
        LaneSources sources = tx_lane_sources(source, target, step);
        shuffles += count_indices(&sources);
        registers++;
        if (shuffles > MOST_A_REGISTER * registers && shuffles > FEW_SHUFFLES) return 0;
    } while (next_step(target, step));
    return shuffles;
}
