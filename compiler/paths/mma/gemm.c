/* gemm.c: taking a gemm apart, and the rules that hold for every unit. */
#include "paths/mma/gemm.h"

const char *tx_gemm(const Site *site, Gemm *g) {
    const Expr *op = site->op;
    Kernel *kernel = site->kernel;
    if (op->op != OP_GEMM && op->op != OP_GEMM_ASYNC) return "it only multiplies matrices";
    *g = (Gemm){
        .site = site,
        .job = kernel->job,
        .expressions = tx_build_at_end(kernel, &kernel->body, site->loc),
        .m = op->args[GEMM_ACC]->type.shape.extent[0],
        .n = op->args[GEMM_ACC]->type.shape.extent[1],
        .k = op->args[GEMM_A]->type.shape.extent[1],
        .element_bytes = tx_dtype_bytes(op->args[GEMM_A]->type.dtype),
        .is_async = op->op == OP_GEMM_ASYNC,
        .accumulate = op->args[GEMM_ACCUMULATE],
    };
    for (int i = GEMM_ACC; i <= GEMM_B; i++) {
        g->view[i] = tx_view_operand(op, i);
        g->dtype[i] = op->args[i]->type.dtype;
    }
    g->ctas = g->is_async && tx_constant_or(op->args[GEMM_PAIR], 0) ? 2 : 1;
    if (!g->accumulate) g->accumulate = tx_bool(&g->expressions, true);

    const Target *target = kernel->target;
    g->form = tx_mma_form(target, tx_fastest_mma_unit(target), 8 * g->element_bytes);
    if (!g->form) return "the operands must be f16, bf16, e4m3, e5m2 or f32";
    g->step = g->form->depth;
    if (g->dtype[GEMM_ACC] != DT_F32)
        return tx_format(g->job, "the accumulator must be f32, not %s",
                         tx_dtype_name(g->dtype[GEMM_ACC]));
    return NULL;
}

bool tx_gemm_has(const Gemm *g, int operand, Space space) {
    return g->view[operand] && g->view[operand]->buffer->space == space;
}

const char *tx_gemm_operand_name(const Gemm *g, int operand) {
    static const char *const roles[] = {"the accumulator", "the first operand",
                                        "the second operand"};
    if (!g->view[operand]) return roles[operand];
    return tx_format(g->job, "%s, `%s`,", roles[operand], g->view[operand]->buffer->name);
}

const char *tx_gemm_place(Gemm *g, int operand, Placement *placement) {
    if (g->view[operand]->peer)
        return tx_format(g->job, "%s must be this CTA's own", tx_gemm_operand_name(g, operand));
    if (tx_view_place(&g->expressions, g->view[operand], placement)) return NULL;
    return tx_format(g->job,
                     "%s is cut across the blocks of its layout; start the slice at a "
                     "multiple of its length",
                     tx_gemm_operand_name(g, operand));
}

const char *tx_ptx_mma_type(DType dtype) {
    return dtype == DT_F32 ? "tf32" : tx_dtype_name(dtype);
}

const char *tx_whole_steps_rule(const Gemm *g) {
    if (g->k % g->step == 0) return NULL;
    return tx_format(g->job, "K must be a multiple of %d for %s, not %d", g->step,
                     tx_ptx_mma_type(g->dtype[GEMM_A]), g->k);
}
