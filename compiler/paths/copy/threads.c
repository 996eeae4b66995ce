/* threads.c: copies by ordinary loads and stores. This path serves what no other does.
 *
 * Each thread moves its share of the tile between memory and registers, as transfer.c
 * describes. A fragment's layout says what the share is. Between two memories a sweep deals the
 * tile, and each batch passes through registers; the two sides form their vectors independently,
 * so a transposing copy turns a block around in registers and stays wide on both. */
#include "ir/affine.h"
#include "paths/common/edges.h"
#include "paths/common/peel.h"
#include "paths/common/runs.h"
#include "paths/copy/copy.h"
#include "paths/copy/long_row.h"
#include "paths/copy/transfer.h"
#include "support/numbers.h"

/* What a thread has in flight between two memories. */
enum {
    BATCH_BYTES = 128,
    BATCH_BLOCKS = 16,
    PEELED_BATCH_BLOCKS = 4 /* each has several addresses */
};
/* A copy with so few elements a thread gains nothing from a second, unchecked version. */
enum { FEW_BYTES = 32 };

typedef struct Copy {
    const View *dst, *src;
    Expr *fill;
    Expr *thread;
    int threads;
    int batch_bytes;
} Copy;

static bool is_in(const View *view, Space space) {
    return view->buffer->space == space;
}

static bool is_peeled_with(Builder *b, const View *view, const Placement *fragment, bool is_store) {
    return tx_is_multiple(fragment->origin[AXIS_TX], TX_WARP_THREADS) &&
           tx_is_fragment_peeled(b, view, &fragment->layout, is_store);
}

static void copy_with_fragment(Builder *b, const Copy *copy, bool checks_edges) {
    bool is_store = is_in(copy->src, SPACE_FRAGMENT);
    const View *fragment = is_store ? copy->src : copy->dst;
    Placement placement;
    TX_ASSERT(b->job, tx_place_fragment(b, fragment, &placement));
    Share share =
        tx_share(b, &placement.layout, tx_sub(b, copy->thread, placement.origin[AXIS_TX]));
    Spread spread = tx_fragment_spread(b->job, &placement.layout, &share);

    Builder then = tx_build_if(b, is_store ? share.is_owner : share.is_holder);
    Transfer transfer = {.view = is_store ? copy->dst : copy->src,
                         .spread = &spread,
                         .registers = fragment->buffer,
                         .origin_bytes = tx_register_offset(b, fragment, &placement, 0),
                         .checks_edges = checks_edges};
    transfer.is_peeled = is_peeled_with(b, transfer.view, &placement, is_store);
    if (is_store)
        tx_store_share(&then, &transfer);
    else
        tx_load_share(&then, &transfer, copy->fill);
}

static int width_of(Builder *b, const View *view, Runs runs, bool peels) {
    return peels && tx_wants_peeling(b, view) ? TX_VECTOR_BYTES / tx_dtype_bytes(view->dtype)
                                              : runs.width;
}

static Sweep plan_sweep(Builder *b, const Copy *copy, bool peels) {
    /* Neighbouring threads follow a tensor, where coalescing matters most. */
    bool source_leads = is_in(copy->src, SPACE_GLOBAL) && !is_in(copy->dst, SPACE_GLOBAL);
    const View *lead = source_leads ? copy->src : copy->dst;
    const View *cross = source_leads ? copy->dst : copy->src;
    Runs lead_runs = tx_runs(b, lead, !source_leads), cross_runs = tx_runs(b, cross, source_leads);
    Sweep sweep = {.shape = tx_view_shape(lead),
                   .thread = copy->thread,
                   .threads = copy->threads,
                   .lead = lead_runs.dim,
                   .cross = cross_runs.dim};
    int bytes = tx_dtype_bytes(lead->dtype);
    int lead_width = width_of(b, lead, lead_runs, peels);
    int cross_width = width_of(b, cross, cross_runs, peels);
    if (sweep.lead == sweep.cross) {
        lead_width = (int)tx_min64(lead_width, cross_width);
        cross_width = 1;
    }
    /* While a block is turned around, even a byte takes a whole register. */
    int block_limit = copy->batch_bytes / (int)tx_max64(bytes, 2);
    cross_width = (int)tx_max64(tx_min64(cross_width, block_limit / lead_width), 1);
    if (sweep.cross >= 0) sweep.block[sweep.cross] = cross_width;
    if (sweep.lead >= 0) sweep.block[sweep.lead] = lead_width;
    int block_bytes = lead_width * cross_width * bytes;
    int most_blocks = copy->batch_bytes * BATCH_BLOCKS / BATCH_BYTES;
    if (lead_width > lead_runs.width) most_blocks = (int)tx_min64(most_blocks, PEELED_BATCH_BLOCKS);
    int batch_bytes = cross_width > 1 ? block_limit * bytes : copy->batch_bytes;
    sweep.batch = (int)tx_min64(most_blocks, batch_bytes / block_bytes);
    return sweep;
}

static bool is_peeled(Builder *b, const Copy *copy, const Sweep *sweep, bool is_store) {
    const View *view = is_store ? copy->dst : copy->src;
    if (!tx_wants_peeling(b, view)) return false;
    Builder trial = tx_build_at_end(b->kernel, NEW(b->job, Block), b->loc);
    Spread spread;
    tx_begin_sweep(&trial, sweep, &spread);
    return tx_is_peeled(b, view, spread.varying, spread.held, is_store);
}

/* Stores that are not peeled had better be of neighbouring elements in neighbouring lanes. */
static Sweep choose_sweep(Builder *b, const Copy *copy) {
    Sweep sweep = plan_sweep(b, copy, copy->threads > 1);
    bool suits = !tx_wants_peeling(b, copy->dst) || is_peeled(b, copy, &sweep, true);
    return suits ? sweep : plan_sweep(b, copy, false);
}

static void copy_between_memories(Builder *b, const Copy *copy, bool checks_edges) {
    Sweep sweep = choose_sweep(b, copy);
    Spread spread;
    Builder body = tx_begin_sweep(b, &sweep, &spread);
    Shape batch = {1, {tx_steps(b->job, spread.held).count}};
    Type type = tx_tile_type(tx_stored_dtype(copy->src->dtype), batch);
    Transfer transfer = {.view = copy->src,
                         .spread = &spread,
                         .registers = tx_declare(&body, "batch", SPACE_LOCAL, type),
                         .origin_bytes = tx_i32(b, 0),
                         .checks_edges = checks_edges,
                         .is_peeled = is_peeled(b, copy, &sweep, false)};
    tx_load_share(&body, &transfer, copy->fill);
    transfer.view = copy->dst;
    transfer.is_peeled = is_peeled(b, copy, &sweep, true);
    tx_store_share(&body, &transfer);
}

static void emit_version(Builder *b, const Copy *copy, bool checks_edges) {
    if (is_in(copy->dst, SPACE_FRAGMENT) || is_in(copy->src, SPACE_FRAGMENT))
        copy_with_fragment(b, copy, checks_edges);
    else
        copy_between_memories(b, copy, checks_edges);
}

void tx_copy_serially(Builder *b, const View *dst, const View *src) {
    Copy copy = {dst, src, NULL, tx_i32(b, 0), 1, TX_VECTOR_BYTES};
    copy_between_memories(b, &copy, true);
}

static Copy copy_at(Builder *b, const Site *site, Expr *thread) {
    Copy copy = {.dst = tx_view_operand(site->op, COPY_DST),
                 .src = tx_view_operand(site->op, COPY_SRC),
                 .thread = thread,
                 .threads = site->scope.threads,
                 .batch_bytes = BATCH_BYTES};
    if (is_in(copy.dst, SPACE_LOCAL) || is_in(copy.src, SPACE_LOCAL)) { /* each thread, its own */
        copy.thread = tx_i32(b, 0);
        copy.threads = 1;
    }
    return copy;
}

bool tx_threads_peel(Builder *b, const Site *site, bool is_store) {
    Copy copy = copy_at(b, site, tx_i32(b, 0));
    const View *view = is_store ? copy.dst : copy.src, *other = is_store ? copy.src : copy.dst;
    if (is_store && tx_is_long_row(b, view, other, copy.threads)) return true;
    if (!is_in(other, SPACE_FRAGMENT)) {
        Sweep sweep = choose_sweep(b, &copy);
        return is_peeled(b, &copy, &sweep, is_store);
    }
    Placement placement;
    return tx_place_fragment(b, other, &placement) && is_peeled_with(b, view, &placement, is_store);
}

static void emit(Lowering *l, const Site *site) {
    Builder *b = &l->b;
    Copy copy = copy_at(b, site, l->thread);
    if (site->op->args[COPY_FILL]) copy.fill = tx_let(b, "fill", site->op->args[COPY_FILL]);
    if (tx_is_long_row(b, copy.dst, copy.src, copy.threads)) {
        tx_store_long_row(l, copy.dst, copy.src);
        return;
    }
    int64_t bytes = tx_view_bytes(copy.dst);
    Version versions[TX_MAX_VERSIONS] = {{*b, true}};
    bool is_small = bytes <= (int64_t)FEW_BYTES * copy.threads;
    int count = is_small ? 1 : tx_split_at_edges(b, copy.dst, copy.src, versions);
    for (Version *v = versions; v < versions + count; v++)
        emit_version(&v->b, &copy, v->checks_edges);
}

static bool is_memory(const View *view) {
    return is_in(view, SPACE_GLOBAL) || is_in(view, SPACE_SHARED) || is_in(view, SPACE_LOCAL);
}

static const char *refusal(const Site *site) {
    if (site->op->op != OP_COPY) return "it serves only `copy`";
    const View *dst = tx_view_operand(site->op, COPY_DST);
    const View *src = tx_view_operand(site->op, COPY_SRC);
    if (is_memory(dst) && is_memory(src)) return NULL;
    const View *fragment = is_memory(dst) ? src : dst;
    if (!is_in(fragment, SPACE_FRAGMENT) || !is_memory(fragment == dst ? src : dst))
        return "it copies between tensors, shared memory and at most one fragment";

    Builder b = tx_build_at_end(site->kernel, &site->kernel->body, site->loc);
    Placement placement;
    if (!tx_place_fragment(&b, fragment, &placement))
        return "the slice cuts across the fragment's layout; slice where its threads and "
               "registers repeat";
    return NULL;
}

const Path tx_threads_path = {"threads", false, refusal, emit};
