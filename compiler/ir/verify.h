/* verify.h: the IR's invariants. */
#ifndef TX_IR_VERIFY_H
#define TX_IR_VERIFY_H

#include "ir/ir.h"

/* A broken one is an internal error that names the pass and the statement. */
void tx_verify(Kernel *kernel, const char *after_pass);
/* The same for layouts, once all have been inferred and until lowering. */
void tx_verify_layouts(Kernel *kernel, const char *after_pass);

#endif
