/* inline_ptx.c: writing one ASM op piece by piece. */
#include "paths/common/inline_ptx.h"

InlinePtx tx_ptx_begin(Builder *b, int results) {
    return (InlinePtx){.b = b, .text = {.job = b->job}, .results = results};
}

const char *tx_ptx_operand(InlinePtx *ptx, Expr *scalar) {
    VEC_PUSH(ptx->b->job, &ptx->operands, scalar);
    return tx_format(ptx->b->job, "$%d", ptx->results + ptx->operands.count - 1);
}

static const char *numbers(Job *job, int first, int count) {
    Text text = {.job = job};
    for (int i = 0; i < count; i++) tx_append(&text, "%s$%d", i == 0 ? "{" : ", ", first + i);
    tx_append(&text, "}");
    return tx_text(&text);
}

const char *tx_ptx_vector(InlinePtx *ptx, int count, Expr *const *scalars) {
    int first = ptx->results + ptx->operands.count;
    for (int i = 0; i < count; i++) VEC_PUSH(ptx->b->job, &ptx->operands, scalars[i]);
    return numbers(ptx->b->job, first, count);
}

const char *tx_ptx_results(const InlinePtx *ptx) {
    return numbers(ptx->b->job, 0, ptx->results);
}

const char *tx_ptx_predicate(InlinePtx *ptx, Expr *condition) {
    int64_t value;
    if (tx_is_constant(condition, &value)) return value ? "1" : "0";
    tx_append(&ptx->text, ".reg .pred p; setp.ne.u32 p, %s, 0; ",
              tx_ptx_operand(ptx, tx_convert(ptx->b, DT_U32, condition)));
    return "p";
}

static Expr *emit(InlinePtx *ptx, Op op, Type type, Expr *tied) {
    Builder *b = ptx->b;
    ExprList args = {0};
    VEC_PUSH(b->job, &args, tx_string(b, tx_text(&ptx->text)));
    if (tied) VEC_PUSH(b->job, &args, tied);
    for (int i = 0; i < ptx->operands.count; i++) VEC_PUSH(b->job, &args, ptx->operands.at[i]);
    return tx_emit(b, tx_typed_op(b, op, type, args.count, args.at));
}

Expr *tx_ptx_emit(InlinePtx *ptx, DType dtype) {
    Type type = ptx->results > 0 ? tx_vector_type(dtype, ptx->results) : tx_scalar_type(DT_VOID);
    return emit(ptx, OP_ASM, type, NULL);
}

Expr *tx_ptx_update(InlinePtx *ptx, Expr *tied) {
    TX_ASSERT(ptx->b->job, tied->type.lanes == ptx->results);
    return emit(ptx, OP_ASM_UPDATE, tied->type, tied);
}
