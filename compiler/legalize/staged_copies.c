/* staged_copies.c: a value that several gemms read from shared memory is put there once.
 *
 *   before: gemm(dk, ds, q)        after: copy(ds_shared, ds); gemm(dk, ds_shared, q)
 *           gemm(dq, ds.T, k)             gemm(dq, ds_shared.T, k) */
#include "analysis/dependence.h"
#include "ir/storage.h"
#include "legalize/steps.h"

typedef struct Inputs {
    const Kernel *kernel;
    VEC(const Buffer *) buffers;
    bool may_change_unseen;
} Inputs;

static bool note_input(void *context, Expr *e) {
    Inputs *inputs = context;
    if (e->is_stable) return false;
    inputs->may_change_unseen |= !tx_is_tile(e);
    if (e->op != OP_VIEW) return true;
    const Buffer *buffer = e->view->buffer;
    inputs->may_change_unseen |= buffer->space != SPACE_FRAGMENT && buffer->space != SPACE_TMEM &&
                                 !tx_is_constant_tensor(inputs->kernel, buffer);
    VEC_PUSH(inputs->kernel->job, &inputs->buffers, buffer);
    return true;
}

/* After one of these, what another role or an engine has written may show. */
static bool synchronizes(const Stmt *s) {
    return s->value &&
           (s->value->op == OP_ASM || (tx_op_info(s->value->op)->effects & (FX_SYNC | FX_ASYNC)));
}

/* Whether the copy holds its value when `gemm`, a later statement of its block, begins. */
static bool is_current(Kernel *kernel, const StagedCopy *staged, const Stmt *gemm) {
    Inputs inputs = {.kernel = kernel};
    tx_visit(staged->value, note_input, &inputs);
    if (inputs.may_change_unseen) return false;
    for (Stmt *s = staged->gemm; s != gemm; s = s->next) {
        if (tx_find_under(s, synchronizes)) return false;
        for (int i = 0; i < inputs.buffers.count; i++)
            if (tx_writes(kernel->job, s, inputs.buffers.at[i])) return false;
    }
    return true;
}

static Expr *transposed(Builder *b, const Expr *e) {
    View view = *e->view;
    tx_view_transpose(b, &view);
    return tx_view_expr(b, &view);
}

Expr *tx_find_staged_copy(Builder *b, const StagedCopies *copies, const StagedCopy *wanted) {
    Expr *flipped = wanted->value->op == OP_VIEW ? transposed(b, wanted->value) : NULL;
    for (int i = copies->count - 1; i >= 0; i--) {
        const StagedCopy *staged = &copies->at[i];
        bool is_flipped = staged->contiguous != wanted->contiguous;
        if (staged->gemm->parent != wanted->gemm->parent ||
            !tx_expr_equal(staged->value, is_flipped ? flipped : wanted->value))
            continue;
        if (!is_current(b->kernel, staged, wanted->gemm)) return NULL; /* nor is any earlier one */
        return is_flipped ? transposed(b, staged->copy) : staged->copy;
    }
    return NULL;
}
