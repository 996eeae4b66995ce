/* unroll.c: replacing a loop of constant bounds by its iterations. */
#include "ir/unroll.h"

#include "support/numbers.h"

int64_t tx_unrollable_trips(const Stmt *loop) {
    int64_t start, stop, step;
    if (loop->kind != STMT_FOR || loop->stages > 0 || loop->var->type.dtype != DT_I32 ||
        !tx_is_constant(loop->start, &start) || !tx_is_constant(loop->value, &stop) ||
        !tx_is_constant(loop->step, &step))
        return 0;
    TX_EACH_STMT (s, &loop->body)
        if (tx_is_jump(s) && tx_enclosing_loop(s) == loop) return 0;
    return tx_max64(tx_ceil_div64(stop - start, step), 0);
}

static Expr *fold_name(void *context, Builder *b, Expr *e) {
    (void)context, (void)b;
    bool is_known = e->op == OP_VAR && tx_is_constant(e->var->value, NULL);
    return is_known ? e->var->value : e;
}

static void emit_iteration(Builder *b, const Stmt *loop, int64_t index) {
    Builder draft = tx_build_if(b, tx_bool(b, false));
    Substitution map = {0};
    tx_map_var(b->job, &map, loop->var, tx_i32(b, index));
    tx_clone_block(&draft, &loop->body, &map);
    TX_EACH_STMT (s, draft.block) tx_rewrite_stmt(b->kernel, s, fold_name, NULL);
    tx_move_all(b, draft.block);
}

void tx_unroll(Kernel *kernel, Stmt *loop) {
    Builder b = tx_build_before(kernel, loop);
    for (int64_t k = 0, trips = tx_unrollable_trips(loop); k < trips; k++)
        emit_iteration(&b, loop, loop->start->integer + k * loop->step->integer);
    tx_remove(loop);
}
