/* place.h: where a call's tensors are, which is where its kernel runs. */
#ifndef TX_CORE_PLACE_H
#define TX_CORE_PLACE_H

#include "binding.h"

typedef struct {
    bool on_gpu;
    int ordinal;
} Place;

/* Checks the number and the kinds of the arguments, and that the tensors are in one place. Managed
 * memory goes with the other tensors' GPU; without one, with GPU `preferred`; and if that is
 * negative, with the GPU that allocated it. */
tirx_error *tx_locate_args(const Plan *plan, const tirx_arg *args, size_t count, int preferred,
                           Place *place);

#endif
