/* ping_pong.c: let the compute role's warpgroups take turns at the tensor cores.
 *
 * Left alone they run in step: all issue MMAs, and then all do elementwise work. With a turn that
 * goes round, one's elementwise work runs beside another's MMAs.
 *
 *   before:  gemm_async(...)      after:  turn[g].sync()
 *            gemm_async(...)              gemm_async(...);  gemm_async(...)
 *                                         turn[g + 1].arrive() */
#include "analysis/dependence.h"
#include "schedule/order.h"

enum { EVERY_GROUP = -1 };

/* The barriers on which the warpgroups get their turns. */
static Buffer *declare_turns(Plan *plan) {
    int groups = plan->kernel->warps / TX_WARPGROUP_WARPS;
    if (plan->turns) return plan->turns;
    Builder top = tx_build_at_top(plan->kernel);
    plan->turns =
        tx_declare_barriers(&top, "turn", SPACE_NAMED_BARRIER, groups, 2 * TX_WARPGROUP_THREADS);
    return plan->turns;
}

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

/* Whether all warpgroups surely meet after `s` before any of them can use the turns again. */
static bool meets_before_next_turn(const Plan *plan, Stmt *s) {
    for (; !tx_is_op(s, OP_SYNC); s = s->next) {
        while (!s->next && tx_parent(s)->kind == STMT_IF) s = tx_parent(s);
        if (!s->next) return tx_parent(s)->kind == STMT_ROLE;
        if (tx_mentions(s->next, plan->turns) || tx_exits(plan->job, s->next).count > 0)
            return false;
    }
    return true;
}

void tx_play_ping_pong(Plan *plan, Stmt *loop, Stmt *first, Stmt *last) {
    Kernel *kernel = plan->kernel;
    Buffer *turns = declare_turns(plan);
    Builder b = tx_build_before(kernel, loop);
    emit_turn(&b, turns, OP_ARRIVE, turns->shape.extent[0] - 1);
    b = tx_build_before(kernel, first);
    emit_turn(&b, turns, OP_MEET, EVERY_GROUP);
    b = tx_build_after(kernel, last);
    emit_turn(&b, turns, OP_ARRIVE, EVERY_GROUP);
    b = tx_build_after(kernel, loop);
    emit_turn(&b, turns, OP_MEET, 0); /* takes back the turn that the last iteration gave */
    /* Else the last warpgroup could give the next loop's first turn before this one is taken, and
     * its two arrivals would complete the barrier between them. */
    if (!meets_before_next_turn(plan, b.before ? b.before->prev : b.block->last))
        tx_emit_bare(&b, OP_SYNC);
}
