/* registers.c: one thread's registers of a fragment view; see registers.h. */
#include "lower/tile/registers.h"

#include "ir/tiles.h"

static bool is_local(const Registers *tile) {
    return tile->view->buffer->space == SPACE_LOCAL;
}

Registers tx_registers(Builder *b, const View *view) {
    Registers tile = {.view = view};
    if (is_local(&tile))
        tile.layout = tx_layout_row_major(tx_view_shape(view));
    else if (!tx_view_fixed_layout(b, view, &tile.layout))
        tx_internal(b->job, b->loc, "a view of `%s` has no fixed layout", view->buffer->name);
    return tile;
}

Share tx_registers_share(Lowering *l, const Registers *tile) {
    if (is_local(tile)) return tx_share(&l->b, &tile->layout, tx_i32(&l->b, 0));
    Layout layout = tile->layout;
    layout.offset = (Place){0};
    Expr *thread = tx_op_k(&l->b, OP_SUB, l->thread, tile->layout.offset.on[AXIS_TX]);
    return tx_share(&l->b, &layout, thread);
}

bool tx_is_padding(Shape shape, const Register *r) {
    for (int d = 0; d < shape.rank; d++)
        if (r->coordinate[d] >= shape.extent[d]) return true;
    return false;
}

static int32_t own_coordinate(Shape shape, const int32_t *coordinate, int rank, int dim) {
    return shape.extent[dim] == 1 ? 0 : coordinate[rank - shape.rank + dim];
}

int tx_register_at(const Layout *layout, const int32_t *coordinate, int rank) {
    int64_t m = layout->offset.on[AXIS_M];
    for (int d = 0; d < layout->shape.rank; d++)
        m += tx_iters_apply(&layout->dims[d], own_coordinate(layout->shape, coordinate, rank, d),
                            AXIS_M);
    return (int)m;
}

bool tx_is_register_pair(int first, int second) {
    return first % 2 == 0 && second == first + 1;
}

static Expr *offset_bytes(Builder *b, const Registers *tile, const int32_t *coordinate, int rank) {
    if (!is_local(tile)) {
        int64_t m = tx_register_at(&tile->layout, coordinate, rank);
        return tx_i32(b, m * tx_dtype_bytes(tile->view->dtype));
    }
    Expr *at[TX_MAX_RANK];
    for (int d = 0; d < tile->view->rank; d++)
        at[d] = tx_i32(b, own_coordinate(tile->layout.shape, coordinate, rank, d));
    return tx_element_offset(b, tile->view, at);
}

Expr *tx_read_registers(Builder *b, const Registers *tile, const int32_t *coordinate, int rank,
                        int lanes) {
    return tx_read(b, tile->view->buffer, offset_bytes(b, tile, coordinate, rank),
                   tx_vector_type(tile->view->dtype, lanes));
}

void tx_write_registers(Builder *b, const Registers *tile, const Share *share, const Register *r,
                        Expr *value) {
    int rank = tile->view->rank;
    if (!tx_view_is_whole(tile->view)) {
        Expr *is_inside = tx_and(b, share->is_holder, tx_holds_element(b, &tile->layout, share, r));
        Expr *old = tx_read_registers(b, tile, r->coordinate, rank, value->type.lanes);
        value = TX_OP(b, OP_WHERE, is_inside, value, old);
    }
    tx_write(b, tile->view->buffer, offset_bytes(b, tile, r->coordinate, rank), value);
}
