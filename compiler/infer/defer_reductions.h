/* defer_reductions.h: which reductions wait until their loop has ended. The cost of a layout asks
 * the same question as the pass. */
#ifndef TX_INFER_DEFER_REDUCTIONS_H
#define TX_INFER_DEFER_REDUCTIONS_H

#include "ir/builder.h"

typedef struct Deferral {
    Stmt *update;    /* that folds the result into the total */
    Stmt *loop;      /* the outermost in which nothing else uses the total */
    Layout partials; /* of the tile that the loop accumulates in its place */
} Deferral;

/* Whether `s` is a reduction that is deferred under its operand's layout. Emits nothing. */
bool tx_plan_deferral(Builder *b, Stmt *s, Deferral *deferral);

#endif
