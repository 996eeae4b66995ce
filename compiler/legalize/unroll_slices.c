/* unroll_slices.c: unrolls a short loop whose index picks a part of a fragment. Registers cannot be
 * indexed at run time, so the whole fragment would otherwise go through shared memory.
 *
 *   before: for c in range(2): copy(D[c], t[:, 64 * c : 64 * c + 64])
 *   after:  copy(D[0], t[:, 0:64]); copy(D[1], t[:, 64:128]) */
#include "legalize/steps.h"
#include "support/numbers.h"

enum { MAX_UNROLLED_STATEMENTS = 256 };

typedef struct Search {
    const Var *index;
    bool is_found;
} Search;

static bool find_index(void *context, Expr *e) {
    Search *search = context;
    if (e->op != OP_VAR) return !search->is_found;
    search->is_found |= e->var == search->index;
    tx_visit(e->var->value, find_index, context);
    return false;
}

static bool picks_registers(Job *job, Stmt *loop) {
    AccessList accesses = tx_accesses(job, loop);
    Search search = {.index = loop->var};
    for (const Access *a = accesses.at; a != VEC_END(&accesses); a++) {
        const Buffer *buffer = a->view->buffer;
        if (buffer->space != SPACE_FRAGMENT || a->view->rank == 0) continue;
        for (int d = 0; d < buffer->shape.rank; d++)
            tx_visit(a->view->start[d], find_index, &search);
    }
    return search.is_found;
}

/* The number of iterations, or 0 if the loop is to stay. */
static int64_t unrolled_count(Job *job, Stmt *loop) {
    int64_t start, stop, step, statements = 0;
    if (loop->kind != STMT_FOR || loop->stages > 0 || loop->var->type.dtype != DT_I32 ||
        !tx_is_constant(loop->start, &start) || !tx_is_constant(loop->value, &stop) ||
        !tx_is_constant(loop->step, &step))
        return 0;
    TX_EACH_STMT (s, &loop->body) {
        if (tx_is_jump(s) && tx_enclosing_loop(s) == loop) return 0;
        statements += s->kind != STMT_LET && s->kind != STMT_DECLARE;
    }
    int64_t count = tx_ceil_div64(stop - start, step);
    return count * statements <= MAX_UNROLLED_STATEMENTS && picks_registers(job, loop) ? count : 0;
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

/* Inner loops go first, so that the limit counts what they have become. */
void tx_unroll_slices(Kernel *kernel) {
    StmtList stmts = tx_list_stmts(kernel->job, &kernel->body);
    for (int i = stmts.count - 1; i >= 0; i--) {
        Stmt *loop = stmts.at[i];
        int64_t count = unrolled_count(kernel->job, loop);
        if (count <= 0) continue;
        Builder b = tx_build_before(kernel, loop);
        for (int64_t k = 0; k < count; k++)
            emit_iteration(&b, loop, loop->start->integer + k * loop->step->integer);
        tx_remove(loop);
    }
}
