/* runs.h: the elements of a view that one access can move together.
 *
 * A gather of a tensor's last axis may have such *runs* too. With i = 1024 * n + arange(1024), the
 * elements 0 to 7 of X[i // N, i % N] are neighbours in memory, as are 8 to 15 and so on, if N is a
 * multiple of 8. The same holds for X[rows[:, None] * N + arange(64)]. The kernel tests that
 * condition, and moves single elements where it fails. */
#ifndef TX_PATHS_COMMON_RUNS_H
#define TX_PATHS_COMMON_RUNS_H

#include "ir/view.h"

typedef struct Runs {
    int dim;         /* of the view, or -1 */
    int width;       /* each run starts at a multiple of it */
    Expr *condition; /* under which there are runs */
    bool repeats;    /* a run is one element several times, as in Scale[i // N]; only in a load */
} Runs;

Runs tx_runs(Builder *b, const View *view, bool is_store);
Runs tx_no_runs(Builder *b);

#endif
