/* occupancy.h: shared memory that a launch reserves to keep some CTAs off an SM. */
#ifndef TX_BACKEND_OCCUPANCY_H
#define TX_BACKEND_OCCUPANCY_H

#include "ir/ir.h"

/* At least the kernel's own. `registers` is a thread's, or 0 if ptxas has not said. */
int tx_shared_bytes_to_reserve(const Kernel *kernel, int registers);

#endif
