/* memory.h: the passes that place buffers and order the accesses to them. */
#ifndef TX_MEMORY_MEMORY_H
#define TX_MEMORY_MEMORY_H

#include "ir/ir.h"

/* Each file opens with what its pass needs and leaves. */
void tx_order_flags(Kernel *kernel);
void tx_replicate_buffers(Kernel *kernel);
void tx_allocate(Kernel *kernel);
void tx_split_steps(Kernel *kernel);
void tx_run_in_lock_step(Kernel *kernel);
void tx_insert_barriers(Kernel *kernel);

/* If a `while` loop's condition reads memory, makes it an `if` at the top of the body. */
void tx_open_condition(Kernel *kernel, Stmt *loop);

#endif
