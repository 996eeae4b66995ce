/* global_races.h: races on global memory, between clusters, CTAs, warps, lanes and copies. */
#ifndef SIM_GLOBAL_RACES_H
#define SIM_GLOBAL_RACES_H

#include "check/races.h"

/* Checks and records an access, if checking is on. A write has not happened yet. */
void tx_touch_global(const Access *access, const Region *region, uint8_t *memory, uint32_t bytes);

#endif
