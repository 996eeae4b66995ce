/* unroll_fills.c: unroll the inner loops that only fill shared memory, so that each of their copies
 * has a constant place, and the loads that fill a buffer stand in the block that uses it.
 *
 *   before:  for i in range(2): copy(s[16 * i : 16 * i + 16], X[Table[2 * j + i]])
 *   after:   copy(s[0:16], X[Table[2 * j]]);  copy(s[16:32], X[Table[2 * j + 1]]) */
#include "analysis/dependence.h"
#include "ir/unroll.h"
#include "schedule/plan.h"

/* The copies of the loop's body, or 0 if it does more than load and name values. */
static int count_loads(const Stmt *loop) {
    int loads = 0;
    for (const Stmt *s = loop->body.first; s; s = s->next) {
        if (tx_is_load_into(s, SPACE_SHARED))
            loads++;
        else if (s->kind != STMT_LET || (tx_op_info(s->value->op)->effects & FX_EFFECT))
            return 0;
    }
    return loads;
}

/* Inner loops go first, so that a nest of them is unrolled whole. */
void tx_unroll_fills(Kernel *kernel) {
    int64_t budget = TX_MAX_UNROLLED_LOADS;
    StmtList stmts = tx_list_stmts(kernel->job, &kernel->body);
    for (int i = stmts.count - 1; i >= 0; i--) {
        Stmt *loop = stmts.at[i];
        int64_t trips = tx_unrollable_trips(loop), loads = trips ? count_loads(loop) : 0;
        if (loads == 0 || (trips - 1) * loads >= budget || !tx_pipelined_loop(loop)) continue;
        budget -= (trips - 1) * loads;
        tx_unroll(kernel, loop);
    }
}
