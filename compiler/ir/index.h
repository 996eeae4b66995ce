/* index.h: arithmetic on positions in a buffer, which does not wrap.
 *
 * An index is an i32 where its facts show that it fits, and else an i64. Tile 2^28 of 16 elements
 * starts at i64(k) * 16, far outside any tensor, and not at 0. The operands here may be of either
 * type. Only what lies beyond 2^48 is not exact, and it stays that far out. */
#ifndef TX_IR_INDEX_H
#define TX_IR_INDEX_H

#include "ir/builder.h"

Expr *tx_index_of(Builder *b, Expr *e); /* from any integer type */
/* `+`, `-`, `*` by an i32, `minimum`, `maximum` or a comparison. */
Expr *tx_index_op(Builder *b, Op op, Expr *x, Expr *y);
Expr *tx_index_simplified(Builder *b, Expr *e); /* with like terms cancelled */
/* The index, moved in so far that a few such can be added. */
Expr *tx_index_bounded(Builder *b, Expr *e);

/* Three ways to an i32. The first keeps the low bits, for an index that is known to fit. */
Expr *tx_index_i32(Builder *b, Expr *e);
Expr *tx_index_clamped(Builder *b, Expr *e); /* the nearest i32 */
/* For a buffer on the chip: the same index if it is near, and else another that is far outside.
 * It keeps what it can of the terms and their divisors, by which layouts are sliced. */
Expr *tx_index_on_chip(Builder *b, Expr *e);

#endif
