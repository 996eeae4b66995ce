/* resident_operands.h: a gemm's A that stays in registers through a loop. */
#ifndef TX_SCHEDULE_RESIDENT_OPERANDS_H
#define TX_SCHEDULE_RESIDENT_OPERANDS_H

#include "ir/ir.h"

/* Needs layouts. The kernel stays sequential. */
void tx_keep_operands_in_registers(Kernel *kernel);

#endif
