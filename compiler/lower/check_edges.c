/* check_edges.c: stops a tile that passes the edge of an on-chip buffer in an op that cannot clip.
 * That is an error if it surely happens, and otherwise a check in the kernel.
 *
 *   before: copy_async(a[stage], x, barrier=full)                nothing bounds `stage`
 *   after:  assert(stage >= 0 and stage <= 3, "..."); copy_async(a[stage], x, barrier=full) */
#include "ir/affine.h"
#include "ir/facts.h"
#include "ir/walk.h"
#include "paths/common/edges.h"
#include "paths/path.h"
#include "schedule/schedule.h"
#include "support/numbers.h"
#include "support/text.h"

/* With fewer, the driver's __assertfail ends as an illegal instruction, and prints nothing. */
enum { REGISTERS_TO_REPORT = 32 };

typedef struct Checker {
    Builder b;
    const Stmt *stmt;
    bool has_wgmma_batches;
} Checker;

/* The first and last values of a loop's index, if they are constants. */
static bool index_values(const Stmt *s, Facts *values) {
    int64_t start, stop, step;
    if (s->kind != STMT_FOR || s->var->type.dtype != DT_I32 || !tx_is_constant(s->start, &start) ||
        !tx_is_constant(s->value, &stop) || !tx_is_constant(s->step, &step) || step == 0)
        return false;
    int64_t trips = tx_ceil_div64(stop - start, step), last = start + (trips - 1) * step;
    *values = (Facts){tx_min64(start, last), tx_max64(start, last), 1};
    return trips > 0;
}

/* Finds the least and the greatest value that `start` really takes: it must be a sum of the indices
 * of loops whose every iteration reaches the statement. */
static bool find_extremes(const Stmt *s, Expr *start, Facts *extremes) {
    Affine form = tx_affine(start);
    *extremes = tx_exact_facts(form.constant);
    for (int left = form.count; left > 0;) {
        s = tx_parent(s);
        if (s && (s->kind == STMT_ONE || s->kind == STMT_EACH)) continue;
        Facts values;
        if (!s || !index_values(s, &values)) return false;
        for (const Term *term = form.terms; term < form.terms + form.count; term++) {
            const Expr *atom = tx_resolved(term->atom);
            if (atom->op != OP_VAR || atom->var != s->var) continue;
            *extremes =
                tx_facts_add(*extremes, tx_facts_multiply(values, tx_exact_facts(term->factor)));
            left--;
        }
    }
    return form.count == 0 || !tx_find_under(s, tx_is_jump);
}

static const char *culprit(const Checker *c) {
    const Expr *op = c->stmt->value;
    const char *spelling = tx_op_info(op->op)->spelling;
    if (op->op == OP_COPY && op->args[COPY_DISPATCH])
        return tx_format(c->b.job, "the path \"%s\"", op->args[COPY_DISPATCH]->string);
    bool is_async = (tx_op_info(op->op)->effects & FX_ASYNC) || op->op == OP_CANCELLED_CTA;
    return is_async ? tx_format(c->b.job, "this `%s`", spelling) : "an op on TMEM that roles share";
}

static void refuse_if_outside(const Checker *c, const View *view, int along) {
    Expr *low = view->low[along], *high = view->high[along];
    int extent = tx_extent_along(view, along);
    Facts range = view->start[along]->facts, reached;
    if (!find_extremes(c->stmt, view->start[along], &reached))
        reached = (Facts){range.max, range.min, 1}; /* only the mildest of each is sure */
    bool is_before = low && reached.min < low->facts.min;
    if (!is_before && !(high && reached.max + extent > high->facts.max)) return;
    long long first = is_before ? reached.min : reached.max;
    tx_fail(c->b.job, c->b.loc,
            "elements %lld to %lld pass the edge of `%s` at %lld, and %s cannot clip a tile", first,
            first + extent - 1, view->buffer->name,
            (long long)(is_before ? low->facts.min : high->facts.max), culprit(c));
}

static void check_tile(Checker *c, const View *view) {
    Builder *b = &c->b;
    Expr *inside = tx_bool(b, true);
    for (int along = 0; along < view->buffer->shape.rank; along++) {
        Expr *start = view->start[along], *low = view->low[along], *high = view->high[along];
        if (low || high) refuse_if_outside(c, view, along);
        if (low) inside = tx_and(b, inside, TX_OP(b, OP_GE, start, low));
        if (!high) continue;
        Expr *last =
            tx_op_k(b, OP_SUB, tx_op_k(b, OP_MAXIMUM, high, 0), tx_extent_along(view, along));
        inside = tx_and(b, inside, TX_OP(b, OP_LE, start, last));
    }
    if (tx_is_value(inside, true)) return;
    const char *name = view->buffer->name;
    const char *message =
        tx_format(b->job, "a tile passes the edge of %s, where it cannot be clipped", name);
    TX_EMIT(b, OP_ASSERT, inside, tx_string(b, message));
    Stmt *role = tx_enclosing(c->stmt, STMT_ROLE);
    if (role) tx_raise_registers(b->kernel, role, REGISTERS_TO_REPORT);
    (c->has_wgmma_batches ? tx_warning : tx_remark)(
        b->job, b->loc,
        "this tile may pass the edge of `%s`, so the kernel checks it%s; a remainder or an `if` "
        "can bound its index",
        name, c->has_wgmma_batches ? ", and then no wgmma overlaps another" : "");
}

static bool check_views(void *context, Expr *e) {
    if (e->op == OP_VIEW && e->view->buffer->space != SPACE_GLOBAL && e->view->rank > 0 &&
        !e->view->is_clipped && tx_view_has_edges(e->view))
        check_tile(context, e->view);
    return !e->is_stable;
}

void tx_check_edges(Kernel *kernel) {
    Checker c = {0};
    TX_EACH_STMT (s, &kernel->body)
        c.has_wgmma_batches |= kernel->target->has_wgmma && tx_is_op(s, OP_GEMM_ASYNC);
    TX_EACH_STMT (s, &kernel->body) {
        c.b = tx_build_before(kernel, s);
        c.stmt = s;
        tx_visit_stmt(s, check_views, &c);
    }
}
