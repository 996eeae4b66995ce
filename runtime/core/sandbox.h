/* sandbox.h: a call's arguments, with private copies of the tensors that a kernel would change.
 *
 * On a GPU, whose context must be current, every tensor of the sandbox is in the GPU's memory. */
#ifndef TX_CORE_SANDBOX_H
#define TX_CORE_SANDBOX_H

#include "driver.h"
#include "tensor.h"

typedef struct {
    unsigned access; /* by any of the kernels */
    bool may_differ; /* by the word of any of them */
    Tensor original; /* the caller's, or that uploaded */
    tirx_tensor used;
    uint64_t allocations[2];
} SandboxTensor;

typedef struct {
    const Driver *driver;
    int ordinal;
    bool uploads; /* the caller's tensors are on the host, and the kernels run on a GPU */
    size_t count;
    tirx_arg args[PLAN_MAX_PARAMS];
    SandboxTensor tensors[PLAN_MAX_PARAMS];
} Sandbox;

/* The caller sets the fields up to `count`, and each tensor's `access` and `may_differ`, and zeroes
 * the rest. */
tirx_error *tx_sandbox_fill(Sandbox *sandbox, const Plan *plan, const tirx_arg *args);
void tx_sandbox_free(Sandbox *sandbox);

/* Whether a parameter is a tensor that has elements and is written. */
bool tx_sandbox_is_output(const Sandbox *sandbox, size_t param);

/* Gives the caller's values back to the outputs that are also read. With `poisons`, it sets all
 * bits of the other outputs, so that an element left unwritten shows. */
tirx_error *tx_sandbox_reset(const Sandbox *sandbox, bool poisons, CUstream stream);

/* Copy an output's whole span to the host, and from it. */
tirx_error *tx_sandbox_fetch(const Sandbox *sandbox, size_t param, void *span);
tirx_error *tx_sandbox_store(const Sandbox *sandbox, size_t param, const void *span);

#endif
