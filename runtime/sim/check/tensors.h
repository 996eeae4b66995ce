/* tensors.h: global memory in the terms of the tensors that the host has described. */
#ifndef SIM_TENSORS_H
#define SIM_TENSORS_H

#include "machine/machine.h"

/* "Y[3, 5]", or a byte's offset in its region if no tensor has an element there. */
Phrase tx_name_global(const Launch *launch, const Region *region, const uint8_t *memory);

/* At the launch's end: tells each tensor that asks which of its elements were never written. */
void tx_find_unwritten(Launch *launch);

#endif
