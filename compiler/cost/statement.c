/* statement.c: what one statement takes of its role's time, of the SM's engines and of L2. */
#include "analysis/dependence.h"
#include "cost/model.h"

#include "analysis/work.h"
#include "ir/affine.h"
#include "ir/scope.h"
#include "ir/tiles.h"
#include "ir/walk.h"
#include "target/mma_forms.h"

#include <math.h>
#include <string.h>

enum { SECTOR_BYTES = 32, LINE_BYTES = 128, WGMMA_ROWS = 64 };

typedef struct Statement {
    Model *m;
    const Costs *costs;
    const Stmt *stmt;
    const Expr *root;
    Scope scope;
    const View *strip; /* what a tile on an edge is loaded in, or NULL */
    Tally tally;
    bool loads, reduces;
} Statement;

static void add(Statement *s, Account account, double factor, Sum amount) {
    s->tally.of[account] = tx_plus(s->m->f, s->tally.of[account], factor, amount);
}

static void add_cycles(Statement *s, Account account, double cycles) {
    s->tally.of[account].constant += cycles;
}

/* ---- Tensors ---- */

static double bytes_of(const View *view) {
    return (double)tx_view_bytes(view);
}

/* The share of a view that is inside its tensor. */
typedef struct Inside {
    Sum mean, least; /* over all tiles */
} Inside;

/* Along one axis. A tile is as long as the longest step by which the view's start moves, so a chunk
 * of a tile counts with that tile. A start that is clamped is taken to stay inside if it can. */
static Inside inside_along(Model *m, const View *view, int dim) {
    Formula *f = m->f;
    Inside whole = {tx_number(1), tx_number(1)};
    int along = view->along[dim];
    if (along < 0) return whole;
    double extent = (double)tx_constant_or(view->extent[dim], 1), step = extent;
    Affine start = tx_affine(view->start[along]);
    bool is_clamped = false;
    for (int i = 0; i < start.count; i++) {
        Op op = tx_resolved(start.terms[i].atom)->op;
        is_clamped |= op == OP_MINIMUM || op == OP_MAXIMUM;
        step = fmax(step, fabs((double)start.terms[i].factor));
    }
    Quantity size = tx_quantity(m, view->buffer->extent[along]);
    if (extent <= 1 || size.certainty != CERTAIN) return whole;
    if (is_clamped) {
        Sum share = tx_combine(f, TERM_MIN, tx_scaled(f, 1 / extent, size.sum), tx_number(1));
        return (Inside){share, share};
    }
    Sum covered = tx_scaled(f, step, tx_combine(f, TERM_CEIL_DIV, size.sum, tx_number(step)));
    Sum least = tx_plus(f, tx_number(1), -1 / extent, tx_plus(f, covered, -1, size.sum));
    return (Inside){tx_combine(f, TERM_DIV, size.sum, covered),
                    step > extent ? tx_combine(f, TERM_MAX, least, tx_number(0)) : least};
}

static Inside inside_of(Model *m, const View *view, int dims) {
    Inside all = {tx_number(1), tx_number(1)};
    for (int dim = 0; dim < dims; dim++) {
        Inside one = inside_along(m, view, dim);
        all = (Inside){tx_combine(m->f, TERM_MUL, all.mean, one.mean),
                       tx_combine(m->f, TERM_MUL, all.least, one.least)};
    }
    return all;
}

/* How much more L2 moves than a view holds, since the tensor's rows start within sectors or lines.
 */
static Sum raggedness(Model *m, const View *view, double row_bytes) {
    const Buffer *tensor = view->buffer;
    Quantity length = tx_quantity(m, tensor->extent[tensor->shape.rank - 1]);
    Sum factor = tx_number(0);
    if (tensor->shape.rank < 2 || length.certainty != CERTAIN || row_bytes > 4 * LINE_BYTES)
        return factor;
    for (int unit = SECTOR_BYTES; unit <= LINE_BYTES; unit *= 4) {
        Sum elements = tx_number((double)unit / tx_dtype_bytes(tensor->dtype));
        Sum is_ragged =
            tx_combine(m->f, TERM_LT, tx_combine(m->f, TERM_FLOOR_DIV, length.sum, elements),
                       tx_combine(m->f, TERM_CEIL_DIV, length.sum, elements));
        factor = tx_plus(m->f, factor,
                         unit == SECTOR_BYTES ? m->costs->sector_weight : m->costs->line_weight,
                         is_ragged);
    }
    return factor;
}

/* Whether the loop starts the first loads of the next one, which waits for them. */
static bool fills_pipeline(const Statement *s, const Stmt *loop) {
    return s->root->op == OP_COPY_ASYNC && !tx_has_op(loop, OP_COPY_WAIT) &&
           !tx_has_op(loop, OP_WAIT);
}

static bool is_read_again(const Statement *s, const Buffer *tensor) {
    const Stmt *loop = tx_enclosing_loop(s->stmt), **earlier = &s->m->readers[tensor->id];
    if (loop && fills_pipeline(s, loop)) return false;
    if (loop && *earlier && (*earlier)->parent == loop->parent) return *earlier != loop;
    *earlier = loop;
    return false;
}

static void follow_load(Statement *s, const Buffer *tensor, double bytes, Sum share) {
    const Buffer **followed = s->m->followed;
    for (int i = 0; i < FOLLOWED_TENSORS; i++) {
        if (followed[i] && followed[i] != tensor) continue;
        followed[i] = tensor;
        add(s, LOADED_BYTES + i, bytes, share);
        return;
    }
}

/* `box` has the view's extents as constants. The CTA receives as much from each of `sharers`. */
static void move_tile(Statement *s, const View *view, const View *box, bool is_store, int sharers) {
    Model *m = s->m;
    const Costs *costs = s->costs;
    bool is_async = s->root->op == OP_COPY_ASYNC;
    double bytes = bytes_of(box), rows = 1;
    for (int dim = 0; dim < box->rank - 1; dim++)
        rows *= (double)tx_constant_or(box->extent[dim], 1);
    /* A box that the edge cuts short still takes whole rows' time. */
    Inside inside = inside_of(m, view, view->rank - (is_async && view->rank > 1));
    Sum spilled = tx_combine(m->f, TERM_MUL, inside.mean, raggedness(m, view, bytes / rows));
    Sum moved = tx_plus(m->f, inside.mean, 1, spilled);
    add(s, L2_BYTES, bytes * (is_store ? costs->store_weight : 1), moved);
    if (!is_store) add(s, UNMERGED_BYTES, bytes * m->mates_differ, inside.mean);
    add(s, PAIR_BYTES, bytes * (1 + m->mates_differ * costs->mate_weight), inside.mean);
    add(s, PAIR_BYTES, bytes * costs->ragged_pair_weight, spilled);
    if (!is_store && is_async) add(s, FEED_CYCLES, bytes / costs->ragged_rate, spilled);
    add(s, PAIR_BYTES, (sharers - 1) * bytes * costs->multicast_weight, inside.mean);
    if (!is_store && is_read_again(s, view->buffer)) add(s, REREAD_BYTES, bytes, moved);
    if (view->buffer->contents != CONTENTS_ARGUMENT)
        add_cycles(s, is_store ? SCRATCH_BYTES : COLLECTED_BYTES, bytes);
    if (is_store) add(s, FEED_CYCLES, bytes / costs->store_rate, inside.mean);
    if (is_store || !is_async) return;
    add_cycles(s, EARLY_BYTES, sharers * bytes);
    follow_load(s, view->buffer, bytes, inside.mean);
    add_cycles(s, FEED_CYCLES,
               fmax(sharers * bytes / costs->load_rate,
                    costs->copy_issue * ceil(bytes / rows / LINE_BYTES)));
    double lines = fmax(rows, bytes / LINE_BYTES);
    if (s->strip) {
        Sum size = tx_quantity(m, view->buffer->extent[view->along[0]]).sum;
        double strip = (double)s->strip->extent[0]->integer;
        Sum covered =
            tx_scaled(m->f, strip, tx_combine(m->f, TERM_CEIL_DIV, size, tx_number(strip)));
        Sum spare = tx_combine(m->f, TERM_MIN, tx_plus(m->f, covered, -1, size),
                               tx_plus(m->f, tx_number(rows), -rows, inside.least));
        add(s, OUTSIDE_ROWS, lines,
            tx_combine(m->f, TERM_MUL, inside.mean, tx_combine(m->f, TERM_DIV, spare, size)));
        add(s, FIRST_PASS_ROWS, lines, tx_plus(m->f, tx_number(1), -1, inside.least));
        return;
    }
    add(s, OUTSIDE_ROWS, lines, tx_plus(m->f, tx_number(1), -1, inside.mean));
    add(s, EDGE_ROWS, lines, tx_plus(m->f, tx_number(1), -1, inside.least));
}

static bool is_written(const Expr *root, const Expr *view) {
    for (int i = 0; i < root->count; i++)
        if (root->args[i] == view && strchr("wu", tx_operand_kind(root->op, i))) return true;
    return false;
}

static bool has_constant_extents(const View *view) {
    for (int dim = 0; dim < view->rank; dim++)
        if (!tx_is_constant(view->extent[dim], NULL)) return false;
    return true;
}

static bool visit_operand(void *context, Expr *e) {
    Statement *s = context;
    s->reduces |= tx_is_reduction(e);
    if (e->op != OP_VIEW) return true;
    const View *view = e->view;
    bool is_store = is_written(s->root, e);
    if (view->buffer->space != SPACE_GLOBAL || !has_constant_extents(view)) return true;
    s->loads |= !is_store;
    if (view->rank > 0) {
        move_tile(s, view, view, is_store, 1);
        return true;
    }
    double bytes = s->scope.threads * tx_dtype_bytes(view->dtype);
    add_cycles(s, L2_BYTES, bytes);
    return true;
}

/* A ring's first dimension counts its stages. */
static void note_ring(Model *m, const View *slot) {
    const Buffer *ring = slot->buffer;
    double stages = tx_view_dim_along(slot, 0) < 0 ? ring->shape.extent[0] : 1;
    double bytes = (double)tx_tile_bytes(tx_tile_type(ring->dtype, ring->shape));
    m->stages = stages;
    m->ring_bytes[ring->id] = bytes / stages * fmax(stages - m->costs->held_stages, stages / 2);
}

const Stmt *tx_trimmed_twin(const Stmt *branch, const Stmt *copy) {
    if (!branch || branch->kind != STMT_IF || !tx_is_op(copy, OP_COPY_ASYNC)) return NULL;
    const View *whole = copy->value->args[COPY_DST]->view;
    TX_EACH_STMT (s, &branch->orelse) {
        const View *strip = tx_is_op(s, OP_COPY_ASYNC) ? s->value->args[COPY_DST]->view : NULL;
        if (strip && strip->buffer == whole->buffer && strip->buffer->space == SPACE_SHARED &&
            strip->rank == 2 && whole->rank == 2 &&
            strip->extent[0]->integer < whole->extent[0]->integer &&
            copy->value->args[COPY_SRC]->view->along[0] >= 0)
            return s;
    }
    return NULL;
}

static void tally_async_copy(Statement *s, const Stmt *stmt) {
    const Stmt *twin = tx_trimmed_twin(tx_parent(stmt), stmt);
    s->strip = twin ? twin->value->args[COPY_DST]->view : NULL;
    const View *dst = s->root->args[COPY_DST]->view, *src = s->root->args[COPY_SRC]->view;
    if (dst->buffer->space == SPACE_GLOBAL) {
        move_tile(s, dst, src, true, 1);
    } else if (src->buffer->space == SPACE_GLOBAL) {
        move_tile(s, src, dst, false,
                  s->root->args[ASYNC_MULTICAST] ? tx_cluster_size(s->m->kernel) : 1);
        note_ring(s->m, dst);
    } else {
        add_cycles(s, FEED_CYCLES, bytes_of(dst) / s->costs->store_rate);
    }
}

/* ---- Tensor cores ---- */

static double shared_bytes_of(const Expr *operand) {
    return tx_is_view_in(operand, SPACE_SHARED) ? bytes_of(operand->view) : 0;
}

/* On mma.sync each warp reads its own rows of A and its own columns of B. So many warps share out
 * this dimension of the accumulator. */
static double warps_along(const Expr *accumulator, int dim) {
    const View *view = accumulator->view;
    if (view->along[dim] < 0) return 1;
    const IterList *iters = &view->buffer->layout->dims[view->along[dim]];
    double threads = 1;
    for (int i = 0; i < iters->count; i++)
        if (iters->at[i].axis == AXIS_TX) threads *= (double)iters->at[i].extent;
    return fmax(threads / (dim == 0 ? 8 : 4), 1);
}

/* The longer of the arithmetic, and of reading the operands that are in shared memory. */
static void tally_gemm(Statement *s, const Stmt *stmt) {
    const Costs *costs = s->costs;
    const Kernel *kernel = s->m->kernel;
    Expr *const *args = s->root->args;
    double rows = args[GEMM_ACC]->type.shape.extent[0], b_reads = ceil(rows / WGMMA_ROWS);
    double arithmetic = tx_work_of(kernel, stmt).cycles[ENGINE_TENSOR], weight = 1;
    bool is_async = s->root->op == OP_GEMM_ASYNC;
    if (tx_is_view_in(args[GEMM_ACC], SPACE_TMEM)) {
        bool is_paired = is_async && tx_constant_or(args[GEMM_PAIR], 0);
        b_reads = ceil(rows / TX_TMEM_LANES);
        if (!is_paired) arithmetic *= b_reads * TX_TMEM_LANES / rows; /* idle lanes take time too */
    } else if (!kernel->target->has_wgmma || fmod(rows, WGMMA_ROWS) != 0 ||
               s->scope.threads < TX_WARPGROUP_THREADS) {
        weight = costs->warp_mma_weight;
    }
    double a_reads = 1;
    if (tx_fastest_mma_unit(kernel->target) == MMA_SYNC)
        a_reads = warps_along(args[GEMM_ACC], 1), b_reads = warps_along(args[GEMM_ACC], 0);
    double bytes =
        a_reads * shared_bytes_of(args[GEMM_A]) + b_reads * shared_bytes_of(args[GEMM_B]);
    double reading = bytes / kernel->target->speeds[ENGINE_SHARED].rate;
    double cycles = weight * fmax(costs->mma_weight * arithmetic, costs->operand_weight * reading);
    add_cycles(s, TENSOR_CYCLES, cycles);
    add_cycles(s, is_async ? ISSUED_CYCLES : OWN_CYCLES, cycles);
    if (!is_async) add_cycles(s, OWN_CYCLES, kernel->target->speeds[ENGINE_TENSOR].latency);
}

/* ---- Threads ---- */

static void tally_threads(Statement *s, const Stmt *stmt) {
    Model *m = s->m;
    const Costs *costs = s->costs;
    tx_visit_stmt(stmt, visit_operand, s);
    Work work = tx_work_of(m->kernel, stmt);
    double cycles = costs->alu_weight * work.cycles[ENGINE_ALU] +
                    costs->special_weight * work.cycles[ENGINE_SPECIAL] +
                    costs->shared_weight * work.cycles[ENGINE_SHARED];
    double warps = ceil((double)s->scope.threads / TX_WARP_THREADS);
    add_cycles(s, THREAD_CYCLES, cycles);
    add_cycles(s, OWN_CYCLES, cycles * (1 + costs->stall_warps / warps));
    if (s->reduces) add_cycles(s, OWN_CYCLES, costs->reduction);
    if (s->loads && !m->has_waited) add_cycles(s, ROUND_TRIPS, 1);
    m->has_waited = (m->has_waited || s->loads) && !s->reduces;
}

static bool find_cost(void *context, Expr *e) {
    if (tx_is_tile(e) || tx_is_view_in(e, SPACE_GLOBAL)) *(bool *)context = true;
    return true;
}

static bool is_far_fence(const Stmt *s) {
    return tx_is_op(s, OP_FENCE) && strcmp(s->value->args[0]->string, "gpu") == 0;
}

bool tx_has_cost(const Stmt *s) {
    if (s->kind != STMT_LET && s->kind != STMT_SET && s->kind != STMT_EVAL) return false;
    bool has_cost = tx_is_op(s, OP_SYNC) || tx_is_op(s, OP_CLUSTER_SYNC) || is_far_fence(s);
    tx_visit_stmt(s, find_cost, &has_cost);
    return has_cost;
}

Tally tx_tally_statement(Model *m, const Stmt *stmt) {
    Statement s = {m, m->costs, stmt, stmt->value, .scope = tx_scope_of(m->kernel, stmt)};
    if (tx_is_op(stmt, OP_GEMM) || tx_is_op(stmt, OP_GEMM_ASYNC))
        tally_gemm(&s, stmt);
    else if (tx_is_op(stmt, OP_COPY_ASYNC))
        tally_async_copy(&s, stmt);
    else if (tx_is_op(stmt, OP_SYNC))
        add_cycles(&s, OWN_CYCLES, s.costs->barrier);
    else if (tx_is_op(stmt, OP_CLUSTER_SYNC))
        add_cycles(&s, OWN_CYCLES, s.costs->cluster_barrier);
    else if (tx_is_op(stmt, OP_CLUSTER_EXCHANGE))
        add_cycles(&s, OWN_CYCLES,
                   s.costs->cluster_barrier +
                       bytes_of(stmt->value->args[0]->view) / s.costs->peer_rate);
    else if (is_far_fence(stmt) || (stmt->kind == STMT_LET && tx_is_op(stmt, OP_ATOMIC_ADD)))
        add_cycles(&s, OWN_CYCLES, s.costs->latency);
    else
        tally_threads(&s, stmt);
    return s.tally;
}
