/* unroll.h: replacing a loop of constant bounds by its iterations. */
#ifndef TX_IR_UNROLL_H
#define TX_IR_UNROLL_H

#include "ir/walk.h"

/* The trips of a `range` with constant i32 bounds and no jumps; 0 for any other statement. */
int64_t tx_unrollable_trips(const Stmt *loop);
void tx_unroll(Kernel *kernel, Stmt *loop);

#endif
