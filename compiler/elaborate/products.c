/* products.c: the syntax decides what fuses, so a product that passes through a name, a call or a
 * conversion is rounded first. Of two products, the left one fuses. */
#include "elaborate/products.h"

#include "ir/fusion.h"

static bool is_product(const Node *node) {
    while (node->kind == NODE_UNARY && node->op == OPERATOR_SUB) node = node->value;
    return node->kind == NODE_BINARY && (node->op == OPERATOR_MUL || node->op == OPERATOR_POW);
}

Value tx_fuse_written_product(Elaborator *el, const Node *node, Value result) {
    if (result.kind != VALUE_EXPR || (node->op != OPERATOR_ADD && node->op != OPERATOR_SUB))
        return result;
    const Node *operands[] = {node->left, node->kind == NODE_BINARY ? node->right : node->value};
    for (int i = 0; i < 2; i++)
        if (is_product(operands[i]) && tx_could_fuse(result.expr, i))
            return tx_expr_value(tx_fuse(&el->b, result.expr, i));
    return result;
}
