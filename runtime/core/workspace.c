/* workspace.c: the sizes of a launch's workspaces, and their memory in a run that waits. */
#include "workspace.h"

#include <inttypes.h>
#include <stdlib.h>

#define MAX_WORKSPACE_BYTES (UINT64_C(1) << 48) /* past any GPU, and no sum of them overflows */

static tirx_error *size_workspace(const Binding *binding, const PlanParam *declared,
                                  Tensor *tensor) {
    *tensor = (Tensor){.rank = declared->rank, .span_bytes = tirx_type_bytes(declared->type)};
    for (uint32_t axis = 0; axis < declared->rank; axis++) {
        int64_t extent = tensor->shape[axis] = binding->values[declared->extents[axis]];
        if (extent == UNDEFINED)
            return tx_fail(TIRX_ERR_ARGUMENT,
                           "the shape of workspace '%s' overflows or divides by zero",
                           declared->name);
        if (extent < 0 || extent > INT32_MAX)
            return tx_fail(TIRX_ERR_ARGUMENT,
                           "axis %u of workspace '%s' has %" PRId64
                           " elements, but must have from 0 to 2^31 - 1",
                           axis, declared->name, extent);
        if (extent && tensor->span_bytes > MAX_WORKSPACE_BYTES / (uint64_t)extent)
            return tx_fail(TIRX_ERR_ARGUMENT, "workspace '%s' is too large for any GPU",
                           declared->name);
        tensor->span_bytes *= (uint64_t)extent;
    }
    uint64_t stride = tensor->span_bytes;
    for (uint32_t axis = 0; stride && axis < declared->rank; axis++)
        tensor->stride_bytes[axis] = (int64_t)(stride /= (uint64_t)tensor->shape[axis]);
    return NULL;
}

tirx_error *tx_size_workspaces(Binding *binding) {
    const Plan *plan = binding->plan;
    for (uint32_t i = 0; i < plan->workspace_count; i++) {
        tirx_error *error =
            size_workspace(binding, &plan->workspaces[i].tensor, tx_workspace(binding, i));
        if (error) return tx_fail_with_dims(error, binding);
    }
    return NULL;
}

tirx_error *tx_allocate_workspaces(const Driver *driver, Binding *binding) {
    for (uint32_t i = 0; i < binding->plan->workspace_count; i++) {
        const PlanWorkspace *declared = &binding->plan->workspaces[i];
        Tensor *tensor = tx_workspace(binding, i);
        if (!tensor->span_bytes || declared->contents == PLAN_LOG) continue;
        size_t zeros = declared->contents == PLAN_UNDEFINED ? 0 : tensor->span_bytes;
        CUdeviceptr address;
        CUresult result = tx_allocate_now(driver, tensor->span_bytes, zeros, &address);
        if (result != CUDA_SUCCESS)
            return tx_fail_more(tx_driver_check(driver, result, "allocate a workspace"),
                                "; '%s' has %" PRIu64 " bytes", declared->tensor.name,
                                tensor->span_bytes);
        tensor->address = address;
    }
    return NULL;
}

void tx_free_workspaces(const Driver *driver, Binding *binding) {
    for (uint32_t i = 0; i < binding->plan->workspace_count; i++)
        if (tx_workspace(binding, i)->address && binding->plan->workspaces[i].contents != PLAN_LOG)
            tx_free_now(driver, tx_workspace(binding, i)->address);
}

tirx_error *tx_fetch_workspace(const Driver *driver, const Tensor *workspace, void **copy) {
    *copy = malloc(workspace->span_bytes + 1);
    if (!*copy) return tx_fail_no_memory();
    if (!workspace->span_bytes) return NULL;
    CUresult result = driver->cuMemcpyDtoH(*copy, workspace->address, workspace->span_bytes);
    if (result != CUDA_SUCCESS) free(*copy);
    return tx_driver_check(driver, result, "copy a workspace from the GPU");
}

tirx_error *tx_check_workspaces_restored(const Driver *driver, Binding *binding) {
    for (uint32_t i = 0; i < binding->plan->workspace_count; i++) {
        const PlanWorkspace *declared = &binding->plan->workspaces[i];
        if (declared->contents != PLAN_RESTORED) continue;
        const Tensor *tensor = tx_workspace(binding, i);
        void *copy;
        TRY(tx_fetch_workspace(driver, tensor, &copy));
        size_t zeros = 0;
        while (zeros < tensor->span_bytes && !((const char *)copy)[zeros]) zeros++;
        free(copy);
        if (zeros < tensor->span_bytes)
            return tx_fail(TIRX_ERR_FAULT,
                           "%s: workspace '%s' is declared with restored=True, but the kernel did "
                           "not leave element %zu zero",
                           binding->plan->name, declared->tensor.name,
                           zeros / tirx_type_bytes(declared->tensor.type));
    }
    return NULL;
}
