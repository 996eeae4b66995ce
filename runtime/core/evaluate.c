/* evaluate.c: the launch plan's integer expressions, as format/plan.h defines them. */
#include "binding.h"

static int64_t floor_divide(int64_t a, int64_t b) {
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

static int64_t shift_left(int64_t a, int64_t count) {
    int64_t result = (int64_t)((uint64_t)a << count);
    return result >> count == a ? result : UNDEFINED;
}

/* Neither operand is INT64_MIN, so negation and division cannot overflow. */
static int64_t binary(PlanOp op, int64_t a, int64_t b) {
    int64_t result;
    switch (op) {
    case PLAN_ADD: return __builtin_add_overflow(a, b, &result) ? UNDEFINED : result;
    case PLAN_SUB: return __builtin_sub_overflow(a, b, &result) ? UNDEFINED : result;
    case PLAN_MUL: return __builtin_mul_overflow(a, b, &result) ? UNDEFINED : result;
    case PLAN_DIV: return b ? floor_divide(a, b) : UNDEFINED;
    case PLAN_MOD: return b ? a % b + (a % b != 0 && (a < 0) != (b < 0) ? b : 0) : UNDEFINED;
    case PLAN_CDIV: return b ? -floor_divide(-a, b) : UNDEFINED;
    case PLAN_MIN: return a < b ? a : b;
    case PLAN_MAX: return a > b ? a : b;
    case PLAN_AND: return a & b;
    case PLAN_OR: return a | b;
    case PLAN_XOR: return a ^ b;
    case PLAN_SHL: return b >= 0 && b < 64 ? shift_left(a, b) : UNDEFINED;
    case PLAN_SHR: return b >= 0 && b < 64 ? a >> b : UNDEFINED;
    case PLAN_LT: return a < b;
    case PLAN_LE: return a <= b;
    case PLAN_EQ: return a == b;
    case PLAN_NE: return a != b;
    default: return UNDEFINED;
    }
}

static int64_t stride_value(const Binding *binding, uint32_t param, uint32_t axis) {
    if (binding->args[param].kind == TIRX_ARG_NONE) return UNDEFINED;
    const Tensor *tensor = &binding->params[param].tensor;
    return tensor->stride_bytes[axis] >> __builtin_ctzll((uint64_t)tensor->element_bytes);
}

static int64_t scalar_value(const Binding *binding, uint32_t param) {
    if (binding->args[param].kind == TIRX_ARG_NONE) return UNDEFINED;
    int64_t value = (int64_t)binding->params[param].bits;
    return value < 0 && binding->plan->params[param].type == TIRX_U64 ? UNDEFINED : value;
}

static int64_t node_value(const Binding *binding, const PlanNode *node) {
    const int64_t *values = binding->values;
    switch (node->op) {
    case PLAN_CONST: return node->value;
    case PLAN_DIM: return binding->dims[node->a];
    case PLAN_STRIDE: return stride_value(binding, node->a, node->b);
    case PLAN_SCALAR: return scalar_value(binding, node->a);
    case PLAN_SM_COUNT: return binding->capacity.sm_count;
    case PLAN_RESIDENT_CLUSTERS: return binding->capacity.resident_clusters;
    case PLAN_SELECT:
        if (values[node->a] == UNDEFINED) return UNDEFINED;
        return values[values[node->a] ? node->b : node->c];
    default:
        if (values[node->a] == UNDEFINED || values[node->b] == UNDEFINED) return UNDEFINED;
        return binary(node->op, values[node->a], values[node->b]);
    }
}

void tx_evaluate(Binding *binding) {
    const Plan *plan = binding->plan;
    for (uint32_t i = 0; i < plan->node_count; i++)
        binding->values[i] = node_value(binding, &plan->nodes[i]);
}
