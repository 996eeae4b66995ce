/* workspace.h: the device memory that the runtime gives to a kernel. Each function needs the
 * kernel's context to be current. */
#ifndef TX_CORE_WORKSPACE_H
#define TX_CORE_WORKSPACE_H

#include "binding.h"
#include "driver.h"

static inline Tensor *tx_workspace(Binding *binding, uint32_t index) {
    return &binding->params[binding->plan->param_count + index].tensor;
}

/* Gives each workspace its shape and size, and no address yet. All below need this. */
tirx_error *tx_size_workspaces(Binding *binding);

/* ---- workspace.c: for a run that waits. Each is allocated alone, so that the simulator sees an
 * access past its end, or a read of what this run has not written. ---- */

tirx_error *tx_allocate_workspaces(const Driver *driver, Binding *binding);
void tx_free_workspaces(const Driver *driver, Binding *binding); /* also after a failure */

/* Fails if the kernel has not left zeros where it promised to. */
tirx_error *tx_check_workspaces_restored(const Driver *driver, Binding *binding);

/* Gives a copy on the host, which the caller frees. */
tirx_error *tx_fetch_workspace(const Driver *driver, const Tensor *workspace, void **copy);

/* ---- workspace_pool.c: for launches that return at once. ---- */

typedef struct WorkspaceBlock WorkspaceBlock;

/* A zeroed one is empty. */
typedef struct {
    WorkspaceBlock *_Atomic blocks; /* only grows, so launches read it without a lock */
    _Atomic unsigned owning_streams;
} WorkspacePool;

/* Places the workspaces in memory that nothing else uses by the time `stream` gets there, and
 * queues their clearing. Queue the kernel, and then return the block. */
tirx_error *tx_pool_borrow(WorkspacePool *pool, const Driver *driver, Binding *binding,
                           CUstream stream, WorkspaceBlock **block);
void tx_pool_return(const Driver *driver, WorkspaceBlock *block, CUstream stream);

/* With a null driver, the context has gone and taken the device memory with it. */
void tx_pool_free(WorkspacePool *pool, const Driver *driver);

#endif
