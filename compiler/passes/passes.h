/* passes.h: the way from an elaborated kernel to one that the backend takes. */
#ifndef TX_PASSES_PASSES_H
#define TX_PASSES_PASSES_H

#include "ir/ir.h"

typedef struct PassOptions {
    bool sequential;        /* ignore `pipelined` and `specialize` */
    const char *stop_after; /* a pass's name, or NULL to run them all */
} PassOptions;

/* After this pass the kernel is scheduled and explicit: what `--emit tirx` prints. */
#define TX_LAST_SOURCE_PASS "tidy"

bool tx_is_pass_name(const char *name);
const char *tx_pass_name(int index); /* NULL past the last */
void tx_run_passes(Kernel *kernel, const PassOptions *options);

/* This folder's passes; each file opens with what its pass needs and leaves. */
void tx_distribute_tiles(Kernel *kernel);
void tx_place_roles(Kernel *kernel);
void tx_order_flags(Kernel *kernel);
void tx_find_edges(Kernel *kernel);
void tx_check_scopes(Kernel *kernel);
void tx_check_atomics(Kernel *kernel);
void tx_replicate_buffers(Kernel *kernel);
void tx_allocate(Kernel *kernel);
void tx_split_steps(Kernel *kernel);
void tx_run_in_lock_step(Kernel *kernel);
void tx_insert_barriers(Kernel *kernel);

/* If a `while` loop's condition reads memory, makes it an `if` at the top of the body. */
void tx_open_condition(Kernel *kernel, Stmt *loop);

#endif
