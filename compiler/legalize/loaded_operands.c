/* loaded_operands.c: a tile that is loaded only for gemms to read goes straight to shared memory,
 * where it would otherwise pass through that on its way to the tensor cores.
 *
 *   before: b = load(B[k]); gemm(acc, a, b)
 *   after:  b = shared(...); copy(b, B[k]); gemm(acc, a, b)
 *
 * An A that is loaded outside pipelined loops stays in registers, from which gemms can read it,
 * unless a wgmma reads it only once: its layout there takes loads of 4 bytes. */
#include "analysis/dependence.h"
#include "legalize/steps.h"
#include "memory/allocator.h"

typedef struct Candidate {
    Stmt *load;
    StmtList gemms;
    bool is_transposed; /* the tensor is contiguous along its first dimension */
    bool gains, is_refused;
} Candidate;

static bool is_in_pipelined_loop(const Stmt *s) {
    while (s && s->stages == 0) s = tx_enclosing_loop(s);
    return s != NULL;
}

static bool note_load(Candidate *c, Stmt *s) {
    if (c->load || !tx_is_op(s, OP_COPY) || s->value->args[COPY_DISPATCH] ||
        !tx_is_view_in(s->value->args[COPY_SRC], SPACE_GLOBAL))
        return false;
    const View *src = tx_src_of(s);
    int contiguous = tx_view_dim_along(src, src->buffer->shape.rank - 1);
    if (contiguous < 0 || !tx_type_equal(s->value->args[0]->type, s->value->args[1]->type))
        return false;
    c->load = s;
    c->is_transposed = tx_dst_of(s)->along[contiguous] == 0;
    c->gains = is_in_pipelined_loop(s);
    return true;
}

/* Only 16-bit types may be stored with another dimension than K last. */
static bool note_gemm(Job *job, Candidate *c, const Access *access) {
    if (!c->load || !tx_is_op(access->stmt, OP_GEMM)) return false;
    bool is_b = tx_view_operand(access->stmt->value, GEMM_B) == access->view;
    bool is_scales = tx_view_operand(access->stmt->value, GEMM_SCALE_A) == access->view ||
                     tx_view_operand(access->stmt->value, GEMM_SCALE_B) == access->view;
    if (!is_b && !is_scales && tx_view_operand(access->stmt->value, GEMM_A) != access->view)
        return false;
    if (!tx_is_listed(c->gemms, access->stmt)) VEC_PUSH(job, &c->gemms, access->stmt);
    bool is_packed = tx_is_packed(access->view->dtype);
    c->gains |= is_b || is_scales || is_packed;
    if (is_scales || is_packed) return !c->is_transposed || !is_packed;
    return tx_dtype_bytes(access->view->dtype) == 2 ||
           access->view->along[is_b ? 0 : 1] == (c->is_transposed ? 0 : 1);
}

static bool is_for_one_wgmma(const Kernel *kernel, const Candidate *c) {
    const Stmt *gemm = c->gemms.at[0];
    return kernel->target->has_wgmma && c->gemms.count == 1 && !gemm->value->args[GEMM_DISPATCH] &&
           tx_enclosing_loop(gemm) == tx_enclosing_loop(c->load);
}

static bool is_plain_fragment(const View *view) {
    const Buffer *buffer = view->buffer;
    return buffer->space == SPACE_FRAGMENT && !buffer->layout && buffer->shape.rank == 2 &&
           view->rank == 2 && (view->dtype == buffer->dtype || tx_is_packed(view->dtype)) &&
           tx_view_is_whole(view);
}

static void turn(Kernel *kernel, Buffer *buffer, const Candidate *c) {
    buffer->shape = (Shape){2, {buffer->shape.extent[1], buffer->shape.extent[0]}};
    tx_rewrite_stmt(kernel, c->load, tx_turn_view, buffer);
    for (int i = 0; i < c->gemms.count; i++)
        tx_rewrite_stmt(kernel, c->gemms.at[i], tx_turn_view, buffer);
}

void tx_load_operands_to_shared(Kernel *kernel) {
    Job *job = kernel->job;
    Candidate *candidates = NEW_ARRAY(job, Candidate, kernel->buffers.count);
    AccessList accesses = tx_block_accesses(job, &kernel->body);
    for (const Access *a = accesses.at; a != VEC_END(&accesses); a++) {
        Candidate *c = &candidates[a->view->buffer->id];
        if (c->is_refused) continue;
        c->is_refused = !is_plain_fragment(a->view) ||
                        !(a->writes ? note_load(c, a->stmt) : note_gemm(job, c, a));
    }
    VEC(Buffer *) moved = {0};
    for (int id = 0; id < kernel->buffers.count; id++) {
        const Candidate *c = &candidates[id];
        if (c->is_refused || c->gemms.count == 0 || !(c->gains || is_for_one_wgmma(kernel, c)))
            continue;
        kernel->buffers.at[id]->space = SPACE_SHARED;
        VEC_PUSH(job, &moved, kernel->buffers.at[id]);
    }
    bool fits = moved.count == 0 || tx_fits(kernel, SPACE_SHARED, (Forecast){0});
    for (Buffer **buffer = moved.at; buffer != VEC_END(&moved); buffer++) {
        if (!fits)
            (*buffer)->space = SPACE_FRAGMENT;
        else if (candidates[(*buffer)->id].is_transposed)
            turn(kernel, *buffer, &candidates[(*buffer)->id]);
    }
}
