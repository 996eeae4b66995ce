/* defer_reductions.c: a loop that only accumulates a reduction across warps keeps each thread's
 * part in registers, and the warps meet once, after it. Needs layouts, and keeps them. It changes
 * the order of a sum, so it comes before scheduling, and does not depend on it.
 *
 *   before: for i in range(n): ...; t = sum(x, axis=0); total += t         x is [8, 768] in 4 warps
 *   after:  partial = full(f32[4, 768], -0.0)
 *           for i in range(n): ...; partial += x[0:4] + x[4:8]
 *           t = sum(partial, axis=0); total += t */
#include "infer/defer_reductions.h"

#include "analysis/dependence.h"
#include "infer/infer.h"
#include "ir/reductions.h"
#include "ir/scope.h"
#include "ir/tiles.h"
#include "layout/fragment.h"
#include "legalize/steps.h"
#include "support/text.h"

enum { MAX_PARTIAL_BYTES = 128 /* in each thread */, MAX_BLOCKS = 64 };

static Expr *reduction_of(const Stmt *s) {
    Expr *e = s->kind == STMT_LET ? s->value : tx_is_op(s, OP_ASSIGN) ? s->value->args[1] : NULL;
    return e && tx_is_reduction(e) && tx_is_view_in(e->args[0], SPACE_FRAGMENT) ? e : NULL;
}

/* The value that a statement gives a whole fragment or a variable, and that place as `*place`. */
static Expr *written_value(Builder *b, const Stmt *s, Expr **place) {
    if (s->kind == STMT_LET || s->kind == STMT_SET) {
        *place = tx_ref(b, s->var);
        return s->value;
    }
    if (!tx_is_op(s, OP_ASSIGN)) return NULL;
    *place = s->value->args[0];
    bool is_whole = tx_is_view_in(*place, SPACE_FRAGMENT) && tx_view_is_whole((*place)->view);
    return is_whole ? s->value->args[1] : NULL;
}

static bool touches(Stmt *s, const Expr *place) {
    if (place->op == OP_VAR) return s->var == place->var || tx_mentions_var(s, place->var);
    return s->buffer == place->view->buffer || tx_mentions(s, place->view->buffer);
}

static bool do_siblings_touch(const Stmt *s, const Expr *place) {
    for (Stmt *other = s->parent->first; other; other = other->next)
        if (other != s && touches(other, place)) return true;
    return false;
}

/* The first statement after `s` that uses its result, if no jump comes before. */
static Stmt *find_update(Job *job, const Stmt *s, const Expr *result) {
    for (Stmt *later = s->next; later; later = later->next) {
        if (touches(later, result)) return later;
        if (tx_exits(job, later).count > 0) break;
    }
    return NULL;
}

/* Whether the result is declared just for the update. */
static bool is_private(const Stmt *s, const Stmt *update, const Expr *result) {
    for (Stmt *later = update->next; later; later = later->next)
        if (touches(later, result)) return false;
    if (s->kind == STMT_LET) return s->var->kind == VAR_LET;
    return s->prev && s->prev->buffer == result->view->buffer;
}

/* The total, if the update is `total = total op result`, or takes a sum off it. */
static Expr *find_total(Builder *b, const Stmt *update, const Expr *result, Op combine) {
    Expr *total;
    const Expr *value = update->kind == STMT_LET ? NULL : written_value(b, update, &total);
    if (!value || !tx_type_equal(total->type, result->type)) return NULL;
    if (value->op != combine && !(value->op == OP_SUB && combine == OP_ADD)) return NULL;
    int own = value->op == combine && tx_expr_equal(value->args[1], total);
    bool folds = tx_expr_equal(value->args[own], total) &&
                 tx_expr_equal(value->args[1 - own], result) && !tx_expr_equal(total, result);
    return folds ? total : NULL;
}

static bool is_in_header(Stmt *s, const Expr *place) {
    Stmt header = {.kind = s->kind, .value = s->value, .start = s->start, .step = s->step};
    return touches(&header, place);
}

static Stmt *find_loop(Stmt *update, const Expr *total) {
    Stmt *loop = NULL;
    for (Stmt *s = update, *outer; (outer = tx_parent(s)); s = outer) {
        if (outer->kind != STMT_IF && !tx_is_loop(outer)) break;
        if (do_siblings_touch(s, total) || is_in_header(outer, total)) break;
        const Block *other = s->parent == &outer->body ? &outer->orelse : &outer->body;
        if (other->first &&
            (touches(other->first, total) || do_siblings_touch(other->first, total)))
            break;
        if (tx_is_loop(outer)) loop = outer;
    }
    return loop;
}

/* Drops the outermost registers of each reduced dimension: those blocks are added on the spot. */
static bool find_partials(Layout *layout, int axis, DType dtype) {
    int64_t size = tx_shape_size(layout->shape);
    for (int d = 0; d < layout->shape.rank; d++) {
        const IterList *iters = &layout->dims[d];
        if ((axis >= 0 && d != axis) || iters->count == 0 || iters->at[0].axis != AXIS_M) continue;
        int64_t block = tx_iters_size(iters) / iters->at[0].extent;
        if (layout->shape.extent[d] % block == 0 && !tx_layout_slice(layout, d, block, block, 0))
            return false;
    }
    layout->offset.on[AXIS_M] = 0;
    tx_layout_compact(layout);
    return size / tx_shape_size(layout->shape) <= MAX_BLOCKS &&
           tx_layout_span(layout, AXIS_M) * tx_dtype_bytes(dtype) <= MAX_PARTIAL_BYTES;
}

/* Block `n` of those that the operand is cut into. */
static View block_of(Builder *b, const View *operand, Shape block, int64_t n) {
    View view = *operand;
    for (int d = block.rank - 1; d >= 0; d--) {
        int64_t count = operand->extent[d]->integer / block.extent[d];
        if (count > 1)
            tx_view_slice(b, &view, d, tx_i32(b, n % count * block.extent[d]),
                          tx_i32(b, block.extent[d]));
        n /= count;
    }
    return view;
}

bool tx_plan_deferral(Builder *b, Stmt *s, Deferral *deferral) {
    const Expr *reduction = reduction_of(s);
    if (!reduction || reduction->op == OP_REDUCE_ANY || !tx_enclosing_loop(s)) return false;
    const View *operand = reduction->args[0]->view;
    int axis = tx_reduction_axis(reduction);
    Layout *layout = &deferral->partials;
    /* A narrower result is rounded on every trip. */
    if (operand->dtype != tx_working_type(reduction) || operand->dtype != reduction->type.dtype ||
        !tx_view_fixed_layout(b, operand, layout) || layout->offset.on[AXIS_TX] != 0 ||
        tx_reduction_partners(layout, axis).others.count == 0 ||
        !find_partials(layout, axis, operand->dtype))
        return false;
    Expr *result;
    if (!written_value(b, s, &result)) return false;
    Stmt *update = deferral->update = find_update(b->job, s, result);
    const Expr *total =
        update ? find_total(b, update, result, tx_combining_op(reduction->op)) : NULL;
    deferral->loop = total ? find_loop(update, total) : NULL;
    return deferral->loop && is_private(s, update, result);
}

/* The blocks from `first` on, combined in a balanced tree; NULL if one is in other threads. */
static Expr *combine_blocks(Builder *b, const Expr *reduction, const Layout *partials,
                            int64_t first, int64_t count) {
    if (count == 1) {
        View view = block_of(b, reduction->args[0]->view, partials->shape, first);
        Layout layout;
        bool is_here = !tx_view_has_edges(&view) && tx_view_fixed_layout(b, &view, &layout) &&
                       tx_layout_supplies(&layout, partials);
        return is_here ? tx_view_expr(b, &view) : NULL;
    }
    Expr *low = combine_blocks(b, reduction, partials, first, count / 2);
    Expr *high = combine_blocks(b, reduction, partials, first + count / 2, count - count / 2);
    return low && high ? TX_OP(b, tx_combining_op(reduction->op), low, high) : NULL;
}

static void defer(Kernel *kernel, Stmt *s) {
    Builder b = tx_build_before(kernel, s);
    Deferral plan;
    if (!tx_plan_deferral(&b, s, &plan)) return;
    Expr *reduction = reduction_of(s), *operand = reduction->args[0];
    int64_t blocks = tx_shape_size(operand->type.shape) / tx_shape_size(plan.partials.shape);
    Expr *term = combine_blocks(&b, reduction, &plan.partials, 0, blocks);
    if (!term) return;

    Op combine = tx_combining_op(reduction->op);
    Builder before = tx_build_before(kernel, plan.loop), after = tx_build_after(kernel, plan.loop);
    before.loc = s->loc;
    const Stmt *update = plan.update;
    const char *name = update->var ? update->var->name : update->value->args[0]->view->buffer->name;
    Expr *partial =
        tx_temporary(&before, tx_format(b.job, "%s_partial", name), SPACE_FRAGMENT, term->type);
    tx_set_layout(kernel, partial->view->buffer, &plan.partials);
    /* Without a trip the total must stay as it is, and -0.0 - -0.0 is 0.0. */
    Expr *total;
    bool subtracts = written_value(&b, update, &total)->op == OP_SUB;
    TX_EMIT(&before, OP_ASSIGN, partial,
            subtracts ? tx_convert(&b, term->type.dtype, tx_i32(&b, 0))
                      : tx_reduction_identity(&b, combine, term->type.dtype));
    if (s->kind != STMT_LET) tx_move(&after, s->prev);
    TX_EMIT(&b, OP_ASSIGN, partial, TX_OP(&b, combine, partial, term));

    reduction = tx_with_operand(&b, reduction, 0, partial);
    s->value = s->kind == STMT_LET ? reduction : tx_with_operand(&b, s->value, 1, reduction);
    tx_move(&after, s);
    tx_move(&after, plan.update);
    tx_remark(b.job, s->loc,
              "each thread keeps its part of `%s` in registers, and the warps combine theirs after "
              "the loop on line %d",
              name, tx_line_of(plan.loop));
}

void tx_defer_reductions(Kernel *kernel) {
    StmtList stmts = tx_list_stmts(kernel->job, &kernel->body);
    for (int i = 0; i < stmts.count; i++) defer(kernel, stmts.at[i]);
}
