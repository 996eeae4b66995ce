/* facts.h: the range and divisibility of an expression, from those of its operands. */
#ifndef TX_IR_FACTS_H
#define TX_IR_FACTS_H

#include "ir/ir.h"

Facts tx_type_facts(DType dtype); /* what holds of any value of the type */
Facts tx_exact_facts(int64_t value);
Facts tx_derive_facts(const Expr *e);
/* Whether an op on integers of this type may give another value than Python's would. An op with one
 * operand ignores `y`. */
bool tx_op_may_wrap(Op op, DType dtype, Facts x, Facts y);
bool tx_may_wrap(const Expr *e); /* the same for the root of `e`, and for a conversion */

/* Arithmetic that does not wrap: bounds saturate instead. */
Facts tx_facts_add(Facts x, Facts y);
Facts tx_facts_multiply(Facts x, Facts y);
Facts tx_facts_hull(Facts x, Facts y); /* of a value that is either */
/* Of a loop's index. */
Facts tx_range_facts(const Expr *start, const Expr *stop, const Expr *step);

#endif
