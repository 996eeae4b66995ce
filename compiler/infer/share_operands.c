/* share_operands.c: a gemm's A that is computed in other threads than those that the tensor cores
 * take it from must pass through shared memory. Every unit can read it there, so it stays.
 *
 *   before: a_regs[:] = ds.T; gemm(dq, a_regs, k)          or with copy(a_tmem, a_regs) between
 *   after:  a_shared[:] = ds.T; gemm(dq, a_shared, k) */
#include "infer/steps.h"
#include "layout/fragment.h"

/* The statement that writes all of the view's buffer earlier in the block of `reader`, if nothing
 * but these two uses the buffer. */
static Stmt *sole_writer(const AccessList *accesses, const Stmt *reader, const Expr *view) {
    const Buffer *buffer = view->view->buffer;
    const Access *first = NULL;
    int count = 0;
    for (const Access *a = accesses->at; a != VEC_END(accesses); a++)
        if (a->view->buffer == buffer && count++ == 0) first = a;
    bool is_sole = count == 2 && !first->reads && first->stmt->parent == reader->parent &&
                   tx_view_equal(first->view, view->view) && !buffer->layout_is_written;
    return is_sole ? first->stmt : NULL;
}

/* Whether the assignment reads fragments as large as its destination, all too far away for
 * shuffles. */
static bool changes_threads(Kernel *kernel, Stmt *assignment) {
    Builder b = tx_build_before(kernel, assignment);
    const Expr *dst = assignment->value->args[0];
    Layout target, layout;
    if (!tx_view_fixed_layout(&b, dst->view, &target)) return false;
    ExprList operands = {0};
    tx_tile_operands(b.job, assignment->value->args[1], &operands);
    bool has_large = false;
    for (int i = 0; i < operands.count; i++) {
        if (!tx_shape_equal(operands.at[i]->type.shape, dst->type.shape)) continue;
        if (!tx_view_fixed_layout(&b, operands.at[i]->view, &layout) ||
            tx_layout_supplies(&layout, &target) ||
            tx_shuffles_between(dst->type.dtype, &layout, &target))
            return false;
        has_large = true;
    }
    return has_large;
}

static void remove_declaration(Kernel *kernel, const Stmt *writer) {
    tx_remove(tx_declarations(kernel)[writer->value->args[0]->view->buffer->id]);
}

static bool share(Kernel *kernel, const AccessList *accesses, Stmt *gemm) {
    Expr *a = gemm->value->args[GEMM_A];
    Stmt *writer = sole_writer(accesses, gemm, a), *to_tmem = NULL;
    if (writer && tx_is_op(writer, OP_COPY) && tx_tmem_operand(writer) == COPY_DST) {
        to_tmem = writer;
        writer = sole_writer(accesses, to_tmem, to_tmem->value->args[COPY_SRC]);
    }
    if (!writer || !tx_is_op(writer, OP_ASSIGN) ||
        !tx_is_view_in(writer->value->args[0], SPACE_FRAGMENT) ||
        tx_is_reduction(writer->value->args[1]) || !changes_threads(kernel, writer))
        return false;

    remove_declaration(kernel, writer);
    if (to_tmem) {
        remove_declaration(kernel, to_tmem);
        tx_remove(to_tmem);
    }
    Builder b = tx_build_before(kernel, writer);
    const char *name = tx_name_after(b.job, writer->value->args[1], "shared");
    Expr *shared = tx_temporary(&b, name, SPACE_SHARED, a->type);
    writer->value = tx_with_operand(&b, writer->value, 0, shared);
    gemm->value = tx_with_operand(&b, gemm->value, GEMM_A, shared);
    tx_remark(b.job, gemm->loc, "this gemm reads `a` from shared memory: other threads compute it");
    return true;
}

bool tx_share_operands(Kernel *kernel) {
    AccessList accesses = tx_block_accesses(kernel->job, &kernel->body);
    bool changed = false;
    TX_EACH_STMT (s, &kernel->body)
        if (tx_is_op(s, OP_GEMM)) changed |= share(kernel, &accesses, s);
    return changed;
}
