/* layout.c: shapes, axes, and the questions that can be asked of a layout. */
#include "layout/layout.h"

#include <string.h>

#include "support/numbers.h"

int64_t tx_shape_size(Shape shape) {
    int64_t size = 1;
    for (int d = 0; d < shape.rank; d++)
        if (__builtin_mul_overflow(size, shape.extent[d], &size)) return INT64_MAX;
    return size;
}

bool tx_shape_equal(Shape a, Shape b) {
    return a.rank == b.rank && !memcmp(a.extent, b.extent, (size_t)a.rank * sizeof a.extent[0]);
}

static const char *const axis_names[AXIS_COUNT] = {
    [AXIS_M] = "m",
    [AXIS_TX] = "tx",
    [AXIS_LANEID] = "laneid",
    [AXIS_WARPID] = "warpid",
    [AXIS_WID_IN_WG] = "wid_in_wg",
    [AXIS_TID_IN_WG] = "tid_in_wg",
    [AXIS_WGID] = "wgid",
    [AXIS_TLANE] = "TLane",
    [AXIS_TCOL] = "TCol",
    [AXIS_CBX] = "cbx",
    [AXIS_CBY] = "cby",
    [AXIS_CBZ] = "cbz",
    [AXIS_BX] = "bx",
    [AXIS_BY] = "by",
    [AXIS_BZ] = "bz",
};

const char *tx_axis_name(Axis axis) {
    return axis_names[axis];
}

bool tx_axis_named(const char *name, Axis *axis) {
    if (strcmp(name, "reg") == 0) name = axis_names[AXIS_M];
    for (int i = 0; i < AXIS_COUNT; i++) {
        if (strcmp(name, axis_names[i]) != 0) continue;
        *axis = (Axis)i;
        return true;
    }
    return false;
}

int64_t tx_swizzle(Swizzle swizzle, int64_t m) {
    if (swizzle.bits == 0) return m;
    int64_t mask = ((INT64_C(1) << swizzle.bits) - 1) << swizzle.base;
    return m ^ ((m >> swizzle.shift) & mask);
}

/* Takes the part of iter `i` off the low end of `*rest`. The outermost takes all that is left. */
static int64_t take_part(const IterList *iters, int i, int64_t *rest) {
    if (i == 0) return *rest;
    int64_t part = *rest % iters->at[i].extent;
    *rest /= iters->at[i].extent;
    return part;
}

int64_t tx_iters_apply(const IterList *iters, int64_t coordinate, Axis axis) {
    int64_t sum = 0;
    for (int i = iters->count - 1; i >= 0; i--) {
        int64_t part = take_part(iters, i, &coordinate);
        if (iters->at[i].axis == axis) sum += part * iters->at[i].stride;
    }
    return sum;
}

int64_t tx_iters_size(const IterList *iters) {
    int64_t size = 1;
    for (int i = 0; i < iters->count; i++) size *= iters->at[i].extent;
    return size;
}

int64_t tx_iters_keep(const IterList *iters, int64_t coordinate, Axis axis) {
    int64_t kept = 0, weight = 1;
    for (int i = iters->count - 1; i >= 0; i--) {
        int64_t part = take_part(iters, i, &coordinate);
        if (iters->at[i].axis == axis) kept += part * weight;
        weight *= iters->at[i].extent;
    }
    return kept;
}

Place tx_layout_apply(const Layout *layout, const int64_t *coordinates) {
    Place place = layout->offset;
    for (int d = 0; d < layout->shape.rank; d++) {
        const IterList *iters = &layout->dims[d];
        int64_t rest = coordinates[d];
        for (int i = iters->count - 1; i >= 0; i--)
            place.on[iters->at[i].axis] += take_part(iters, i, &rest) * iters->at[i].stride;
    }
    place.on[AXIS_M] = tx_swizzle(layout->swizzle, place.on[AXIS_M]);
    return place;
}

/* The dimensions' lists, and then the replica's at index `rank`. */
static const IterList *list_at(const Layout *layout, int index) {
    return index < layout->shape.rank ? &layout->dims[index] : &layout->replica;
}

int64_t tx_layout_span(const Layout *layout, Axis axis) {
    int64_t span = layout->offset.on[axis] + 1;
    for (int d = 0; d <= layout->shape.rank; d++) {
        const IterList *iters = list_at(layout, d);
        for (const Iter *it = iters->at; it < iters->at + iters->count; it++)
            if (it->axis == axis && it->stride > 0) span += (it->extent - 1) * it->stride;
    }
    /* A swizzle moves elements within aligned blocks, perhaps to the end of the last one. */
    if (axis == AXIS_M && layout->swizzle.bits > 0)
        span = tx_round_up64(span, INT64_C(1) << (layout->swizzle.base + layout->swizzle.bits));
    return span;
}

bool tx_layout_uses(const Layout *layout, Axis axis) {
    for (int d = 0; d <= layout->shape.rank; d++) {
        const IterList *iters = list_at(layout, d);
        for (const Iter *it = iters->at; it < iters->at + iters->count; it++)
            if (it->axis == axis && it->extent > 1 && it->stride != 0) return true;
    }
    return layout->offset.on[axis] != 0;
}

bool tx_layout_is_padded(const Layout *layout) {
    for (int d = 0; d < layout->shape.rank; d++)
        if (tx_iters_size(&layout->dims[d]) != layout->shape.extent[d]) return true;
    return false;
}

/* The largest value that the other iters of `of`'s axis reach, among those with no larger stride.
 */
static int64_t reach_below(const Layout *layout, const Iter *of) {
    int64_t reach = 0;
    for (int d = 0; d <= layout->shape.rank; d++) {
        const IterList *iters = list_at(layout, d);
        for (const Iter *it = iters->at; it < iters->at + iters->count; it++)
            if (it != of && it->axis == of->axis && it->stride <= of->stride)
                reach += (it->extent - 1) * it->stride;
    }
    return reach;
}

bool tx_layout_is_invertible(const Layout *layout) {
    Layout flat = *layout;
    tx_layout_flatten_threads(&flat);
    for (int d = 0; d <= flat.shape.rank; d++) {
        const IterList *iters = list_at(&flat, d);
        for (const Iter *it = iters->at; it < iters->at + iters->count; it++)
            if (it->stride <= 0 || it->stride <= reach_below(&flat, it)) return false;
    }
    return true;
}

static bool iters_equal(const IterList *a, const IterList *b) {
    if (a->count != b->count) return false;
    for (int i = 0; i < a->count; i++)
        if (a->at[i].extent != b->at[i].extent || a->at[i].stride != b->at[i].stride ||
            a->at[i].axis != b->at[i].axis)
            return false;
    return true;
}

/* A dimension's map has one canonical list: its innermost stride is the place of element 1, that
 * iter ends at the first element out of step, and so on outward. */
static Layout normal_form(const Layout *layout) {
    Layout normal = *layout;
    tx_layout_flatten_threads(&normal);
    tx_layout_trim(&normal);
    return normal;
}

bool tx_layout_equal(const Layout *a, const Layout *b) {
    if (!tx_shape_equal(a->shape, b->shape)) return false;
    Layout x = normal_form(a), y = normal_form(b);
    for (int d = 0; d <= x.shape.rank; d++)
        if (!iters_equal(list_at(&x, d), list_at(&y, d))) return false;
    return !memcmp(&x.offset, &y.offset, sizeof x.offset) &&
           !memcmp(&x.swizzle, &y.swizzle, sizeof x.swizzle);
}
