/* log.h: the log of one launch. It lies in host memory, which can be read after a kernel has
 * stopped and taken its GPU's context with it. Each function needs that context to be current. */
#ifndef TX_CORE_LOG_H
#define TX_CORE_LOG_H

#include "workspace.h"

typedef struct {
    void *memory;    /* null if the kernel has no log */
    uint64_t *words; /* the whole pages within it */
    size_t word_count;
} Log;

bool tx_has_log(const Plan *plan);

/* After tx_size_workspaces: gives the log's workspace its address. Close it after a failure too. */
tirx_error *tx_open_log(const Driver *driver, Binding *binding, Log *log);

/* Once the kernel has ended, with `error` or none: hands its prints to the binding's printer, and
 * gives its abort in place of that error if it has one. */
tirx_error *tx_close_log(const Driver *driver, Binding *binding, Log *log, tirx_error *error);

#endif
