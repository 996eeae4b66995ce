/* ping_pong.c: let the compute role's warpgroups take turns at the tensor cores.
 *
 * Left alone they run in step: all issue MMAs, and then all do elementwise work. With a turn that
 * goes round, one's elementwise work runs beside another's MMAs.
 *
 *   before:  gemm_async(...)      after:  turn[g].sync()
 *            gemm_async(...)              gemm_async(...);  gemm_async(...)
 *                                         turn[g + 1].arrive() */
#include "schedule/order.h"

enum { EVERY_GROUP = -1 };

/* Each warpgroup waits for its turn (OP_MEET), or gives the next one's (OP_ARRIVE); or only
 * one does. */
static void emit_turn(Builder *at, Buffer *turns, Op op, int only) {
    Stmt *each = tx_each(at, "g", LEVEL_WARPGROUP);
    Builder b = tx_build_inside(at->kernel, each);
    Expr *group = tx_ref(&b, each->var);
    if (only != EVERY_GROUP) {
        b = tx_build_if(&b, tx_op_k(&b, OP_EQ, group, only));
        group = tx_i32(&b, only);
    }
    if (op == OP_ARRIVE)
        group = tx_op_k(&b, OP_MOD, tx_op_k(&b, OP_ADD, group, 1), turns->shape.extent[0]);
    TX_EMIT(&b, op, tx_barrier_at(&b, turns, group));
}

/* The turn goes round through all the loops of the role, so the warpgroups stay apart from one
 * tile to the next, and one's epilogue runs under another's MMAs. The last gives the first its turn
 * at the start, and the first takes back the one that is left at the end. */
static void set_up_turns(Plan *plan, Stmt *role) {
    int groups = plan->kernel->warps / TX_WARPGROUP_WARPS;
    Builder b = tx_build_at_top(plan->kernel);
    plan->turns =
        tx_declare_barriers(&b, "turn", SPACE_NAMED_BARRIER, groups, 2 * TX_WARPGROUP_THREADS);
    b = tx_build_before(plan->kernel, role->body.first);
    emit_turn(&b, plan->turns, OP_ARRIVE, groups - 1);
    b = tx_build_inside(plan->kernel, role);
    emit_turn(&b, plan->turns, OP_MEET, 0);
}

void tx_play_ping_pong(Plan *plan, Stmt *first, Stmt *last) {
    if (!plan->turns) set_up_turns(plan, tx_enclosing(first, STMT_ROLE));
    Builder b = tx_build_before(plan->kernel, first);
    emit_turn(&b, plan->turns, OP_MEET, EVERY_GROUP);
    b = tx_build_after(plan->kernel, last);
    emit_turn(&b, plan->turns, OP_ARRIVE, EVERY_GROUP);
}
