/* pipeline.h: the way from an elaborated kernel to one that the backend takes. */
#ifndef TX_PIPELINE_H
#define TX_PIPELINE_H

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

#endif
