/* fusion.c: a sum with a product as one fma. */
#include "ir/fusion.h"

bool tx_could_fuse(const Expr *sum, int operand) {
    DType dtype = sum->type.dtype;
    bool has_fma = tx_is_float(dtype) && tx_dtype_bytes(dtype) > 1;
    if (!has_fma || (sum->op != OP_ADD && sum->op != OP_SUB)) return false;
    const Expr *term = sum->args[operand];
    while (term->op == OP_NEG) term = term->args[0];
    return term->op == OP_MUL;
}

Expr *tx_fuse(Builder *b, const Expr *sum, int operand) {
    Expr *product = sum->args[operand], *addend = sum->args[1 - operand];
    bool is_negated = sum->op == OP_SUB && operand == 1;
    for (; product->op == OP_NEG; product = product->args[0]) is_negated = !is_negated;
    if (sum->op == OP_SUB && operand == 0) addend = TX_OP(b, OP_NEG, addend);

    Expr *factors[] = {product->args[0], product->args[1]};
    int smaller = factors[1]->op == OP_CONST ||
                  tx_shape_size(factors[1]->type.shape) < tx_shape_size(factors[0]->type.shape);
    if (is_negated) factors[smaller] = TX_OP(b, OP_NEG, factors[smaller]);
    return TX_OP(b, OP_FMA, factors[0], factors[1], addend);
}
