/* access_costs.c: what a fragment's loads and stores cost, from the addresses of one warp's first
 * instruction. In a tensor that is the sectors and cache lines that it touches, and in shared
 * memory the passes that its bank conflicts take. */
#include "infer/costs.h"
#include "layout/hardware.h"
#include "paths/common/peel.h"
#include "paths/common/runs.h"
#include "support/numbers.h"

enum {
    SECTOR_BYTES = 32,
    LINE_BYTES = 128,
    BANK_BYTES = 4,
    BANKS = 32,
    ISSUE_CYCLES = 2,   /* the load and store units take half a warp a cycle */
    PEEL_CYCLES = 2,    /* for a peeled vector's further instructions */
    LONG_ROW = 1 << 12, /* stands for an extent that is not known */
};

static const double STORE_WEIGHT = 1.25;

/* A shared buffer gets its layout after the fragments. This is the likely one. */
static Layout likely_shared_layout(Job *job, const Buffer *buffer) {
    Shape shape = buffer->shape;
    int bytes = tx_dtype_bytes(buffer->dtype);
    Layout layout;
    if (shape.rank < 2 || shape.extent[shape.rank - 2] % 8 != 0) return tx_layout_row_major(shape);
    int width = tx_widest_swizzle((int64_t)shape.extent[shape.rank - 1] * bytes);
    bool swizzles =
        width > TX_VECTOR_BYTES && !tx_layout_swizzled(job, shape, bytes, width, &layout);
    return swizzles ? layout : tx_layout_row_major(shape);
}

/* A tensor is taken to be dense, a view to start at its origin, and indices to count up. Along
 * the runs of a gather, only the last index does, unless they repeat an element. */
static int64_t byte_offset(const View *view, Runs runs, const Layout *layout,
                           const int64_t *in_view) {
    const Buffer *buffer = view->buffer;
    int64_t at[TX_MAX_RANK] = {0};
    for (int d = 0; d < view->rank; d++)
        if (view->along[d] >= 0) at[view->along[d]] = in_view[d];
    for (int along = 0; along < buffer->shape.rank; along++)
        for (int d = 0; view->index[along] && d < view->rank; d++) {
            int64_t extent = view->index[along]->type.shape.extent[d];
            bool is_level = d == runs.dim && (runs.repeats || along < buffer->shape.rank - 1);
            if (extent > 1 && !is_level)
                at[along] = at[along] * tx_min64(extent, LONG_ROW) + in_view[d];
        }
    if (layout) return tx_layout_apply(layout, at).on[AXIS_M] * tx_dtype_bytes(view->dtype);
    uint64_t offset = 0;
    for (int d = 0; d < buffer->shape.rank; d++) {
        int64_t extent = buffer->shape.extent[d] == TX_DYNAMIC ? LONG_ROW : buffer->shape.extent[d];
        offset = offset * (uint64_t)extent + (uint64_t)at[d];
    }
    return (int64_t)(offset * (uint64_t)tx_dtype_bytes(view->dtype) & INT64_MAX);
}

static void find_addresses(Job *job, const View *memory, Runs runs, const Layout *fragment,
                           int64_t *offsets) {
    Layout layout;
    bool is_on_chip = tx_view_buffer_layout(memory, &layout);
    DigitList digits = tx_digits_with_replicas(job, fragment, AXIS_TX);
    for (int lane = 0; lane < TX_WARP_THREADS; lane++) {
        int64_t at[TX_MAX_RANK] = {0}, rest = lane;
        for (int i = digits.count - 1; i >= 0; rest %= digits.at[i--].stride)
            if (digits.at[i].dim != TX_REPLICA)
                at[digits.at[i].dim] +=
                    rest / digits.at[i].stride % digits.at[i].extent * digits.at[i].weight;
        offsets[lane] = byte_offset(memory, runs, is_on_chip ? &layout : NULL, at);
    }
}

static bool is_new_piece(const int64_t *offsets, int lane, int piece_bytes) {
    for (int earlier = lane - 1; earlier >= 0; earlier--)
        if (offsets[earlier] / piece_bytes == offsets[lane] / piece_bytes) return false;
    return true;
}

static int count_pieces(const int64_t *offsets, int piece_bytes) {
    int count = 0;
    for (int lane = 0; lane < TX_WARP_THREADS; lane++)
        count += is_new_piece(offsets, lane, piece_bytes);
    return count;
}

/* Wide accesses are served in groups of lanes that together ask for a word of each bank. */
static int count_passes(const int64_t *offsets, int access_bytes) {
    int piece_bytes = (int)tx_max64(access_bytes, BANK_BYTES);
    int group = BANKS * BANK_BYTES / piece_bytes, passes = 0;
    for (int first = 0; first < TX_WARP_THREADS; first += group) {
        int hits[BANKS] = {0}, most = 0;
        for (int lane = 0; lane < group; lane++)
            if (is_new_piece(offsets + first, lane, piece_bytes))
                most = (int)tx_max64(most, ++hits[offsets[first + lane] / piece_bytes % group]);
        passes += most;
    }
    return passes;
}

static double instruction_cycles(const Target *target, Space space, double bytes, double passes) {
    double transfer = space == SPACE_GLOBAL ? bytes / target->speeds[ENGINE_MEMORY].rate : 0;
    return ISSUE_CYCLES + transfer + passes * LINE_BYTES / target->speeds[ENGINE_SHARED].rate;
}

static Traffic measure(Builder *b, const View *memory, const Layout *fragment, bool is_store) {
    Space space = memory->buffer->space;
    Runs runs = tx_runs(b, memory, is_store);
    int bytes = tx_dtype_bytes(memory->dtype), dim = runs.dim;
    bool is_peeled = tx_is_fragment_peeled(b, memory, fragment, is_store);
    Traffic t = {.widest = is_peeled ? TX_VECTOR_BYTES / bytes : runs.width};
    DigitList held = tx_digits(b->job, fragment, AXIS_M);
    t.width = 1 << tx_take_vector(b->job, &held, dim, t.widest).count;

    int64_t offsets[TX_WARP_THREADS];
    find_addresses(b->job, memory, runs, fragment, offsets);
    t.used_bytes = count_pieces(offsets, t.width * bytes) * t.width * bytes;
    t.moved_bytes = count_pieces(offsets, SECTOR_BYTES) * SECTOR_BYTES;
    t.is_strided = dim >= 0 && t.width == 1 && t.moved_bytes > 2 * t.used_bytes;
    double passes = space == SPACE_GLOBAL ? count_pieces(offsets, LINE_BYTES)
                                          : count_passes(offsets, t.width * bytes);
    /* The cache finishes a sector for the thread's next load. Nothing gathers stores, and so they
     * have the first claim to whole lines. */
    double moved_bytes = t.moved_bytes;
    if (space == SPACE_GLOBAL && is_store) passes *= STORE_WEIGHT;
    if (!is_store) {
        DigitList all = tx_digits(b->job, fragment, AXIS_M);
        int together = 1 << tx_take_vector(b->job, &all, dim, SECTOR_BYTES / bytes).count;
        moved_bytes = moved_bytes * t.width / (double)tx_max64(together, t.width);
        if (moved_bytes < t.used_bytes) moved_bytes = t.used_bytes;
    }

    int64_t threads = tx_layout_span(fragment, AXIS_TX) - fragment->offset.on[AXIS_TX];
    if (is_store) threads /= tx_iters_size(&fragment->replica);
    int64_t instructions = tx_ceil_div64(tx_max64(threads, 1), TX_WARP_THREADS);
    for (int i = 0; i < held.count; i++) instructions *= held.at[i].extent;
    const Target *target = b->kernel->target;
    t.cycles = (double)instructions * instruction_cycles(target, space, moved_bytes, passes);
    if (is_peeled) t.cycles += (double)instructions * PEEL_CYCLES;

    double best_bytes = (double)t.widest * bytes * TX_WARP_THREADS;
    t.least_cycles = (double)tx_view_bytes(memory) / best_bytes *
                     instruction_cycles(target, space, best_bytes, best_bytes / LINE_BYTES);
    return t;
}

Traffic tx_access_traffic(Builder *b, const View *memory, const Layout *fragment, bool is_store) {
    if (memory->buffer->space != SPACE_SHARED || memory->buffer->layout)
        return measure(b, memory, fragment, is_store);
    Layout likely = likely_shared_layout(b->job, memory->buffer);
    Buffer buffer = *memory->buffer;
    buffer.layout = &likely;
    View view = *memory;
    view.buffer = &buffer;
    return measure(b, &view, fragment, is_store);
}
