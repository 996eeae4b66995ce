/* spaces.c: settles the memory space of the tiles whose declaration leaves it open.
 *
 *   before: acc = accumulator(f32[128, 256])
 *   after:  acc = tmem(f32[128, 256]); acc[:] = 0         or the same with fragment(...) */
#include "legalize/steps.h"

static bool is_tmem_layout(const Layout *layout) {
    return tx_layout_uses(layout, AXIS_TLANE) || tx_layout_uses(layout, AXIS_TCOL);
}

/* Whether some gemm accumulates in the buffer, and tcgen05 can serve all that do. */
static bool suits_tcgen05(Kernel *kernel, const Stmt *declaration) {
    Buffer *buffer = declaration->buffer;
    Space declared = buffer->space;
    int gemms = 0, served = 0;
    buffer->space = SPACE_ACCUMULATOR;
    TX_EACH_STMT (s, declaration->parent) {
        if (!tx_is_gemm(s) || s->value->args[GEMM_ACC]->view->buffer != buffer) continue;
        Site site = tx_site(kernel, s);
        Layout layout;
        gemms++;
        served += tx_mma_unit(&site) == MMA_TCGEN05 &&
                  !tx_mma_operand_layout(&site, GEMM_ACC, SPACE_TMEM, &layout);
    }
    buffer->space = declared;
    return gemms > 0 && served == gemms;
}

static bool belongs_in_tmem(Kernel *kernel, const Stmt *declaration) {
    const Buffer *buffer = declaration->buffer;
    if (buffer->layout) return buffer->space == SPACE_ACCUMULATOR && is_tmem_layout(buffer->layout);
    Type type = tx_tile_type(buffer->dtype, buffer->shape);
    return kernel->target->has_tmem && suits_tcgen05(kernel, declaration) &&
           tx_fits_in_tmem(kernel, tx_scope_of(kernel, declaration), type);
}

/* A fragment that gemms accumulate in moves to TMEM too: on sm_100a that is where they are fast. */
void tx_place_accumulators(Kernel *kernel) {
    TX_EACH_STMT (s, &kernel->body) {
        if (s->kind != STMT_DECLARE) continue;
        Buffer *buffer = s->buffer;
        Space declared = buffer->space;
        if (declared != SPACE_ACCUMULATOR && declared != SPACE_FRAGMENT) continue;
        buffer->space = belongs_in_tmem(kernel, s) ? SPACE_TMEM : SPACE_FRAGMENT;
        if (buffer->space == SPACE_TMEM && !kernel->target->has_tmem)
            tx_fail(kernel->job, s->loc, "`%s` has a TMEM layout, but %s has no TMEM", buffer->name,
                    kernel->target->name);
        if (declared != SPACE_ACCUMULATOR) continue;
        tx_remark(kernel->job, s->loc, "`%s` lives in %s", buffer->name,
                  buffer->space == SPACE_TMEM ? "TMEM" : "registers");
        Builder b = tx_build_after(kernel, s);
        TX_EMIT(&b, OP_ASSIGN, tx_whole(&b, buffer), tx_int(&b, buffer->dtype, 0));
    }
}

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
