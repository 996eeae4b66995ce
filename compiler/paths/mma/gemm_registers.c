/* gemm_registers.c: accumulators and A operands in registers, for wgmma and mma.sync.
 *
 * The instructions fix only which thread of a unit holds an element. Registers are looked up in the
 * layout, so they may be numbered in any way, and the units may share out the blocks in any way. */
#include "ir/affine.h"
#include "layout/hardware.h"
#include "paths/common/words.h"
#include "paths/mma/gemm.h"

static bool same_threads(const Layout *x, const Layout *y) {
    for (int d = 0; d < 2; d++)
        for (int i = 0; i < x->shape.extent[d]; i++)
            if (tx_iters_apply(&x->dims[d], i, AXIS_TX) != tx_iters_apply(&y->dims[d], i, AXIS_TX))
                return false;
    return true;
}

static const char *register_tile(Gemm *g, int operand, RegisterTile *tile) {
    const char *name = tx_gemm_operand_name(g, operand);
    if (!tx_gemm_has(g, operand, SPACE_FRAGMENT))
        return tx_format(g->job, "%s must be a fragment", name);
    tile->view = g->view[operand];
    const char *broken = tx_gemm_place(g, operand, &tile->at);
    if (!broken && !tx_is_constant(tile->at.origin[AXIS_M], NULL))
        return tx_format(g->job, "%s is in registers, so its slice must be known at compile time",
                         name);
    return broken;
}

/* Lists the first unit's blocks along a dimension; false if some block is spread over units. */
static bool list_blocks(Job *job, RegisterAccumulator *acc, int dim, int block) {
    const IterList *iters = &acc->by_unit.dims[dim];
    for (int i = 0; i < acc->by_unit.shape.extent[dim]; i++) {
        int64_t unit = tx_iters_apply(iters, i, acc->unit_axis);
        if (unit != tx_iters_apply(iters, i - i % block, acc->unit_axis)) return false;
        if (unit != 0 || i % block != 0) continue;
        if (dim == 0)
            VEC_PUSH(job, &acc->rows, i);
        else
            VEC_PUSH(job, &acc->columns, i);
    }
    return true;
}

static bool replicates_only_units(const RegisterAccumulator *acc) {
    const Layout *by_unit = &acc->by_unit;
    for (int i = 0; i < by_unit->replica.count; i++)
        if (by_unit->replica.at[i].axis != acc->unit_axis) return false;
    return true;
}

const char *tx_register_accumulator(Gemm *g, int unit_threads, RegisterAccumulator *acc) {
    bool is_warp = unit_threads == TX_WARP_THREADS;
    *acc = (RegisterAccumulator){.unit_threads = unit_threads,
                                 .unit_axis = is_warp ? AXIS_WARPID : AXIS_WGID};
    const char *broken = register_tile(g, GEMM_ACC, &acc->tile);
    if (broken) return broken;

    Layout one_unit;
    broken = (is_warp ? tx_layout_mma_sync_accumulator : tx_layout_wgmma_accumulator)(
        g->job, acc->tile.at.layout.shape, unit_threads, &one_unit);
    if (broken) return broken;
    acc->by_unit = acc->tile.at.layout;
    if (tx_layout_split_threads(&acc->by_unit, unit_threads, acc->unit_axis) &&
        same_threads(&acc->by_unit, &one_unit) && replicates_only_units(acc) &&
        tx_is_multiple(acc->tile.at.origin[AXIS_TX], unit_threads) &&
        list_blocks(g->job, acc, 0, unit_threads / 2) && list_blocks(g->job, acc, 1, 8))
        return NULL;
    return tx_format(g->job, "%s must lie in each %s as in %s; leave its layout out",
                     tx_gemm_operand_name(g, GEMM_ACC), is_warp ? "warp" : "warpgroup",
                     is_warp ? tx_layout_text(g->job, &one_unit) : "wgmma_fragment()");
}

static bool same_replicas(const Layout *x, const Layout *y) {
    return tx_layout_equal(&(Layout){.replica = x->replica}, &(Layout){.replica = y->replica});
}

const char *tx_register_operand(Gemm *g, const RegisterAccumulator *acc, RegisterTile *a) {
    const char *broken = register_tile(g, GEMM_A, a);
    if (broken) return broken;
    Layout wanted = tx_layout_mma_operand(&acc->tile.at.layout, g->k, g->element_bytes);
    int64_t apart;
    if (same_threads(&a->at.layout, &wanted) && same_replicas(&a->at.layout, &wanted) &&
        tx_constant_difference(a->at.origin[AXIS_TX], acc->tile.at.origin[AXIS_TX], &apart) &&
        apart == 0)
        return NULL;
    return tx_format(g->job, "%s must be in the threads that multiply it, as in %s",
                     tx_gemm_operand_name(g, GEMM_A), tx_layout_text(g->job, &wanted));
}

Share tx_unit_share(Lowering *l, const RegisterAccumulator *acc) {
    Builder *b = &l->b;
    Expr *unit = tx_index_div(b, l->warp, acc->unit_threads / TX_WARP_THREADS);
    Expr *first_thread = tx_op_k(b, OP_MUL, unit, acc->unit_threads);
    return tx_share(b, &acc->tile.at.layout, tx_sub(b, first_thread, acc->tile.at.origin[AXIS_TX]));
}

/* The register's number within the view, or -1 past its edge. */
static int register_index(const RegisterTile *tile, int row, int column) {
    const Layout *layout = &tile->at.layout;
    if (row >= layout->shape.extent[0] || column >= layout->shape.extent[1]) return -1;
    return (int)(tx_iters_apply(&layout->dims[0], row, AXIS_M) +
                 tx_iters_apply(&layout->dims[1], column, AXIS_M));
}

static Expr *read_register(Builder *b, const RegisterTile *tile, int row, int column) {
    int index = register_index(tile, row, column);
    if (index < 0) return tx_int(b, tile->view->dtype, 0);
    return tx_read(b, tile->view->buffer, tx_register_offset(b, tile->view, &tile->at, index),
                   tx_scalar_type(tile->view->dtype));
}

/* Where an instruction's register `r` is, from the corner of its first block. */
static int block_row(int r) {
    return r / 2 % 2 * 8;
}

static int block_column(int r) {
    return r / 4 * 8 + r % 2;
}

Expr *tx_read_blocks(Builder *b, const RegisterTile *acc, int row, int column, int count) {
    Expr **values = NEW_ARRAY(b->job, Expr *, 4 * count);
    for (int r = 0; r < 4 * count; r++)
        values[r] = read_register(b, acc, row + block_row(r), column + block_column(r));
    return tx_pack(b, 4 * count, values);
}

void tx_write_blocks(Builder *b, const RegisterTile *acc, int row, int column, Expr *values) {
    for (int r = 0; r < values->type.lanes; r++) {
        int index = register_index(acc, row + block_row(r), column + block_column(r));
        if (index >= 0)
            tx_write(b, acc->view->buffer, tx_register_offset(b, acc->view, &acc->at, index),
                     tx_extract(b, values, r, 1));
    }
}

Expr *tx_keep_neighbours(Builder *b, const RegisterTile *acc, const Share *own, int row, int column,
                         Expr *values) {
    Expr *kept[4];
    for (int r = 0; r < TX_COUNT(kept); r++) {
        Register at = {.coordinate = {row + block_row(r), column + block_column(r)}};
        Expr *is_inside = tx_and(b, own->is_holder, tx_holds_element(b, &acc->at.layout, own, &at));
        Expr *old = read_register(b, acc, at.coordinate[0], at.coordinate[1]);
        kept[r] = tx_let(b, "sum", TX_OP(b, OP_WHERE, is_inside, tx_extract(b, values, r, 1), old));
    }
    return tx_pack(b, TX_COUNT(kept), kept);
}

Expr *tx_read_word(Builder *b, const RegisterTile *tile, int row, int column) {
    int count = 4 / tx_dtype_bytes(tile->view->dtype), indices[4];
    for (int i = 0; i < count; i++) indices[i] = register_index(tile, row, column + i);
    return tx_gather_word(b, tile->view, &tile->at, indices);
}

void tx_read_a(Builder *b, const RegisterTile *a, int row, int k, Expr **words) {
    int half_step = TX_MMA_STEP_BYTES / 2 / tx_dtype_bytes(a->view->dtype);
    for (int r = 0; r < 4; r++)
        words[r] = tx_let(b, "a", tx_read_word(b, a, row + r % 2 * 8, k + r / 2 * half_step));
}
