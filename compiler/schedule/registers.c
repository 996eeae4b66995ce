/* registers.c: share the register file among the roles. */
#include "schedule/registers.h"

enum { MOST_REGISTERS = 240 };
/* A thread of the load or MMA role needs few, unless it moves data itself. */
enum { ISSUING_REGISTERS = 40, COPYING_REGISTERS = 72, FEWEST_REGISTERS = 32 };

/* The tensor cores' accumulators want all the registers that the other roles can spare. */
Budget tx_budget_registers(const Plan *plan) {
    const Kernel *kernel = plan->kernel;
    bool has_gemm = plan->mmas.count > 0;
    TX_EACH_STMT (s, &kernel->body) has_gemm |= tx_is_op(s, OP_GEMM);
    if (!has_gemm || kernel->warps % TX_WARPGROUP_WARPS != 0) return (Budget){0};
    int groups = kernel->warps / TX_WARPGROUP_WARPS;
    int helper_groups = (tx_helper_warps(plan) + TX_WARPGROUP_WARPS - 1) / TX_WARPGROUP_WARPS;
    int even = TX_REGISTER_FILE / ((groups + helper_groups) * TX_WARPGROUP_THREADS) /
               TX_REGISTER_STEP * TX_REGISTER_STEP;
    Budget budget = {.helpers = tx_is_filled_by(plan, FILL_THREADS) ? COPYING_REGISTERS
                                : groups > 2                        ? FEWEST_REGISTERS
                                                                    : ISSUING_REGISTERS};
    int left = even * (groups + helper_groups) - budget.helpers * helper_groups;
    budget.compute = left / groups / TX_REGISTER_STEP * TX_REGISTER_STEP;
    if (budget.compute > MOST_REGISTERS) budget.compute = MOST_REGISTERS;
    return budget.compute > even ? budget : (Budget){0};
}
