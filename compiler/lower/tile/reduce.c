/* reduce.c: reductions, in up to three steps that the operand's layout decides.
 *
 *   1. Each thread combines its own registers.
 *   2. Lanes whose numbers differ in one bit exchange by shuffles.
 *   3. What remains, warps above all, meets in shared memory.
 *
 * For the row sums of a wgmma accumulator that is 2 shuffles a row and no third step. Every thread
 * combines the same values in the same order, so the replicas of a result agree to the bit. */
#include "ir/tiles.h"
#include "layout/fragment.h"
#include "lower/tile/registers.h"
#include "lower/tile/tile.h"
#include "support/numbers.h"

#include <math.h>

enum {
    CHAINS = 4, /* independent runs of additions, to hide their latency */
    LANE_BITS = TX_WARP_THREADS - 1,
};

typedef struct Reduction {
    Lowering *l;
    Builder *b;
    Op combine;
    DType dtype; /* that it works in */
    int axis;    /* -1 for all */
    Registers source;
    Share share;
    int lane_mask;   /* the bits of the lane's number that step 2 covers */
    IterList others; /* the threads that step 3 covers */

    Layout result;
    int count;
    Expr **values; /* by register of the result */
} Reduction;

Op tx_combining_op(Op reduction) {
    if (reduction == OP_REDUCE_SUM) return OP_ADD;
    if (reduction == OP_REDUCE_ANY) return OP_OR;
    return reduction == OP_REDUCE_MAX ? OP_MAXIMUM : OP_MINIMUM;
}

DType tx_working_type(const Expr *reduction) {
    DType dtype = reduction->type.dtype;
    if (reduction->op == OP_REDUCE_ANY) return DT_BOOL;
    if (tx_dtype_bytes(dtype) >= 4) return dtype;
    return tx_is_float(dtype) ? DT_F32 : DT_I32;
}

/* `maximum` and `minimum` ignore a NaN. */
Expr *tx_reduction_identity(Builder *b, Op combine, DType dtype) {
    if (tx_is_float(dtype)) return tx_float(b, dtype, combine == OP_ADD ? -0.0 : NAN);
    if (combine == OP_ADD || combine == OP_OR) return tx_int(b, dtype, 0);
    int64_t lowest = !tx_is_signed(dtype) ? 0 : dtype == DT_I64 ? INT64_MIN : INT32_MIN;
    return tx_int(b, dtype, combine == OP_MAXIMUM ? lowest : ~lowest);
}

/* What stands in for padding. */
static Expr *identity(const Reduction *r) {
    return tx_reduction_identity(r->b, r->combine, r->dtype);
}

static Expr *combine(const Reduction *r, Expr *x, Expr *y) {
    return tx_let(r->b, "partial", TX_OP(r->b, r->combine, x, y));
}

static bool is_reduced(const Reduction *r, int dim) {
    return r->axis < 0 || r->axis == dim;
}

/* Step 1 */

static Expr *combine_chains(const Reduction *r, Expr **terms, int count) {
    for (int i = CHAINS; i < count; i++)
        terms[i % CHAINS] = combine(r, terms[i % CHAINS], terms[i]);
    for (int width = count < CHAINS ? count : CHAINS; width > 1; width = (width + 1) / 2)
        for (int i = 0; i < width / 2; i++)
            terms[i] = combine(r, terms[i], terms[i + (width + 1) / 2]);
    return terms[0];
}

static Expr *combine_terms(const Reduction *r, ExprList terms) {
    if (terms.count == 0) return identity(r);
    bool adds_pairs = r->combine == OP_ADD && r->dtype == DT_F32 &&
                      r->l->kernel->target->has_packed_f32 && terms.count >= 2 * CHAINS;
    if (!adds_pairs) return combine_chains(r, terms.at, terms.count);

    Expr *odd = terms.count % 2 ? terms.at[terms.count - 1] : NULL;
    for (int i = 0; i < terms.count / 2; i++) terms.at[i] = tx_pack(r->b, 2, &terms.at[2 * i]);
    Expr *pair = combine_chains(r, terms.at, terms.count / 2);
    Expr *sum = combine(r, tx_extract(r->b, pair, 0, 1), tx_extract(r->b, pair, 1, 1));
    return odd ? combine(r, sum, odd) : sum;
}

/* The register of the result that a register of the operand goes into. */
static int result_register(const Reduction *r, const Register *reg) {
    int32_t coordinate[TX_MAX_RANK];
    int rank = 0;
    for (int d = 0; d < r->source.layout.shape.rank; d++)
        if (!is_reduced(r, d)) coordinate[rank++] = reg->coordinate[d];
    return tx_register_at(&r->result, coordinate, rank);
}

static void combine_registers(Reduction *r) {
    Builder *b = r->b;
    const Layout *layout = &r->source.layout;
    ExprList *terms = NEW_ARRAY(b->job, ExprList, r->count);
    for (int i = 0; i < r->share.registers.count; i++) {
        const Register *reg = &r->share.registers.at[i];
        if (tx_is_padding(layout->shape, reg)) continue;
        Expr *term = tx_read_registers(b, &r->source, reg->coordinate, layout->shape.rank, 1);
        Expr *is_element = tx_holds_element(b, layout, &r->share, reg);
        term = TX_OP(b, OP_WHERE, is_element, tx_convert(b, r->dtype, term), identity(r));
        ExprList *list = &terms[result_register(r, reg)];
        VEC_PUSH(b->job, list, term);
    }
    r->values = NEW_ARRAY(b->job, Expr *, r->count);
    for (int i = 0; i < r->count; i++)
        r->values[i] = tx_let(b, "partial", combine_terms(r, terms[i]));
}

/* Step 2 */

static bool keeps_bit(const IterList *iters, const Iter *own, int64_t bit) {
    for (int i = 0; i < iters->count; i++) {
        const Iter *iter = &iters->at[i];
        if (iter->axis == AXIS_TX && iter->stride > own->stride && iter->stride % (2 * bit) != 0)
            return false;
    }
    return true;
}

/* Whether flipping this bit of a thread's number changes its part of `iter` and nothing else. */
static bool owns_lane_bit(const Layout *layout, const Iter *iter, int64_t bit) {
    if (bit >= TX_WARP_THREADS || !tx_is_pow2(bit)) return false;
    if (iter->extent * iter->stride % (2 * bit) != 0) return false;
    if (layout->offset.on[AXIS_TX] % (2 * bit) != 0) return false;
    for (int d = 0; d < layout->shape.rank; d++)
        if (!keeps_bit(&layout->dims[d], iter, bit)) return false;
    return keeps_bit(&layout->replica, iter, bit);
}

static void divide_threads(Reduction *r) {
    const Layout *layout = &r->source.layout;
    for (int d = 0; d < layout->shape.rank; d++)
        for (int i = 0; is_reduced(r, d) && i < layout->dims[d].count; i++) {
            const Iter *iter = &layout->dims[d].at[i];
            if (iter->axis != AXIS_TX) continue;
            Iter rest = *iter;
            for (; owns_lane_bit(layout, iter, rest.stride); rest.stride *= 2, rest.extent /= 2)
                r->lane_mask |= (int)rest.stride;
            if (rest.extent > 1) r->others.at[r->others.count++] = rest;
        }
}

static Expr *shuffle_xor(Builder *b, Expr *value, int bit) {
    if (tx_dtype_bytes(value->type.dtype) == 8) {
        Expr *bits = tx_bitcast(b, DT_U64, value);
        Expr *low = shuffle_xor(b, tx_convert(b, DT_U32, bits), bit);
        Expr *high = shuffle_xor(b, tx_convert(b, DT_U32, tx_op_k(b, OP_SHR, bits, 32)), bit);
        high = tx_op_k(b, OP_SHL, tx_convert(b, DT_U64, high), 32);
        return tx_bitcast(b, value->type.dtype, TX_OP(b, OP_OR, high, tx_convert(b, DT_U64, low)));
    }
    const char *name = value->type.dtype == DT_F32 ? "shfl.sync.bfly.f32" : "shfl.sync.bfly.i32";
    return tx_intrinsic(b, name, value->type,
                        TX_ARGS(tx_i32(b, -1), value, tx_i32(b, bit), tx_i32(b, LANE_BITS)));
}

static Expr *vote_any(const Reduction *r, Expr *value) {
    Builder *b = r->b;
    if (r->lane_mask == LANE_BITS)
        return tx_intrinsic(b, "vote.any.sync", value->type, TX_ARGS(tx_i32(b, -1), value));
    uint32_t group = 0; /* the lanes that vote with lane 0 */
    for (int lane = 0; lane < TX_WARP_THREADS; lane++)
        if ((lane & ~r->lane_mask) == 0) group |= UINT32_C(1) << lane;
    Expr *votes =
        tx_intrinsic(b, "vote.ballot.sync", tx_scalar_type(DT_U32), TX_ARGS(tx_i32(b, -1), value));
    Expr *first = tx_op_k(b, OP_AND, r->l->thread, LANE_BITS & ~r->lane_mask);
    votes = TX_OP(b, OP_SHR, votes, tx_convert(b, DT_U32, first));
    return tx_let(b, "any", tx_op_k(b, OP_NE, tx_op_k(b, OP_AND, votes, group), 0));
}

static void combine_lanes(Reduction *r) {
    if (r->combine == OP_OR) {
        for (int i = 0; r->lane_mask && i < r->count; i++) r->values[i] = vote_any(r, r->values[i]);
        return;
    }
    for (int bit = 1; bit < TX_WARP_THREADS; bit *= 2)
        for (int i = 0; (r->lane_mask & bit) && i < r->count; i++)
            r->values[i] = combine(r, r->values[i], shuffle_xor(r->b, r->values[i], bit));
}

/* Step 3 */

/* The partial results as a tile: the result's dimensions, padding included, and a last one over the
 * threads that are still to be combined. */
static Layout partials_layout(const Reduction *r) {
    Layout layout = r->result;
    layout.offset = (Place){0};
    tx_layout_insert_dim(&layout, layout.shape.rank);
    layout.dims[layout.shape.rank - 1] = r->others;
    for (int d = 0; d < layout.shape.rank; d++)
        layout.shape.extent[d] = (int32_t)tx_iters_size(&layout.dims[d]);
    layout.replica = r->source.layout.replica;
    for (int bit = 1; bit < TX_WARP_THREADS; bit *= 2)
        if (r->lane_mask & bit) tx_iters_push(&layout.replica, 2, bit, AXIS_TX);
    tx_layout_canonicalize(&layout);
    return layout;
}

/* Where a register's row of partial results starts, in a row-major array of `shape`. */
static Expr *row_start(Builder *b, Shape shape, const Share *share, const Register *reg) {
    Expr *thread_part = tx_i32(b, 0);
    int64_t register_part = 0, stride = shape.extent[shape.rank - 1];
    for (int d = shape.rank - 2; d >= 0; stride *= shape.extent[d--]) {
        thread_part = tx_add(b, thread_part, tx_op_k(b, OP_MUL, share->coordinate[d], stride));
        register_part += reg->coordinate[d] * stride;
    }
    thread_part = TX_OP(b, OP_WHERE, share->is_holder, thread_part, tx_i32(b, 0));
    return tx_op_k(b, OP_ADD, thread_part, register_part);
}

static Expr *combine_row(const Reduction *r, Buffer *scratch, Expr *offset_bytes, DType stored,
                         int count) {
    Builder *b = r->b;
    int bytes = tx_dtype_bytes(stored), lanes = (int)tx_gcd64(count, TX_VECTOR_BYTES / bytes);
    Expr **terms = NEW_ARRAY(b->job, Expr *, count);
    for (int i = 0; i < count; i += lanes) {
        Expr *at = tx_op_k(b, OP_ADD, offset_bytes, (int64_t)i * bytes);
        Expr *run = tx_let(b, "partials", tx_read(b, scratch, at, tx_vector_type(stored, lanes)));
        for (int lane = 0; lane < lanes; lane++)
            terms[i + lane] = tx_convert(b, r->dtype, tx_extract(b, run, lane, 1));
    }
    return tx_let(b, "total", combine_chains(r, terms, count));
}

static void combine_through_memory(Reduction *r) {
    Builder *b = r->b;
    Layout layout = partials_layout(r);
    int last = layout.shape.rank - 1;
    Expr *thread = tx_op_k(b, OP_SUB, r->l->thread, r->source.layout.offset.on[AXIS_TX]);
    Share share = tx_share(b, &layout, thread);
    DType stored = r->dtype == DT_BOOL ? DT_I32 : r->dtype;
    int bytes = tx_dtype_bytes(stored);
    Expr *base, **rows = NEW_ARRAY(b->job, Expr *, r->count);
    Buffer *scratch = tx_scratch(r->l, (int)tx_shape_size(layout.shape) * bytes, &base);
    for (int i = 0; i < r->count; i++) {
        Expr *start = row_start(b, layout.shape, &share, &share.registers.at[i]);
        rows[i] = tx_let(b, "row", tx_add(b, base, tx_op_k(b, OP_MUL, start, bytes)));
    }

    tx_emit_scope_sync(r->l);
    Builder owner = tx_build_if(b, share.is_owner);
    Expr *column = tx_op_k(b, OP_MUL, share.coordinate[last], bytes);
    for (int i = 0; i < r->count; i++)
        tx_write(&owner, scratch, tx_add(b, rows[i], column), tx_convert(b, stored, r->values[i]));
    tx_emit_scope_sync(r->l);
    for (int i = 0; i < r->count; i++)
        r->values[i] = combine_row(r, scratch, rows[i], stored, layout.shape.extent[last]);
}

/* A scalar must also reach the threads that hold no part of the operand. */
static bool needs_memory(const Reduction *r) {
    if (r->source.view->buffer->space == SPACE_LOCAL) return false;
    return r->others.count > 0 ||
           (r->axis < 0 && tx_iters_size(&r->result.replica) < r->l->scope.threads);
}

static void write_result(const Reduction *r, const View *view) {
    Registers dst = tx_registers(r->b, view);
    Share share = tx_registers_share(r->l, &dst);
    for (int i = 0; i < share.registers.count; i++) {
        const Register *reg = &share.registers.at[i];
        if (tx_is_padding(dst.layout.shape, reg)) continue;
        Expr *value = r->values[tx_register_at(&r->result, reg->coordinate, view->rank)];
        tx_write_registers(r->b, &dst, &share, reg, tx_convert(r->b, view->dtype, value));
    }
}

void tx_lower_reduce(Lowering *l, Stmt *s) {
    Builder *b = &l->b;
    const Expr *e = s->kind == STMT_LET ? s->value : s->value->args[1];
    Reduction r = {.l = l,
                   .b = b,
                   .combine = tx_combining_op(e->op),
                   .dtype = tx_working_type(e),
                   .axis = tx_reduction_axis(e),
                   .source = tx_registers(b, e->args[0]->view)};
    r.share = tx_registers_share(l, &r.source);
    r.result = r.source.layout;
    TX_ASSERT(b->job, tx_layout_of_reduction(&r.result, r.axis));
    r.count = (int)tx_layout_span(&r.result, AXIS_M);

    divide_threads(&r);
    combine_registers(&r);
    combine_lanes(&r);
    if (needs_memory(&r)) combine_through_memory(&r);

    if (s->kind == STMT_LET) {
        Expr *value = tx_convert(b, e->type.dtype, r.values[0]);
        tx_statement(b, (Stmt){.kind = STMT_LET, .var = s->var, .value = value});
    } else {
        write_result(&r, s->value->args[0]->view);
    }
}
