/* lower.h: the pass that turns tile ops into each thread's code. */
#ifndef TX_LOWER_LOWER_H
#define TX_LOWER_LOWER_H

#include "ir/ir.h"

void tx_skip_idle_warps(Kernel *kernel);
void tx_lower(Kernel *kernel);

#endif
