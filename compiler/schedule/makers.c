/* makers.c: compute a stored fragment a chunk at a time, so that TMA sends one chunk while the
 * threads work on the next, and only one chunk's temporaries take registers.
 *
 *   before:  x = acc + bias;  y = bf16(silu(x));  copy(D, y)
 *   after:   x0 = acc[:, 0:64] + bias[0:64];  y0 = bf16(silu(x0));  send y0      and so on */
#include "schedule/makers.h"

#include "analysis/dependence.h"
#include "ir/tiles.h"
#include "schedule/plan.h"

enum { MOST_STATEMENTS = 100 }; /* that are looked at before a store */

Chunk tx_nth_chunk(Shape whole, Shape shape, int number) {
    int across = whole.extent[1] / shape.extent[1];
    return (Chunk){{number / across * shape.extent[0], number % across * shape.extent[1]}, shape};
}

/* The dimension of the whole that a tile's `dim` runs along, if the chunk cuts it; else -1. */
static int cut_dim(Shape tile, int dim, Shape whole, Chunk chunk) {
    int along = dim + whole.rank - tile.rank;
    return tile.extent[dim] > chunk.shape.extent[along] ? along : -1;
}

View tx_chunk_of(Builder *b, const View *view, Shape whole, Chunk chunk) {
    View part = *view;
    Shape shape = tx_view_shape(view);
    for (int d = 0; d < shape.rank; d++) {
        int along = cut_dim(shape, d, whole, chunk);
        if (along >= 0)
            tx_view_slice(b, &part, d, tx_i32(b, chunk.start[along]),
                          tx_i32(b, chunk.shape.extent[along]));
    }
    return part;
}

static Expr *chunk_of_arange(Builder *b, const Expr *e, Shape whole, Chunk chunk) {
    Shape shape = e->type.shape;
    int axis = (int)e->args[0]->integer, first = 0;
    for (int d = 0; d < shape.rank; d++) {
        int along = cut_dim(e->type.shape, d, whole, chunk);
        if (along >= 0) shape.extent[d] = chunk.shape.extent[along];
        if (along >= 0 && d == axis) first = chunk.start[along];
    }
    return tx_op_k(b, OP_ADD, tx_arange(b, shape, axis), first);
}

/* Finding them */

bool tx_has_chunks(Builder *b, const View *view, Shape whole, Shape shape) {
    if (view->buffer->space != SPACE_FRAGMENT || view->rank == 0 || view->rank > whole.rank ||
        tx_view_has_edges(view))
        return false;
    for (int c = 0; c < tx_shape_size(whole) / tx_shape_size(shape); c++) {
        View part = tx_chunk_of(b, view, whole, tx_nth_chunk(whole, shape, c));
        Layout layout;
        if (!tx_view_fixed_layout(b, &part, &layout) || layout.offset.on[AXIS_TX] != 0 ||
            tx_layout_is_padded(view->buffer->layout))
            return false;
    }
    return true;
}

/* Whether the users alone read what `s` writes, all of it and as it was written. */
static bool is_only_for(Builder *b, Stmt *s, StmtList users) {
    const View *made = tx_dst_of(s);
    View whole = tx_whole_view(b, made->buffer);
    const Stmt *declaration = s->prev;
    while (declaration && declaration->buffer != made->buffer) declaration = declaration->prev;
    if (!declaration || !tx_view_equal(made, &whole)) return false;
    AccessList accesses = tx_block_accesses(b->job, s->parent);
    for (const Access *a = accesses.at; a != VEC_END(&accesses); a++) {
        if (a->view->buffer != made->buffer || (a->stmt == s && !a->reads)) continue;
        if (a->writes || !tx_is_listed(users, a->stmt) || !tx_view_equal(a->view, made))
            return false;
    }
    return true;
}

static bool find_unrepeatable(void *context, Expr *e) {
    *(bool *)context |= tx_op_info(e->op)->effects & (FX_EFFECT | FX_COLLECTIVE);
    return true;
}

static bool is_elementwise(Builder *b, Stmt *s, Shape whole, Shape shape) {
    if (!tx_is_op(s, OP_ASSIGN) || !tx_shape_equal(s->value->args[0]->type.shape, whole))
        return false;
    bool is_unrepeatable = false;
    tx_visit(s->value->args[1], find_unrepeatable, &is_unrepeatable);
    if (is_unrepeatable) return false;
    AccessList accesses = tx_accesses(b->job, s);
    for (const Access *a = accesses.at; a != VEC_END(&accesses); a++)
        if (!tx_has_chunks(b, a->view, whole, shape)) return false;
    return true;
}

/* Whether a maker may as well come after the statement. */
static bool is_slight(Job *job, Stmt *s) {
    return s->kind == STMT_DECLARE || tx_is_small_work(job, s) ||
           (s->kind == STMT_LET && !(tx_op_info(s->value->op)->effects & FX_EFFECT));
}

StmtList tx_find_makers(Kernel *kernel, Stmt *store, StmtList loads, Shape chunk_shape) {
    Builder b = tx_build_before(kernel, store);
    Shape whole = tx_view_shape(tx_src_of(store));
    StmtList users = {0}, passed = {0}, makers = {0};
    if (tx_shape_equal(whole, chunk_shape) ||
        !tx_has_chunks(&b, tx_src_of(store), whole, chunk_shape))
        return makers;
    VEC_PUSH(b.job, &users, store);
    for (Stmt *s = store->prev; s && users.count + passed.count < MOST_STATEMENTS; s = s->prev) {
        bool is_maker = (tx_is_listed(loads, s) || is_elementwise(&b, s, whole, chunk_shape)) &&
                        is_only_for(&b, s, users);
        for (int i = 0; i < passed.count && is_maker; i++)
            is_maker = !tx_depends(b.job, s, passed.at[i]);
        if (!is_maker && !is_slight(b.job, s)) break;
        StmtList *list = is_maker ? &users : &passed;
        VEC_PUSH(b.job, list, s);
    }
    for (int i = users.count - 1; i > 0; i--) VEC_PUSH(b.job, &makers, users.at[i]);
    return makers;
}

/* Cutting them */

typedef struct Cutter {
    StmtList makers;
    Buffer **made; /* by maker: its fragment for this chunk, declared at the first use */
    Shape whole;
    Chunk chunk;
} Cutter;

static Expr *cut(void *context, Builder *b, Expr *e) {
    const Cutter *cutter = context;
    if (e->op == OP_ARANGE) return chunk_of_arange(b, e, cutter->whole, cutter->chunk);
    if (e->op != OP_VIEW) return e;
    View part = tx_chunk_of(b, e->view, cutter->whole, cutter->chunk);
    for (int i = 0; i < cutter->makers.count; i++) {
        if (tx_dst_of(cutter->makers.at[i])->buffer != part.buffer) continue;
        if (!cutter->made[i]) {
            Layout layout;
            tx_view_fixed_layout(b, &part, &layout);
            layout.offset.on[AXIS_M] = 0;
            tx_layout_compact(&layout);
            cutter->made[i] = tx_declare(b, part.buffer->name, SPACE_FRAGMENT,
                                         tx_tile_type(part.dtype, cutter->chunk.shape));
            tx_set_layout(b->kernel, cutter->made[i], &layout);
        }
        return tx_whole(b, cutter->made[i]);
    }
    return tx_view_expr(b, &part);
}

StmtList tx_cut_makers(Builder *b, const Stmt *store, StmtList makers, Chunk chunk) {
    Cutter cutter = {makers, NEW_ARRAY(b->job, Buffer *, makers.count),
                     tx_view_shape(tx_src_of(store)), chunk};
    Builder at = *b;
    StmtList emitted = {0};
    for (int i = 0; i <= makers.count; i++) {
        const Stmt *s = i < makers.count ? makers.at[i] : store;
        at.loc = s->loc;
        Expr *op = tx_rewrite(&at, s->value, cut, &cutter);
        VEC_PUSH(b->job, &emitted, tx_statement(&at, (Stmt){STMT_EVAL, .value = op}));
    }
    return emitted;
}
