/* fusion.h: which sums take in a product.
 *
 * The frontend alone fuses: `a * b + c`, written as one expression, becomes fma(a, b, c). From then
 * on an ADD of a MUL rounds twice, wherever a pass moves or repeats it, and prints so that it still
 * does. */
#ifndef TX_IR_FUSION_H
#define TX_IR_FUSION_H

#include "ir/builder.h"

/* Whether `sum` adds or subtracts floats, and that operand is a product or a negated one. */
bool tx_could_fuse(const Expr *sum, int operand);
Expr *tx_fuse(Builder *b, const Expr *sum, int operand);

#endif
