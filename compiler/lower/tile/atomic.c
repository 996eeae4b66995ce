/* atomic.c: atomic_add on tensors and shared memory. A tile is added once an element, by the thread
 * that owns it, in vectors where there are such, and is clipped at a tensor's edges. */
#include "lower/tile/registers.h"
#include "lower/tile/tile.h"
#include "paths/common/edges.h"

static void check_target(Builder *b, const View *view) {
    DType dtype = view->dtype;
    bool has_instruction = tx_dtype_bytes(dtype) >= (tx_is_float(dtype) ? 2 : 4);
    if (!has_instruction)
        tx_fail(b->job, b->loc,
                "`atomic_add` takes integers of 32 or 64 bits, or floats of 16 or more, not %s",
                tx_dtype_name(dtype));
    if (view->peer)
        tx_fail(b->job, b->loc, "`atomic_add` cannot reach another CTA's shared memory");
}

static Expr *fetch_add(Builder *b, const View *view, Expr *offset_bytes, Expr *value) {
    return tx_typed_op(b, OP_FETCH_ADD, value->type,
                       TX_ARGS(tx_buffer_expr(b, view->buffer), offset_bytes, value));
}

/* Takes out of the spread the elements that one instruction adds. */
static StepList take_lanes(Builder *b, const View *dst, Spread *spread) {
    bool has_vectors =
        dst->buffer->space == SPACE_GLOBAL && tx_is_float(dst->dtype) && dst->dtype != DT_F64;
    int width = has_vectors ? tx_vector_width(b, dst, true) : 1;
    return tx_steps(b->job, tx_take_vector(b->job, &spread->held, tx_contiguous_dim(dst), width));
}

static Expr *gather(Builder *b, const Registers *tile, const Register *first, StepList lanes) {
    Expr *parts[TX_VECTOR_BYTES];
    for (int lane = 0; lane < lanes.count; lane++) {
        int32_t at[TX_MAX_RANK];
        for (int d = 0; d < tile->view->rank; d++)
            at[d] = first->coordinate[d] + lanes.at[lane].coordinate[d];
        parts[lane] = tx_read_registers(b, tile, at, tile->view->rank, 1);
    }
    return tx_pack(b, lanes.count, parts);
}

static void add_tile(Lowering *l, const View *dst, const View *src) {
    Job *job = l->kernel->job;
    Registers tile = tx_registers(&l->b, src);
    Share share = tx_registers_share(l, &tile);
    Spread spread = tx_fragment_spread(job, &tile.layout, &share);

    Builder owner = tx_build_if(&l->b, share.is_owner);
    Locator locator = tx_locator(&owner, dst, &spread);
    Window window = tx_window(&owner, dst, spread.first);
    StepList lanes = take_lanes(&owner, dst, &spread);
    StepList vectors = tx_steps(job, spread.held);
    for (const Register *r = vectors.at; r != VEC_END(&vectors); r++) {
        if (tx_is_padding(tile.layout.shape, r)) continue;
        Expr *inside = tx_in_window(&owner, &window, r, tx_contiguous_dim(dst), lanes.count);
        Expr *exists = tx_step_exists(&owner, dst, &spread, r);
        Builder then = tx_build_if(&owner, tx_and(&owner, exists, inside));
        Expr *offset = tx_locate(&then, &locator, r);
        Expr *add = fetch_add(&then, dst, offset, gather(&then, &tile, r, lanes));
        tx_statement(&then, (Stmt){.kind = STMT_EVAL, .value = add});
    }
}

void tx_lower_atomic(Lowering *l, Stmt *s) {
    Builder *b = &l->b;
    const View *dst = s->value->args[0]->view;
    Expr *value = s->value->args[1];
    check_target(b, dst);
    if (dst->rank > 0) {
        add_tile(l, dst, value->view);
        return;
    }
    Expr *old = fetch_add(b, dst, tx_element_offset(b, dst, NULL), value);
    tx_statement(b, (Stmt){.kind = s->kind, .var = s->var, .value = old});
}
