/* binding.h: a plan with a call's arguments filled in: everything a launch needs, checked. */
#ifndef TX_CORE_BINDING_H
#define TX_CORE_BINDING_H

#include "tensor.h"

/* The value of a node that overflowed, divided by zero, or needs something that is not known. */
#define UNDEFINED INT64_MIN

/* What a device has room for. */
typedef struct {
    int64_t sm_count;
    int64_t resident_clusters; /* of one kernel; UNDEFINED if its plan has no use for that */
} Capacity;

typedef struct {
    tirx_print_handler *handler; /* may be null */
    void *user;
} Printer;

/* Large, but only the entries that the plan uses are ever touched. */
typedef struct {
    const Plan *plan;
    const tirx_arg *args;
    Capacity capacity;
    Printer printer;  /* none, until the caller sets it */
    bool has_aborted; /* set by the launch */
    union {
        Tensor tensor;
        uint64_t bits; /* a scalar as the kernel takes it; an integer is extended to 64 bits */
    } params[PLAN_MAX_PARAMS + PLAN_MAX_WORKSPACES]; /* numbered as by tx_plan_tensor */
    int64_t dims[PLAN_MAX_DIMS];
    int64_t values[PLAN_MAX_NODES];
} Binding;

/* Whether a parameter is a tensor with at least one element. */
static inline bool tx_occupies_memory(const Binding *binding, uint32_t param) {
    return binding->plan->params[param].is_tensor && binding->params[param].tensor.span_bytes;
}

/* Checks the number of the arguments, and that each is a tensor or a scalar as it should be. */
tirx_error *tx_check_kinds(const Plan *plan, const tirx_arg *args, size_t count);

/* Applies every other check to arguments that tx_locate_args has passed. */
tirx_error *tx_bind(Binding *binding, const Plan *plan, const tirx_arg *args, Capacity capacity);

/* Binds what is known, as tirx_param_shape describes. The rest is UNDEFINED. */
tirx_error *tx_bind_partly(Binding *binding, const Plan *plan, const tirx_arg *args,
                           const int64_t *dims);

/* Computes binding->values from the rest. */
void tx_evaluate(Binding *binding);

/* Adds " (M = 200, N = 136)" to an error. */
tirx_error *tx_fail_with_dims(tirx_error *error, const Binding *binding);

#endif
