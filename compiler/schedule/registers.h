/* registers.h: how the roles of a plan share the register file. */
#ifndef TX_SCHEDULE_REGISTERS_H
#define TX_SCHEDULE_REGISTERS_H

#include "schedule/plan.h"

/* The registers of one thread. */
typedef struct Budget {
    int helpers, compute; /* 0 to leave the registers as they are */
} Budget;

Budget tx_budget_registers(const Plan *plan);

#endif
