/* work.h: how long a statement keeps each engine of an SM busy, by the target's rates. */
#ifndef TX_ANALYSIS_WORK_H
#define TX_ANALYSIS_WORK_H

#include "ir/ir.h"

typedef struct Work {
    double cycles[ENGINE_COUNT];
} Work;

/* For all the threads of its scope, and with all that is under it, each line once. */
Work tx_work_of(const Kernel *kernel, const Stmt *s);
Work tx_add_work(Work x, Work y);
Engine tx_busiest_engine(Work work);

#endif
