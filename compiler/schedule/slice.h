/* slice.h: the scalar code and control flow that some statements need, for another role to run. */
#ifndef TX_SCHEDULE_SLICE_H
#define TX_SCHEDULE_SLICE_H

#include "ir/walk.h"

typedef struct Slice {
    Kernel *kernel;
    const Stmt *root; /* what is outside it stays where it is; NULL for the whole kernel */
    StmtList seeds, kept;
    VEC(Var *) vars; /* that the seeds and the kept statements read */
    /* Why it cannot run apart from the rest of the root, or NULL. */
    const char *refusal;
} Slice;

/* Under a loop, the slice is of one iteration. It may then read what that loop does not write. */
Slice tx_slice(Kernel *kernel, const Stmt *root, StmtList seeds);
/* The refusal of the slice for one statement. With `to_loop_ends`, the slice must also reach the
 * end of every iteration that the statement is in, if the rest of the kernel does. */
const char *tx_slice_refusal(Kernel *kernel, const Stmt *root, Stmt *s, bool to_loop_ends);
/* Emits a copy of the slice. The seeds are marks, which their bodies replace. */
void tx_clone_slice(Builder *b, const Slice *slice, Substitution *map);

/* Whether `e` is the same for all threads, and reads no memory. */
bool tx_is_plain(Expr *e);

#endif
