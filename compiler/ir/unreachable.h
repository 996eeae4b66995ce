/* unreachable.h: removing the code that a constant condition or a jump keeps from running. */
#ifndef TX_IR_UNREACHABLE_H
#define TX_IR_UNREACHABLE_H

#include "ir/ir.h"

void tx_drop_unreachable(Kernel *kernel);

#endif
