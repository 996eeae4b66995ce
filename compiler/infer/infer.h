/* infer.h: the pass that gives every buffer a layout. */
#ifndef TX_INFER_INFER_H
#define TX_INFER_INFER_H

#include "ir/ir.h"

void tx_infer_layouts(Kernel *kernel);

#endif
