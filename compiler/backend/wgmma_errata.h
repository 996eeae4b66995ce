/* keep_operands.h: a guard against ptxas losing the A of a wgmma in a loop. */
#ifndef TX_BACKEND_KEEP_OPERANDS_H
#define TX_BACKEND_KEEP_OPERANDS_H

#include "backend/backend.h"

void tx_keep_wgmma_operands(Job *job, Machine *machine);

#endif
