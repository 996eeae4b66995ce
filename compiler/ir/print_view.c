/* print_view.c: views as source text: subscripts, tiles, edges, gathers and transposes. */
#include "ir/affine.h"
#include "ir/gather.h"
#include "ir/index.h"
#include "ir/printer.h"
#include "ir/view.h"

/* One dimension of a buffer, as a subscript selects from it. */
typedef struct Cut {
    Expr *start;
    Expr *extent; /* NULL for an index */
    bool is_whole;
} Cut;

/* Which tile of its extent the cut is, or NULL if that does not read well. */
static Expr *tile_index(Printer *p, Cut cut) {
    int64_t extent;
    if (!tx_is_constant(cut.extent, &extent)) return NULL;
    if (cut.start->op == OP_CONST)
        return cut.start->integer % extent
                   ? NULL
                   : tx_int(&p->b, cut.start->type.dtype, cut.start->integer / extent);
    bool is_scaled = cut.start->op == OP_MUL && tx_is_value(cut.start->args[1], extent);
    return is_scaled ? tx_index_of(&p->b, cut.start->args[0]) : NULL;
}

static void print_index(Printer *p, Expr *e) {
    bool is_negative = e->type.dtype == DT_I32 && tx_constant_or(e, 0) < 0;
    (is_negative ? tx_print_typed : tx_print_value)(p, e); /* a bare one is refused */
}

/* Unrolling may leave an index that is outside [0, size) in a branch that is never taken. Source
 * may not show that, so such an index passes through a float, which has no range. */
static Expr *excused(Builder *b, Expr *index, int64_t size) {
    if (index->facts.max >= 0 && index->facts.min < size) return index;
    Expr *real = tx_convert(b, DT_F64, index);
    return tx_convert(b, DT_I32, TX_OP(b, OP_MAXIMUM, real, real));
}

static void print_cuts(Printer *p, const Cut *cuts, int count) {
    while (count > 0 && cuts[count - 1].is_whole) count--;
    for (int d = 0; d < count; d++) {
        Cut cut = cuts[d];
        PUT(p, d ? ", " : "[");
        if (!cut.is_whole) print_index(p, cut.start);
        if (!cut.extent) continue;
        PUT(p, cut.is_whole || cut.start->op == OP_CONST ? ":" : " : ");
        if (cut.is_whole) continue;
        /* A length is found again from the two bounds, even where their sum seems to wrap. */
        bool is_fixed = cut.extent->op == OP_CONST && cut.start->op != OP_CONST;
        tx_print_value(p, is_fixed ? tx_op_k(&p->b, OP_ADD, cut.start, cut.extent->integer)
                                   : tx_index_op(&p->b, OP_ADD, cut.start, cut.extent));
    }
    if (count > 0) PUT(p, "]");
}

/* X[b].tile(128, 64)[i, k], where every slice is a tile and one of them moves. */
static bool print_as_tile(Printer *p, const Cut *cuts, int count) {
    Cut indices[TX_MAX_RANK];
    bool moves = false;
    for (int d = 0; d < count; d++) {
        indices[d] = cuts[d];
        if (!cuts[d].extent) continue;
        if (!tile_index(p, cuts[d])) return false;
        indices[d].is_whole = true;
        moves = moves || cuts[d].start->op != OP_CONST;
    }
    if (!moves) return false;
    print_cuts(p, indices, count);
    for (int part = 0; part < 2; part++) {
        const char *separator = part == 0 ? ".tile(" : "[";
        for (int d = 0; d < count; d++) {
            if (!cuts[d].extent) continue;
            PUT(p, "%s", separator);
            print_index(p, part == 0 ? cuts[d].extent : tile_index(p, cuts[d]));
            separator = ", ";
        }
        PUT(p, part == 0 ? ")" : "]");
    }
    return true;
}

/* The view with only the edges that source must spell: a buffer's own go without saying. A slice
 * may not be empty, so one that is becomes a slice beyond the buffer. In a tensor that starts at a
 * multiple of every vector, so that the view stays as aligned as it was. */
static View with_spelled_edges(Builder *b, const View *view) {
    enum { ALIGNMENT = 128 };
    View spelled = *view;
    bool is_tensor_element = view->rank == 0 && view->buffer->space == SPACE_GLOBAL;
    for (int d = 0; d < view->buffer->shape.rank; d++) {
        Expr **low = &spelled.low[d], **high = &spelled.high[d];
        Expr *size = tx_view_buffer_extent(b, view, d);
        if (is_tensor_element || tx_is_value(*low, 0)) *low = NULL;
        if (is_tensor_element || tx_expr_equal(*high, size)) *high = NULL;
        if (!*low && !*high) continue;
        Expr *end = *high ? *high : size;
        if (end->facts.max > 0 && tx_difference(end, *low ? *low : tx_i32(b, 0)).max > 0) continue;
        *low = view->buffer->space == SPACE_GLOBAL
                   ? tx_index_op(b, OP_MUL, size, tx_i32(b, ALIGNMENT))
                   : size;
        *high = tx_index_op(b, OP_ADD, *low, tx_i32(b, 1));
    }
    return spelled;
}

/* Prints the slice that makes the view's edges, if it has any, and gives the cuts within that. */
static void print_edges(Printer *p, const View *view, Cut *cuts) {
    Builder *b = &p->b;
    int rank = view->buffer->shape.rank;
    int edged = 0;
    for (int d = 0; d < rank; d++)
        if (view->low[d] || view->high[d]) edged = d + 1;
    for (int d = 0; d < rank; d++) {
        int dim = tx_view_dim_along(view, d);
        Expr *low = view->low[d];
        Expr *high = view->high[d];
        cuts[d] = (Cut){view->start[d], dim < 0 ? NULL : view->extent[dim], false};
        cuts[d].is_whole = !low && !high && tx_is_value(view->start[d], 0) &&
                           tx_expr_equal(cuts[d].extent, tx_view_buffer_extent(b, view, d));
        if (d >= edged) continue;
        PUT(p, d ? ", " : "[");
        if (low) tx_print_value(p, low);
        PUT(p, ":");
        if (high) tx_print_value(p, high);
        if (low) cuts[d].start = tx_index_op(b, OP_SUB, view->start[d], low);
    }
    if (edged > 0) PUT(p, "]");
}

static void print_transpose(Printer *p, const int *from, int rank) {
    int kept = 0;
    while (kept < rank && from[kept] == kept) kept++;
    if (kept == rank - 2) PUT(p, ".T");
    if (kept >= rank - 2) return;
    for (int d = 0; d < rank; d++) PUT(p, "%s%d", d ? ", " : ".transpose(", from[d]);
    PUT(p, ")");
}

static void print_order(Printer *p, const View *view) {
    int from[TX_MAX_RANK], rank = 0;
    for (int d = 0; d < view->rank; d++) {
        if (view->along[d] < 0) continue;
        from[rank] = 0;
        for (int i = 0; i < view->rank; i++)
            from[rank] += view->along[i] >= 0 && view->along[i] < view->along[d];
        rank++;
    }
    print_transpose(p, from, rank);
    if (rank == view->rank) return;
    for (int d = 0; d < view->rank; d++)
        PUT(p, "%s%s", d ? ", " : "[", view->along[d] < 0 ? "None" : ":");
    PUT(p, "]");
}

/* A row that is not whole elements of a wider type is cut to those that it has. */
static void print_recast(Printer *p, const View *view) {
    const Buffer *buffer = view->buffer;
    int row = buffer->shape.extent[buffer->shape.rank - 1];
    int ratio = tx_dtype_bits(view->dtype) / tx_dtype_bits(buffer->dtype);
    if (ratio > 1 && row != TX_DYNAMIC && row % ratio != 0)
        PUT(p, "[..., :%d]", row < ratio ? ratio : row - row % ratio);
    PUT(p, ".view(%s)", tx_dtype_name(view->dtype));
}

static void excuse_element(Builder *b, const View *view, Cut *cuts) {
    bool is_checked = view->buffer->space != SPACE_GLOBAL;
    for (int d = 0; d < view->buffer->shape.rank; d++) is_checked &= !cuts[d].extent;
    for (int d = 0; is_checked && d < view->buffer->shape.rank; d++) {
        Expr *high = view->high[d] ? view->high[d] : tx_view_buffer_extent(b, view, d);
        int64_t first = view->low[d] ? view->low[d]->facts.min : 0;
        cuts[d].start = excused(b, cuts[d].start, high->facts.max - first);
    }
}

/* As a box whose first dimensions are the gathered ones, then the indices, and then the order. */
static void print_gather(Printer *p, const View *view) {
    Builder *b = &p->b;
    View box = *view;
    box.rank = 0;
    for (int d = 0; d < view->buffer->shape.rank; d++) {
        if (!view->index[d]) continue;
        box.start[d] = view->low[d];
        box.along[box.rank] = d;
        box.extent[box.rank++] = tx_index_op(b, OP_SUB, view->high[d], view->low[d]);
        box.index[d] = box.low[d] = box.high[d] = NULL;
    }
    int gathered = box.rank, picked[TX_MAX_RANK], count = 0, from[TX_MAX_RANK];
    for (int d = 0; d < view->rank; d++)
        if (view->along[d] < 0) picked[from[d] = count++] = d;
    for (int d = 0; d < view->rank; d++) {
        if (view->along[d] < 0) continue;
        from[d] = count + box.rank - gathered;
        box.along[box.rank] = view->along[d];
        box.extent[box.rank++] = view->extent[d];
    }
    tx_print_view(p, &box, false);
    for (int i = 0; i < gathered; i++) {
        int d = box.along[i];
        Expr *index = tx_permute_index(b, view->index[d], view->rank, count, picked);
        Expr *shift = tx_index_op(b, OP_SUB, view->start[d], view->low[d]);
        if (!tx_is_value(shift, 0))
            index = tx_add(b, tx_convert(b, DT_I64, index), tx_convert(b, DT_I64, shift));
        PUT(p, i ? ", " : "[");
        tx_print_value(p, index);
    }
    PUT(p, "]");
    print_transpose(p, from, view->rank);
}

static void print_box(Printer *p, const View *view) {
    const Buffer *buffer = view->buffer;
    PUT(p, "%s", tx_buffer_name(p, buffer));
    if (view->peer) {
        PUT(p, ".peer(");
        tx_print_value(p, excused(&p->b, view->peer, tx_cluster_size(p->b.kernel)));
        PUT(p, ")");
    }
    if (view->dtype != tx_declared_dtype(buffer)) print_recast(p, view);
    Cut cuts[TX_MAX_RANK];
    View spelled = with_spelled_edges(&p->b, view);
    print_edges(p, &spelled, cuts);
    excuse_element(&p->b, &spelled, cuts);
    if (!print_as_tile(p, cuts, buffer->shape.rank)) print_cuts(p, cuts, buffer->shape.rank);
    print_order(p, view);
}

void tx_print_view(Printer *p, const View *view, bool with_subscript) {
    (tx_is_gathered(view) ? print_gather : print_box)(p, view);
    if (with_subscript && p->text.data[p->text.size - 1] != ']') PUT(p, "[:]");
}
