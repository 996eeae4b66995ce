/* local_tiles.c: finds the tiles that each thread holds whole.
 *
 *   before: y = x * 2                       x is a local array, and y a fragment
 *   after:  y = local(f32[4]); y[:] = x * 2 */
#include "legalize/steps.h"

/* Whether `s` gives a named tile its value, as `y = x * 2` does. */
static bool defines(const Stmt *s, const Buffer *buffer) {
    const Stmt *before = s->prev;
    while (before && before->kind == STMT_LET) before = before->prev;
    return before && before->kind == STMT_DECLARE && before->buffer == buffer;
}

/* What is computed from a local array is local, and so is a fragment of a single thread. */
void tx_find_local_tiles(Kernel *kernel) {
    TX_EACH_STMT (s, &kernel->body) {
        if (s->kind == STMT_DECLARE && s->buffer->space == SPACE_FRAGMENT && !s->buffer->layout &&
            tx_scope_of(kernel, s).threads == 1)
            s->buffer->space = SPACE_LOCAL;
        if (!tx_is_per_thread(s)) continue;
        if (tx_is_gemm(s))
            tx_fail(kernel->job, s->loc,
                    "`gemm` works on tiles of a whole scope, and a local array is one thread's");
        if (!tx_is_op(s, OP_ASSIGN) && !tx_is_op(s, OP_COPY)) continue;
        Buffer *dst = s->value->args[0]->view->buffer;
        if (dst->space != SPACE_FRAGMENT && dst->space != SPACE_TMEM) continue;
        if (dst->space == SPACE_TMEM || dst->layout || !defines(s, dst))
            tx_fail(kernel->job, s->loc,
                    "each thread has its own local array, so one cannot be written to `%s`, which "
                    "the threads hold together: go through shared memory",
                    dst->name);
        dst->space = SPACE_LOCAL;
    }
}
