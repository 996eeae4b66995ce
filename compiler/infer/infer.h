/* infer.h: the passes that give every buffer a layout, and fit reductions to it. */
#ifndef TX_INFER_INFER_H
#define TX_INFER_INFER_H

#include "ir/ir.h"

void tx_infer_layouts(Kernel *kernel);
void tx_defer_reductions(Kernel *kernel);
void tx_warn_of_narrow_accesses(Kernel *kernel);

#endif
