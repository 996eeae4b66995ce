/* wgmma_errata.h: guards against ptxas's mistakes with wgmmas, in LLVM's optimised code. */
#ifndef TX_BACKEND_WGMMA_ERRATA_H
#define TX_BACKEND_WGMMA_ERRATA_H

#include "backend/backend.h"

void tx_guard_wgmmas(Job *job, Machine *machine);

#endif
