/* inline_ptx.h: writing one ASM op piece by piece, with its operands numbered as they come. */
#ifndef TX_PATHS_COMMON_INLINE_PTX_H
#define TX_PATHS_COMMON_INLINE_PTX_H

#include "ir/builder.h"
#include "support/text.h"

typedef struct InlinePtx {
    Builder *b;
    Text text;
    int results;       /* $0 onward */
    ExprList operands; /* scalars, numbered after the results */
} InlinePtx;

InlinePtx tx_ptx_begin(Builder *b, int results);
/* Each of these returns the text that stands for its argument. */
const char *tx_ptx_operand(InlinePtx *ptx, Expr *scalar);                   /* "$4" */
const char *tx_ptx_vector(InlinePtx *ptx, int count, Expr *const *scalars); /* "{$4, $5}" */
const char *tx_ptx_results(const InlinePtx *ptx);                           /* "{$0, $1}" */
/* Appends what computes a predicate register, so use it inside braces. */
const char *tx_ptx_predicate(InlinePtx *ptx, Expr *condition);

/* Emits the text, and returns its results as lanes of `dtype`, or NULL if it has none. */
Expr *tx_ptx_emit(InlinePtx *ptx, DType dtype);
/* The same, where the results start out as the lanes of `tied`. */
Expr *tx_ptx_update(InlinePtx *ptx, Expr *tied);

#endif
