/* unroll_slices.c: unrolls a short loop whose index picks a part of a fragment. Registers cannot be
 * indexed at run time, so the whole fragment would otherwise go through shared memory.
 *
 *   before: for c in range(2): copy(D[c], t[:, 64 * c : 64 * c + 64])
 *   after:  copy(D[0], t[:, 0:64]); copy(D[1], t[:, 64:128]) */
#include "ir/unroll.h"
#include "legalize/steps.h"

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

static bool is_short(Stmt *loop) {
    int64_t trips = tx_unrollable_trips(loop), statements = 0;
    if (trips == 0) return false;
    TX_EACH_STMT (s, &loop->body) statements += s->kind != STMT_LET && s->kind != STMT_DECLARE;
    return trips * statements <= MAX_UNROLLED_STATEMENTS;
}

/* Inner loops go first, so that the limit counts what they have become. */
void tx_unroll_slices(Kernel *kernel) {
    StmtList stmts = tx_list_stmts(kernel->job, &kernel->body);
    for (int i = stmts.count - 1; i >= 0; i--)
        if (is_short(stmts.at[i]) && picks_registers(kernel->job, stmts.at[i]))
            tx_unroll(kernel, stmts.at[i]);
}
