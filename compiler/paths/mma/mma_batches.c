/* mma_batches.c: mma_commit and mma_wait. On sm_90a a warpgroup closes a batch and later waits for
 * it; on sm_100a a batch arrives on an mbarrier, for anyone to wait on. */
#include "ir/walk.h"
#include "paths/mma/gemm.h"

static void hold(Lowering *l, const View *view, bool is_accumulator) {
    if (view->buffer->space != SPACE_FRAGMENT) return;
    for (int i = 0; i < l->held_fragments.count; i++) {
        HeldFragment *held = &l->held_fragments.at[i];
        if (held->buffer != view->buffer) continue;
        held->is_accumulator |= is_accumulator;
        return;
    }
    VEC_PUSH(l->kernel->job, &l->held_fragments,
             (HeldFragment){.buffer = view->buffer, .is_accumulator = is_accumulator});
}

void tx_find_held_fragments(Lowering *l) {
    TX_EACH_STMT (s, &l->kernel->body) {
        if (!tx_is_op(s, OP_GEMM_ASYNC)) continue;
        hold(l, tx_view_operand(s->value, GEMM_ACC), true);
        hold(l, tx_view_operand(s->value, GEMM_A), false);
    }
}

static void require_warpgroups(const Lowering *l, const Stmt *s) {
    if (l->scope.threads % TX_WARPGROUP_THREADS == 0) return;
    tx_fail(l->kernel->job, s->loc,
            "on sm_90a `%s` needs whole warpgroups of 128 threads, but this scope has %d",
            tx_op_info(s->value->op)->spelling, l->scope.threads);
}

void tx_lower_mma_commit(Lowering *l, Stmt *s) {
    Job *job = l->kernel->job;
    const View *barrier = tx_view_operand(s->value, 0);
    Expr *multicast = s->value->args[1];
    if (l->kernel->target->has_wgmma) {
        if (barrier || multicast)
            tx_fail(job, s->loc,
                    "on sm_90a `mma_commit` takes no barrier: wait with mma_wait(n), then arrive");
        require_warpgroups(l, s);
        tx_emit_wgmma_commit(&l->b);
        return;
    }
    if (!barrier)
        tx_fail(job, s->loc, "on sm_100a `mma_commit` needs the mbarrier that it is to arrive on");
    int ctas = tx_cluster_size(l->kernel);
    if (multicast && (multicast->facts.max < 1 || multicast->facts.min >= 1 << ctas))
        tx_fail(job, s->loc, "`multicast` is a mask of the cluster's %d ranks, from 1 to %d", ctas,
                (1 << ctas) - 1);
    Builder one = tx_build_elected(l);
    tx_emit_tcgen05_commit(l, &one, barrier, ctas > 1 ? multicast : NULL);
}

enum { FEW_FRAGMENTS = 6 };

typedef enum Sight { SIGHT_NONE, SIGHT_UNUSED, SIGHT_USED } Sight;

static bool mark_use(void *context, Expr *e) {
    bool *is_used = context;
    if (e->op == OP_VIEW) is_used[e->view->buffer->id] = true;
    if (e->op == OP_READ) is_used[e->args[0]->buffer->id] = true;
    return !e->is_stable;
}

/* By buffer: whether it is declared at the statement, and whether it may be used after it. */
static const Sight *look_around(Kernel *kernel, Stmt *s) {
    Sight *sights = NEW_ARRAY(kernel->job, Sight, kernel->buffers.count);
    bool *is_used = NEW_ARRAY(kernel->job, bool, kernel->buffers.count);
    for (; s; s = tx_parent(s)) {
        for (Stmt *later = tx_is_loop(s) ? s : s->next; later; later = later->next)
            for (Stmt *inner = later; inner; inner = tx_next_under(later, inner))
                tx_visit_stmt(inner, mark_use, is_used);
        for (const Stmt *d = s->prev; d; d = d->prev)
            if (d->kind == STMT_DECLARE)
                sights[d->buffer->id] = is_used[d->buffer->id] ? SIGHT_USED : SIGHT_UNUSED;
    }
    return sights;
}

/* Which batch a fragment belongs to can depend on the path taken, so the wait takes all in sight.
 * Its text names none of them, and ptxas sees no use. But LLVM's time grows with waits times
 * fragments, so where those are many, accumulators that are done with are left out. */
void tx_lower_mma_wait(Lowering *l, Stmt *s) {
    Job *job = l->kernel->job;
    if (!l->kernel->target->has_wgmma)
        tx_fail(job, s->loc,
                "sm_100a has no `mma_wait`: call mma_commit(barrier), and wait on that barrier");
    require_warpgroups(l, s);
    VEC(HeldFragment) visible = {0};
    const Sight *sights = look_around(l->kernel, s);
    for (int i = 0; i < l->held_fragments.count; i++) {
        HeldFragment held = l->held_fragments.at[i];
        bool must_be_used = held.is_accumulator && l->held_fragments.count > FEW_FRAGMENTS;
        if (sights[held.buffer->id] >= (must_be_used ? SIGHT_USED : SIGHT_UNUSED))
            VEC_PUSH(job, &visible, held);
    }
    tx_emit_wgmma_wait(&l->b, (int)s->value->args[0]->integer, visible.at, visible.count);
}
