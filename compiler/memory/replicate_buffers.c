/* replicate_buffers.c: a buffer declared inside `each` is each group's own. Needs layouts.
 *
 *   before: with each(warpgroup) as g:      after: with each(warpgroup) as g:
 *               s = shared(f32[64])                    s = shared(f32[2, 64])
 *               copy(s, x)                             copy(s[g], x) */
#include "ir/scope.h"
#include "ir/storage.h"
#include "ir/view.h"
#include "ir/walk.h"
#include "memory/memory.h"

typedef struct Replica {
    Buffer *copies;
    Expr *instance;
} Replica;

static Expr *instance_in(Builder *b, Scope scope) {
    if (scope.instances == 1) return tx_i32(b, 0);
    Scope outer = tx_scope_of(b->kernel, scope.owner);
    Expr *first = tx_op_k(b, OP_MUL, instance_in(b, outer), scope.instances / outer.instances);
    return scope.owner->var ? tx_add(b, first, tx_ref(b, scope.owner->var)) : first;
}

static Buffer *stacked(Kernel *kernel, const Buffer *buffer, int count) {
    Type type = tx_tile_type(buffer->dtype, buffer->shape);
    Buffer *copies = tx_new_buffer(kernel, buffer->name, buffer->loc, buffer->space, type);
    copies->arrivals = buffer->arrivals;
    if (!buffer->layout) { /* barriers */
        copies->shape.extent[0] *= count;
        return copies;
    }
    Layout layout;
    if (!tx_stacked_layout(buffer, count, &layout))
        tx_fail(kernel->job, buffer->loc, "inside `each`, a buffer has at most %d dimensions",
                TX_MAX_RANK - 1);
    copies->shape = layout.shape;
    tx_set_layout(kernel, copies, &layout);
    return copies;
}

static Expr *select_copy(void *context, Builder *b, Expr *e) {
    const Replica *replicas = context;
    if (e->op != OP_VIEW || !replicas[e->view->buffer->id].copies) return e;
    Replica replica = replicas[e->view->buffer->id];
    View view = *e->view;
    if (view.buffer->layout) {
        view = tx_view_in_stack(&view, replica.copies, replica.instance);
    } else {
        Expr *first = tx_op_k(b, OP_MUL, replica.instance, view.buffer->shape.extent[0]);
        view.start[0] = tx_add(b, first, view.start[0]);
        if (view.low[0]) view.low[0] = tx_add(b, first, view.low[0]);
        if (view.high[0]) view.high[0] = tx_add(b, first, view.high[0]);
        view.buffer = replica.copies;
    }
    return tx_view_expr(b, &view);
}

void tx_replicate_buffers(Kernel *kernel) {
    Replica *replicas = NEW_ARRAY(kernel->job, Replica, kernel->buffers.count);
    bool has_any = false;
    TX_EACH_STMT (s, &kernel->body) {
        if (has_any) tx_rewrite_stmt(kernel, s, select_copy, replicas);
        if (s->kind != STMT_DECLARE || !tx_needs_storage(s->buffer)) continue;
        Scope scope = tx_scope_of(kernel, s);
        if (scope.instances == 1) continue;
        Builder b = tx_build_before(kernel, s);
        Replica *replica = &replicas[s->buffer->id];
        replica->instance = instance_in(&b, scope);
        s->buffer = replica->copies = stacked(kernel, s->buffer, scope.instances);
        has_any = true;
    }
}
