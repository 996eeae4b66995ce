/* resident_operands.c: reads a gemm's A once, before a loop that does not change it, if there are
 * registers to keep it in. Each wgmma then takes a third less from shared memory.
 *
 *   before:  for j in pipelined(n):       after:  q_regs = load(q)
 *                gemm(s, q, k.T)                  for j in pipelined(n):
 *                                                     gemm(s, q_regs, k.T) */
#include "schedule/resident_operands.h"

#include "analysis/dependence.h"
#include "analysis/pressure.h"
#include "ir/tiles.h"
#include "paths/mma/mma.h"
#include "paths/path.h"
#include "schedule/registers.h"
#include "support/numbers.h"
#include "support/text.h"

enum { USUAL_REGISTERS = 232 };

static bool is_invariant(Kernel *kernel, Stmt *loop, Expr *a) {
    const Buffer *buffer = a->view->buffer;
    TX_EACH_STMT (s, &loop->body)
        if (s->buffer == buffer) return false;
    for (int d = 0; d < buffer->shape.rank; d++)
        if (!a->view->start[d]->is_stable) return false;
    return buffer->space == SPACE_SHARED && !tx_view_has_edges(a->view) && !a->view->peer &&
           !tx_uses_var_of(a, loop) && !tx_writes(kernel->job, loop, buffer) &&
           !tx_find_address(kernel, buffer);
}

static bool takes_wgmma(const Site *site) {
    return tx_find_path(site) == &tx_wgmma_path;
}

static void keep_operand(Kernel *kernel, Stmt *loop, Stmt *gemm) {
    Expr *a = gemm->value->args[GEMM_A];
    Site site = tx_site(kernel, gemm);
    Layout layout;
    if (site.scope.owner || tx_dtype_bytes(a->type.dtype) != 2 || !is_invariant(kernel, loop, a) ||
        !takes_wgmma(&site) || tx_mma_operand_layout(&site, GEMM_A, SPACE_FRAGMENT, &layout) ||
        tx_layout_span(&layout, AXIS_TX) < site.scope.threads)
        return;
    Builder b = tx_build_before(kernel, loop);
    b.loc = gemm->loc;
    const char *name = tx_format(b.job, "%s_regs", a->view->buffer->name);
    Buffer *resident = tx_declare(&b, name, SPACE_FRAGMENT, a->type);
    Stmt *declaration = loop->prev;
    tx_set_layout(kernel, resident, &layout);
    TX_EMIT(&b, OP_COPY, tx_whole(&b, resident), a);
    Expr *from_shared = gemm->value;
    site.op = gemm->value = tx_with_operand(&b, from_shared, GEMM_A, tx_whole(&b, resident));
    /* The gain of 3% is not worth the last registers, whose loss costs far more. */
    int room = (int)tx_min64(tx_most_compute_registers(kernel), USUAL_REGISTERS);
    if (takes_wgmma(&site) && tx_overlapped_need(kernel) <= room) {
        tx_remark(b.job, gemm->loc, "`%s` is read into registers once, before the loop",
                  a->view->buffer->name);
        return;
    }
    gemm->value = from_shared;
    tx_remove(declaration->next);
    tx_remove(declaration);
}

void tx_keep_operands_in_registers(Kernel *kernel) {
    enum { MOST_TRIED = 8 }; /* each takes a survey of the kernel */
    if (!kernel->specialize || !kernel->target->has_wgmma) return;
    int tried = 0;
    TX_EACH_STMT (s, &kernel->body)
        if (tx_is_op(s, OP_GEMM) && tx_parent(s) && tx_parent(s)->stages > 0 &&
            tried++ < MOST_TRIED)
            keep_operand(kernel, tx_parent(s), s);
}
