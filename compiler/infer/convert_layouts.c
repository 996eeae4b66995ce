/* convert_layouts.c: an operand that is in other threads than those that need it goes through
 * shared memory. Needs every fragment view at a fixed place in its layout.
 *
 *   before: y[:] = x + x.T
 *   after:  copy(x_shared, x.T); copy(x_converted, x_shared); y[:] = x + x_converted */
#include "infer/steps.h"
#include "layout/fragment.h"

typedef struct Converter {
    Builder b;
    Expr *dst;
    Layout target;
    ExprList operands;
} Converter;

static Layout layout_of(Builder *b, const Expr *view) {
    Layout layout;
    TX_ASSERT(b->job, tx_view_fixed_layout(b, view->view, &layout));
    return layout;
}

static bool is_written(const Expr *view) {
    return view->view->buffer->layout_is_written;
}

/* A view with a written layout that agrees with the destination's, or NULL. */
static const Expr *written_witness(Converter *c) {
    if (is_written(c->dst)) return c->dst;
    for (int i = 0; i < c->operands.count; i++) {
        Layout layout = layout_of(&c->b, c->operands.at[i]);
        if (is_written(c->operands.at[i]) && tx_layout_supplies(&layout, &c->target))
            return c->operands.at[i];
    }
    return NULL;
}

static _Noreturn void fail_to_agree(Builder *b, const Expr *x, const Expr *y) {
    Layout x_layout = layout_of(b, x), y_layout = layout_of(b, y);
    const char *x_name = x->view->buffer->name, *y_name = y->view->buffer->name;
    tx_fail(b->job, b->loc,
            "the layouts of `%s` and `%s` put elements that meet here in different threads\n"
            "  `%s`: %s\n  `%s`: %s\n"
            "leave one of them unwritten, or copy it through shared memory",
            x_name, y_name, x_name, tx_layout_text(b->job, &x_layout), y_name,
            tx_layout_text(b->job, &y_layout));
}

static Expr *convert_operand(void *context, Builder *b, Expr *e) {
    Converter *c = context;
    if (!tx_is_view_in(e, SPACE_FRAGMENT)) return e;
    Layout layout = layout_of(b, e);
    if (tx_layout_supplies(&layout, &c->target)) return e;
    const Expr *witness = is_written(e) ? written_witness(c) : NULL;
    if (witness && witness->view->buffer != e->view->buffer) fail_to_agree(b, witness, e);
    tx_warning(b->job, b->loc,
               "`%s` goes through shared memory here: it is needed in threads that do not hold it",
               e->view->buffer->name);

    Expr *shared = tx_temporary(b, tx_name_after(b->job, e, "shared"), SPACE_SHARED, e->type);
    TX_EMIT(b, OP_COPY, shared, e);
    Expr *moved = tx_temporary(b, tx_name_after(b->job, e, "moved"), SPACE_FRAGMENT, e->type);
    layout = c->target;
    TX_ASSERT(b->job, tx_layout_project(&layout, e->type.shape));
    tx_set_layout(b->kernel, moved->view->buffer, &layout);
    TX_EMIT(b, OP_COPY, moved, shared);
    return moved;
}

/* Computes the statement's value in a new fragment, which leaves a plain assignment to convert. */
static void separate(Converter *c, Stmt *s, const char *name, const Layout *layout) {
    Expr *value = s->value->args[1];
    Expr *result = tx_temporary(&c->b, name, SPACE_FRAGMENT, value->type);
    tx_set_layout(c->b.kernel, result->view->buffer, layout);
    TX_EMIT(&c->b, OP_ASSIGN, result, value);
    s->value = tx_with_operand(&c->b, s->value, 1, result);
}

/* A reduction's layout follows from its operand's. */
static bool separate_reduction(Converter *c, Stmt *s) {
    Builder *b = &c->b;
    Expr *reduction = s->value->args[1], *operand = reduction->args[0];
    Layout layout = layout_of(b, operand);
    TX_ASSERT(b->job, tx_layout_of_reduction(&layout, tx_reduction_axis(reduction)));
    if (tx_layout_supplies(&layout, &c->target)) return false;
    if (is_written(c->dst) && is_written(operand)) fail_to_agree(b, c->dst, operand);
    const char *name = tx_name_after(b->job, operand, tx_op_info(reduction->op)->spelling);
    separate(c, s, name, &layout);
    return true;
}

/* The bytes of the operands that do not supply `target`. */
static int64_t bytes_to_move(Converter *c, const Layout *target, bool *has_written) {
    int64_t bytes = 0;
    for (int i = 0; i < c->operands.count; i++) {
        Layout layout = layout_of(&c->b, c->operands.at[i]);
        if (tx_layout_supplies(&layout, target)) continue;
        bytes += tx_tile_bytes(c->operands.at[i]->type);
        *has_written |= is_written(c->operands.at[i]);
    }
    return bytes;
}

/* Where the operands agree among themselves and outweigh the result, the result moves instead. */
static bool separate_result(Converter *c, Stmt *s) {
    bool has_written = false;
    if (bytes_to_move(c, &c->target, &has_written) <= tx_tile_bytes(c->dst->type) || has_written)
        return false;
    for (int i = 0; i < c->operands.count; i++) {
        Layout layout = layout_of(&c->b, c->operands.at[i]);
        if (!tx_shape_equal(layout.shape, c->target.shape) ||
            bytes_to_move(c, &layout, &has_written) > 0)
            continue;
        tx_layout_compact(&layout);
        separate(c, s, tx_name_after(c->b.job, c->dst, "value"), &layout);
        return true;
    }
    return false;
}

static bool convert(Kernel *kernel, Stmt *s) {
    Converter c = {.b = tx_build_before(kernel, s), .dst = s->value->args[0]};
    c.target = layout_of(&c.b, c.dst);
    Expr *value = s->value->args[1];
    if (tx_is_reduction(value)) return separate_reduction(&c, s);
    tx_tile_operands(kernel->job, value, &c.operands);
    if (separate_result(&c, s)) return true;
    Expr *converted = tx_rewrite(&c.b, value, convert_operand, &c);
    if (converted == value) return false;
    s->value = tx_with_operand(&c.b, s->value, 1, converted);
    return true;
}

bool tx_convert_layouts(Kernel *kernel) {
    bool changed = false;
    TX_EACH_STMT (s, &kernel->body)
        if (tx_is_op(s, OP_ASSIGN) && tx_is_view_in(s->value->args[0], SPACE_FRAGMENT))
            changed |= convert(kernel, s);
    return changed;
}
