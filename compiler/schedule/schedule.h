/* schedule.h: from the sequential level to the explicit one. */
#ifndef TX_SCHEDULE_SCHEDULE_H
#define TX_SCHEDULE_SCHEDULE_H

#include "ir/ir.h"

/* Carries out `pipelined` and `specialize`, and clears both. Needs staging and layouts; leaves an
 * ordinary explicit kernel whose roles are not yet placed. */
void tx_place_roles(Kernel *kernel);
void tx_schedule(Kernel *kernel);
/* Clears them and changes nothing else. */
void tx_forget_scheduling(Kernel *kernel);

#endif
