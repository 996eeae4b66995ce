/* print.h: IR as .tirx. Before lowering, the text compiles again. It keeps the author's names and
 * depends on no address. */
#ifndef TX_IR_PRINT_H
#define TX_IR_PRINT_H

#include "ir/ir.h"

const char *tx_print_kernels(Job *job, Kernel *const *kernels, int count); /* as one file */
/* For diagnostics. */
const char *tx_print_expr(Kernel *kernel, Expr *e);

#endif
