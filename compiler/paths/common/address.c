/* address.c: from a view and coordinates to bytes, edges, loads and stores.
 *
 * Constants are kept outermost throughout, so that the accesses of one thread share their address
 * arithmetic and differ only in an instruction's immediate. */
#include "ir/affine.h"
#include "ir/index.h"
#include "paths/lowering.h"
#include "support/numbers.h"
#include "support/text.h"

/* An index as a run-time part and a constant. */
typedef struct Index {
    Expr *moving;
    int64_t constant;
} Index;

static Expr *coordinate_along(Builder *b, const View *view, Expr *const *coordinates, int dim) {
    int along = tx_view_dim_along(view, dim);
    return along >= 0 && coordinates && coordinates[along] ? coordinates[along] : tx_i32(b, 0);
}

static Index index_along(Builder *b, const View *view, Expr *const *coordinates, int dim) {
    Expr *start = tx_index_i32(b, view->start[dim]);
    Expr *index = tx_add(b, start, coordinate_along(b, view, coordinates, dim));
    Affine form = tx_affine(index);
    int64_t constant = tx_wrap_integer(DT_I32, form.constant);
    /* Without its constant, a large index might wrap where the whole does not. */
    if (constant < 0 || constant > UINT16_MAX) return (Index){index, 0};
    form.constant = 0;
    return (Index){tx_affine_expr(b, &form), constant};
}

static Expr *tensor_offset(Builder *b, const View *view, Expr *const *coordinates) {
    Expr *moving = tx_int(b, DT_I64, 0);
    Expr *fixed = moving;
    for (int d = 0; d < view->buffer->shape.rank; d++) {
        Index index = index_along(b, view, coordinates, d);
        Expr *stride =
            tx_op_k(b, OP_MUL, tx_view_buffer_stride(b, view, d), tx_dtype_bytes(view->dtype));
        moving = tx_add(b, moving, tx_mul(b, tx_convert(b, DT_I64, index.moving), stride));
        Expr *step = tx_op_k(b, OP_MUL, stride, index.constant);
        if (step->op == OP_CONST)
            fixed = tx_add(b, fixed, step);
        else
            moving = tx_add(b, moving, step);
    }
    return tx_add(b, moving, fixed);
}

/* The bits that may be set in a sum of terms: all of them if it can be negative. */
static int64_t possible_bits(const Affine *form) {
    int64_t bits = 0;
    int64_t max = 0;
    bool carries = false;
    for (int i = 0; i < form->count; i++) {
        Facts facts = form->terms[i].atom->facts;
        int64_t factor = form->terms[i].factor;
        if (facts.min < 0 || factor < 0 || factor > INT32_MAX) return -1;
        int64_t step = factor * facts.divisor;
        int64_t own = (tx_next_pow2(factor * facts.max + 1) - 1) & -(step & -step);
        carries = carries || (bits & own);
        bits |= own;
        max += tx_min64(factor * facts.max, INT32_MAX);
    }
    return carries ? (tx_next_pow2(max + 1) - 1) & -(bits & -bits) : bits;
}

Expr *tx_swizzled_bytes(Builder *b, Swizzle swizzle, Expr *offset, int element_bytes) {
    Affine form = tx_affine(tx_op_k(b, OP_MUL, offset, element_bytes));
    if (swizzle.bits == 0) return tx_affine_expr(b, &form);
    swizzle.base += tx_log2(element_bytes);
    int64_t period = INT64_C(1) << (swizzle.base + swizzle.shift + swizzle.bits);
    int64_t field = ((INT64_C(1) << swizzle.bits) - 1) << swizzle.base;
    int64_t low = tx_floor_mod64(form.constant, period);
    Affine inner = {.dtype = DT_I32};
    Affine outer = {.dtype = DT_I32, .constant = form.constant - low};
    for (int i = 0; i < form.count; i++) {
        Term term = form.terms[i];
        bool is_whole = term.factor % period * (term.atom->facts.divisor % period) % period == 0;
        Affine *part = is_whole ? &outer : &inner;
        part->terms[part->count++] = term;
    }

    /* A swizzle is linear over XOR, so a constant that shares no bit with the rest can be
     * swizzled now. Those of its bits that the swizzled rest cannot have are then simply added. */
    int64_t bits = possible_bits(&inner);
    if (bits & low) {
        inner.constant = low;
        low = 0;
    }
    low = tx_swizzle(swizzle, low);
    bits |= (bits >> swizzle.shift) & field;
    outer.constant += low & ~bits;
    Expr *linear = tx_affine_expr(b, &inner);
    Expr *flips = tx_op_k(b, OP_AND, tx_op_k(b, OP_SHR, linear, swizzle.shift), field);
    Expr *swizzled = tx_op_k(b, OP_XOR, TX_OP(b, OP_XOR, linear, flips), low & bits);
    int64_t constant = outer.constant;
    outer.constant = 0;
    return tx_op_k(b, OP_ADD, tx_add(b, swizzled, tx_affine_expr(b, &outer)), constant);
}

Expr *tx_element_offset(Builder *b, const View *view, Expr *const *coordinates) {
    const Buffer *buffer = view->buffer;
    if (buffer->space == SPACE_GLOBAL) return tensor_offset(b, view, coordinates);
    int bytes = tx_dtype_bytes(view->dtype);
    if (buffer->space == SPACE_MBARRIER) return tx_op_k(b, OP_MUL, view->start[0], bytes);
    Layout layout;
    if (!tx_view_buffer_layout(view, &layout))
        tx_fail(b->job, b->loc, "the layout of `%s` does not keep the bytes of a %s together",
                buffer->name, tx_dtype_name(view->dtype));
    Expr *offset = tx_i32(b, layout.offset.on[AXIS_M]);
    for (int d = 0; d < buffer->shape.rank; d++) {
        Expr *index = tx_add(b, view->start[d], coordinate_along(b, view, coordinates, d));
        offset = tx_add(b, offset, tx_iters_expr(b, &layout.dims[d], index, AXIS_M));
    }
    return tx_swizzled_bytes(b, layout.swizzle, offset, bytes);
}

Expr *tx_shared_address(Builder *b, const View *view, Expr *offset_bytes) {
    Expr *base = tx_buffer_expr(b, view->buffer);
    Expr *address = offset_bytes ? tx_add(b, base, tx_convert(b, DT_U32, offset_bytes)) : base;
    if (!view->peer) return address;
    return tx_intrinsic(b, "mapa.shared.cluster", tx_scalar_type(DT_U32),
                        TX_ARGS(address, view->peer));
}

Expr *tx_barrier_address(Builder *b, const View *barrier) {
    return tx_shared_address(b, barrier, tx_element_offset(b, barrier, NULL));
}

/* Another CTA's memory is reached by inline PTX, in whole words or as one narrow integer. */
static Type peer_type(Type type) {
    int bytes = tx_dtype_bytes(type.dtype) * type.lanes;
    return bytes < 4 ? tx_scalar_type(DT_U16) : tx_vector_type(DT_U32, bytes / 4);
}

static const char *peer_access(Job *job, Type type, int first_operand, const char **registers) {
    int bytes = tx_dtype_bytes(type.dtype) * type.lanes;
    Text list = {.job = job};
    for (int i = 0; i < peer_type(type).lanes; i++)
        tx_append(&list, "%s$%d", i ? ", " : "", first_operand + i);
    *registers = tx_format(job, bytes > 4 ? "{%s}" : "%s", tx_text(&list));
    return bytes > 4 ? tx_format(job, "v%d.b32", bytes / 4) : tx_format(job, "b%d", 8 * bytes);
}

Expr *tx_load(Builder *b, const View *view, Expr *offset_bytes, Type type) {
    if (!view->peer)
        return tx_let(b, view->buffer->name, tx_read(b, view->buffer, offset_bytes, type));
    const char *registers;
    const char *width = peer_access(b->job, type, 0, &registers);
    Type raw = peer_type(type);
    const char *text =
        tx_format(b->job, "ld.shared::cluster.%s %s, [$%d];", width, registers, raw.lanes);
    Expr *address = tx_shared_address(b, view, offset_bytes);
    Expr *bits = tx_asm(b, text, raw, TX_ARGS(address));
    if (tx_dtype_bytes(type.dtype) * type.lanes == 1) bits = tx_convert(b, DT_U8, bits);
    return type.dtype == DT_BOOL ? tx_convert(b, DT_BOOL, tx_bitcast(b, DT_U8, bits))
                                 : tx_bitcast(b, type.dtype, bits);
}

void tx_store(Builder *b, const View *view, Expr *offset_bytes, Expr *value) {
    if (!view->peer) {
        tx_write(b, view->buffer, offset_bytes, value);
        return;
    }
    const char *registers;
    const char *width = peer_access(b->job, value->type, 1, &registers);
    Type raw = peer_type(value->type);
    if (value->type.dtype == DT_BOOL) value = tx_convert(b, DT_U8, value);
    if (tx_dtype_bytes(value->type.dtype) * value->type.lanes == 1)
        value = tx_convert(b, DT_U16, tx_bitcast(b, DT_U8, value));
    value = tx_let(b, "bits", tx_bitcast(b, raw.dtype, value));
    Expr **operands = NEW_ARRAY(b->job, Expr *, raw.lanes + 1);
    operands[0] = tx_shared_address(b, view, offset_bytes);
    for (int i = 0; i < raw.lanes; i++) operands[i + 1] = tx_extract(b, value, i, 1);
    const char *text = tx_format(b->job, "st.shared::cluster.%s [$0], %s;", width, registers);
    tx_void_asm(b, text, raw.lanes + 1, operands);
}
