/* rings.c: buffers of several equal slots. */
#include "ir/storage.h"
#include "layout/hardware.h"
#include "schedule/plan.h"
#include "support/numbers.h"

/* TMA's boxes are at most 256 elements wide, and dense. Long rows are cut into slabs that wide, so
 * that a box takes all the rows of one. */
static Layout unswizzled(Shape shape, int element_bytes) {
    enum { WIDEST_BOX = 256, BOX_ALIGNMENT = 128 };
    Layout layout = tx_layout_row_major(shape);
    int64_t rows = shape.extent[0], columns = shape.extent[shape.rank - 1];
    if (shape.rank != 2 || rows == 1 || columns <= WIDEST_BOX) return layout;
    int64_t width = tx_gcd64(columns, WIDEST_BOX);
    if (width * element_bytes % BOX_ALIGNMENT != 0 || rows * width <= WIDEST_BOX) return layout;
    layout = (Layout){.shape = shape};
    tx_iters_push(&layout.dims[0], rows, width, AXIS_M);
    tx_iters_push(&layout.dims[1], columns / width, rows * width, AXIS_M);
    tx_iters_push(&layout.dims[1], width, 1, AXIS_M);
    return layout;
}

Buffer *tx_new_slot(Builder *b, const char *name, Type type, int width_bytes) {
    Buffer *slot = tx_new_buffer(b->kernel, name, b->loc, SPACE_SHARED, type);
    int bytes = tx_dtype_bytes(type.dtype);
    int widest = tx_widest_swizzle((int64_t)type.shape.extent[type.shape.rank - 1] * bytes);
    if (widest < width_bytes) width_bytes = widest;
    Layout layout;
    /* A swizzle rounds the rows up to 8, which would make one long row eight times its size. */
    bool is_padded = type.shape.rank > 1 && type.shape.extent[type.shape.rank - 2] % 8 != 0;
    if (is_padded || tx_layout_swizzled(b->job, type.shape, bytes, width_bytes, &layout))
        layout = unswizzled(type.shape, bytes);
    tx_set_layout(b->kernel, slot, &layout);
    return slot;
}

Buffer *tx_declare_ring(Builder *b, const Buffer *slot, int count) {
    Layout layout = *slot->layout;
    if (count > 1) TX_ASSERT(b->job, tx_stacked_layout(slot, count, &layout));
    Builder there = *b;
    there.loc = slot->loc;
    Buffer *ring =
        tx_declare(&there, slot->name, slot->space, tx_tile_type(slot->dtype, layout.shape));
    tx_set_layout(b->kernel, ring, &layout);
    ring->layout_is_written = slot->layout_is_written;
    return ring;
}

Builder tx_build_at_top(Kernel *kernel) {
    Builder b = tx_build_at_end(kernel, &kernel->body, kernel->launch_loc);
    b.before = kernel->body.first;
    while (b.before && (b.before->kind == STMT_LET || b.before->kind == STMT_DECLARE))
        b.before = b.before->next;
    return b;
}

bool tx_same_slot(const Buffer *a, const Buffer *b) {
    return a->space == b->space && a->dtype == b->dtype && tx_shape_equal(a->shape, b->shape) &&
           tx_layout_equal(a->layout, b->layout);
}
