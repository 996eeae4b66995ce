/* overflow.c: the checks by which a launch refuses arithmetic that was not meant to wrap.
 *
 *   source: if M > 1:                   check: not M > 1 or i64(M) * i64(N) == i64(M * N)
 *               Y[0] = cdiv(M * N, 8)
 *
 * Arithmetic on dimensions in i32 is checked wherever its value is used. Any other may be a hash,
 * and is checked only where the grid, a workspace's extent or an assertion takes it as a number.
 *
 * A value is used under a guard: what the launch knows of the branches around the use. Each use of
 * a name adds to the name's guard, and the names are then visited once, from the last. */
#include "elaborate/elaborator.h"
#include "elaborate/foresight.h"
#include "ir/facts.h"
#include "ir/index.h"
#include "ir/print.h"
#include "ir/view.h"
#include "ir/walk.h"
#include "support/numbers.h"

enum { MAX_DEPTH = 1024, MAX_CHECKS = 1024, MAX_TEXT = 200 };

/* How a use takes a value. */
typedef enum Taking {
    AS_BITS,
    AS_NUMBER,
    AS_REMAINDER, /* a number that an assertion compares with 0, as in `a * b % 3 == 0` */
} Taking;

typedef struct Use {
    Expr *guard;
    Taking taking;
    Loc loc;
    const char *message; /* of the assertion or the view that it is part of */
} Use;

/* An op that the launch must check. */
typedef struct Suspect {
    Expr *op;
    bool by_zero; /* its divisor, rather than its result */
    Use use;
} Suspect;

/* An op as a LET has it, and over what the launch knows. */
typedef struct Written {
    Expr *op, *inlined;
    Loc loc;
} Written;

typedef struct Checker {
    Builder b;
    Foresight foresight;
    ExprList guards;      /* by variable: NULL, or when it is used */
    Expr **inlined;       /* by variable */
    VEC(Written) written; /* only what may be a suspect */
    VEC(Suspect) suspects;
} Checker;

/* ---- Guards ---- */

static bool is_logic(const Expr *e) {
    return e->type.dtype == DT_BOOL && (e->op == OP_AND || e->op == OP_OR);
}

static Expr **guard_of(Checker *c, const Var *var) {
    while (c->guards.count <= var->id) VEC_PUSH(c->b.job, &c->guards, NULL);
    return &c->guards.at[var->id];
}

/* A guard that is dropped only makes a check apply more often. */
static Use under(Checker *c, Use use, Expr *condition, bool truth) {
    Expr *guard = tx_and(&c->b, use.guard, tx_foreseen_if(&c->foresight, condition, truth));
    if (guard->depth <= MAX_DEPTH / 2) use.guard = guard;
    return use;
}

/* ---- Finding the suspects ---- */

static bool is_on_dimensions(const Expr *e) {
    if (e->type.dtype != DT_I32 || e->op == OP_CONVERT) return false;
    for (int i = 0; i < e->count; i++)
        if (e->args[i]->lineage == LINEAGE_DIMENSION) return true;
    return false;
}

static bool may_divide_by_zero(const Expr *e) {
    return tx_divides_integers(e) && e->args[1]->facts.min <= 0 && e->args[1]->facts.max >= 0;
}

/* Whether the op takes an operand as a number, if its own result is taken so. Unsigned hashes are
 * divided and compared for equality too. */
static bool passes_number_on(const Expr *e, int operand, Taking taking) {
    bool is_signed = tx_is_signed(e->args[operand]->type.dtype);
    switch (e->op) {
    case OP_AND:
    case OP_OR:
    case OP_XOR:
    case OP_NOT: return e->type.dtype == DT_BOOL;
    case OP_BITCAST: return false;
    case OP_CONVERT: return e->type.dtype == DT_BOOL ? is_signed : !tx_may_wrap(e);
    case OP_MOD:
        return operand == 1 ||
               (taking == AS_REMAINDER && !tx_is_pow2(tx_constant_or(e->args[1], 0)));
    case OP_EQ:
    case OP_NE: return is_signed || e->args[0]->type.dtype == DT_BOOL;
    case OP_SHR:
    case OP_FLOOR_DIV:
    case OP_CEIL_DIV: return is_signed;
    default: return true;
    }
}

static void suspect(Checker *c, Expr *op, bool by_zero, const Use *use) {
    VEC_PUSH(c->b.job, &c->suspects, (Suspect){op, by_zero, *use});
}

static void visit(Checker *c, Expr *e, const Use *use);

typedef struct Visit {
    Checker *c;
    const Use *use;
} Visit;

static Expr *visit_index(void *context, Builder *b, Expr *index) {
    (void)b;
    const Visit *v = context;
    visit(v->c, index, v->use);
    return index;
}

static OUT_OF_LINE void visit_view(Checker *c, Expr *e, const Use *use) {
    const View *view = e->view;
    tx_rewrite_indices(&c->b, e, visit_index, &(Visit){c, use});
    if (view->buffer->space != SPACE_GLOBAL || view->dtype == view->buffer->dtype) return;
    Use row = *use;
    row.message = tx_format(c->b.job, "a row of `%s.view(%s)` is too long", view->buffer->name,
                            tx_dtype_name(view->dtype));
    visit(c, tx_view_buffer_extent(&c->b, view, view->buffer->shape.rank - 1), &row);
}

static void visit(Checker *c, Expr *e, const Use *use) {
    if (!e || tx_is_value(use->guard, false)) return;
    Expr *known = tx_foreseen(&c->foresight, e);
    if (known) e = known;
    if (e->op == OP_VIEW) visit_view(c, e, use);
    if (e->op == OP_VAR && known) {
        Expr **guard = guard_of(c, e->var);
        *guard = *guard ? tx_foreseen_either(&c->foresight, *guard, use->guard) : use->guard;
    }
    bool is_number = use->taking != AS_BITS;
    if (known && tx_may_wrap(e) && (is_number ? e->op != OP_CONVERT : is_on_dimensions(e)))
        suspect(c, e, false, use);
    if (is_number && may_divide_by_zero(e)) suspect(c, e, true, use);
    for (int i = e->count - 1; i >= 0; i--) {
        Use inner = *use;
        if (e->op == OP_WHERE && i > 0) inner = under(c, inner, e->args[0], i == 1);
        if (is_logic(e) && i > 0) inner = under(c, inner, e->args[0], e->op == OP_AND);
        bool tests_zero = (e->op == OP_EQ || e->op == OP_NE) && tx_is_value(e->args[1], 0);
        inner.taking = !is_number || !passes_number_on(e, i, use->taking) ? AS_BITS
                       : use->message && tests_zero                       ? AS_REMAINDER
                                                                          : AS_NUMBER;
        visit(c, e->args[i], &inner);
    }
}

static Expr *visit_block(Checker *c, const Block *block, Use use);

static OUT_OF_LINE Expr *visit_branches(Checker *c, const Stmt *s, Use use) {
    Use yes = under(c, use, s->value, true), no = under(c, use, s->value, false);
    Fork fork = tx_begin_fork(&c->foresight, s->value);
    Expr *after_yes = visit_block(c, &s->body, yes);
    tx_fork_else(&c->foresight, &fork);
    Expr *after_no = visit_block(c, &s->orelse, no);
    tx_end_fork(&c->foresight, &fork);
    if (after_yes == yes.guard && after_no == no.guard) return use.guard;
    return tx_foreseen_either(&c->foresight, after_yes, after_no);
}

/* A loop or a scope. Its bounds are read once, and its condition every time. */
static OUT_OF_LINE void visit_body(Checker *c, const Stmt *s, Use use) {
    if (s->kind == STMT_FOR && s->step->facts.min > 0)
        use = under(c, use, TX_OP(&c->b, OP_LT, s->start, s->value), true);
    tx_forget_changes(&c->foresight, &s->body);
    if (s->kind == STMT_WHILE) use = under(c, use, s->value, true);
    visit_block(c, &s->body, use);
    tx_forget_changes(&c->foresight, &s->body);
}

/* Returns when control may reach the block's end, where `use.guard` holds at its start. */
static Expr *visit_block(Checker *c, const Block *block, Use use) {
    for (Stmt *s = block->first; s; s = s->next) {
        use.loc = s->loc;
        if (tx_is_jump(s)) return tx_bool(&c->b, false);
        bool is_name = s->kind == STMT_LET && s->var->value && s->value->lineage != LINEAGE_DEVICE;
        visit(c, s->start, &use);
        visit(c, is_name ? NULL : s->value, &use);
        visit(c, s->step, &use);
        if (s->kind == STMT_LET || s->kind == STMT_SET)
            tx_foresee_binding(&c->foresight, s);
        else if (s->kind == STMT_IF)
            use.guard = visit_branches(c, s, use);
        else if (s->body.first)
            visit_body(c, s, use);
    }
    return use.guard;
}

/* A size must also fit in the i32 that it was converted to. */
static void visit_size(Checker *c, Expr *size, Expr *guard, Loc loc) {
    Use use = {guard, AS_NUMBER, loc, NULL};
    if (size->op == OP_CONVERT && tx_may_wrap(size)) suspect(c, size, false, &use);
    visit(c, size->op == OP_CONVERT ? size->args[0] : size, &use);
}

/* Whether the grid has CTAs, as far as its axes but `axis` can be trusted to tell. */
static Expr *has_ctas(Checker *c, int axis) {
    Expr *guard = tx_bool(&c->b, true);
    for (int other = 0; other < 3; other++) {
        Expr *ctas = c->b.kernel->grid[other];
        if (axis < 0 || (other != axis && !ctas->may_have_wrapped && ctas->op != OP_CONVERT))
            guard = tx_and(&c->b, guard, tx_op_k(&c->b, OP_GT, ctas, 0));
    }
    return guard;
}

/* These are in launch form. */
static void visit_launch(Checker *c) {
    Kernel *kernel = c->b.kernel;
    Expr *always = tx_bool(&c->b, true);
    for (int i = 0; i < kernel->workspaces.count; i++) {
        const Buffer *tensor = kernel->workspaces.at[i];
        for (int d = 0; d < tensor->shape.rank; d++)
            visit_size(c, tensor->extent[d], has_ctas(c, -1), tensor->loc);
    }
    for (int axis = 0; axis < 3; axis++)
        visit_size(c, kernel->grid[axis], has_ctas(c, axis), kernel->launch_loc);
    for (int i = kernel->checks.count - 1; i >= 0; i--) {
        const Check *check = &kernel->checks.at[i];
        visit(c, check->condition, &(Use){always, AS_NUMBER, check->loc, check->message});
    }
    for (int i = 0; i < kernel->parameters.count; i++) {
        const Buffer *tensor = kernel->parameters.at[i].tensor;
        for (int d = 0; tensor && d < tensor->shape.rank; d++)
            visit(c, tensor->extent[d], &(Use){always, AS_BITS, tensor->loc, NULL});
    }
}

/* ---- Conditions ---- */

static Expr *wide(Builder *b, Expr *e) {
    return tx_convert(b, DT_I64, e);
}

/* Whether the op gives what Python's would. */
static Expr *is_exact(Builder *b, Expr *e) {
    Expr *x = e->args[0], *y = e->args[e->count - 1];
    DType dtype = e->type.dtype;
    if (e->op == OP_CONVERT) return TX_OP(b, OP_EQ, wide(b, tx_index_of(b, x)), wide(b, e));
    if (e->op == OP_SHL) return TX_OP(b, OP_EQ, TX_OP(b, OP_SHR, e, y), x);
    if (tx_dtype_bytes(dtype) < 8)
        return TX_OP(b, OP_EQ, tx_op(b, e->op, e->count, (Expr *[]){wide(b, x), wide(b, y)}),
                     wide(b, e));
    bool is_signed = tx_is_signed(dtype);
    Expr *is_not_least = tx_op_k(b, OP_NE, x, INT64_MIN);
    Expr *negates_well = TX_OP(b, OP_OR, is_not_least, tx_op_k(b, OP_NE, y, -1));
    switch (e->op) {
    case OP_ADD: return TX_OP(b, OP_EQ, TX_OP(b, OP_LT, e, x), tx_op_k(b, OP_LT, y, 0));
    case OP_SUB: return TX_OP(b, OP_EQ, TX_OP(b, OP_GT, e, x), tx_op_k(b, OP_LT, y, 0));
    case OP_MUL: {
        Expr *undoes = TX_OP(b, OP_EQ, TX_OP(b, OP_FLOOR_DIV, e, y), x);
        undoes = TX_OP(b, OP_OR, tx_op_k(b, OP_EQ, y, 0), undoes);
        return is_signed ? tx_and(b, undoes, negates_well) : undoes;
    }
    case OP_NEG:
    case OP_ABS: return is_signed ? is_not_least : tx_op_k(b, OP_EQ, x, 0);
    default: return negates_well;
    }
}

static Expr *inline_name(void *context, Builder *b, Expr *e) {
    (void)b;
    const Checker *c = context;
    return e->op == OP_VAR && c->inlined[e->var->id] ? c->inlined[e->var->id] : e;
}

/* Unlike tx_launch_form, this shares what the names share. */
static Expr *inlined(Checker *c, Expr *e) {
    return tx_rewrite(&c->b, e, inline_name, c);
}

static bool note_written(void *context, Expr *e) {
    Checker *c = context;
    if (tx_may_wrap(e) || may_divide_by_zero(e))
        VEC_PUSH(c->b.job, &c->written, (Written){e, inlined(c, e), c->b.loc});
    return true;
}

/* Gives an op in launch form its names and its line back. */
static void find_source(const Checker *c, Suspect *s) {
    for (const Written *w = c->written.at; w != VEC_END(&c->written); w++) {
        if (!tx_expr_equal(w->inlined, s->op)) continue;
        s->op = w->op;
        if (!s->use.message) s->use.loc = w->loc;
        return;
    }
}

static const char *message_of(Checker *c, const Suspect *s) {
    Job *job = c->b.job;
    const char *text = tx_print_expr(c->b.kernel, s->op->op == OP_CONVERT ? s->op->args[0] : s->op);
    const char *claim = s->use.message, *fault = "divides by zero";
    if (!s->by_zero)
        fault = tx_format(job, "overflows %s%s", tx_dtype_name(s->op->type.dtype),
                          is_on_dimensions(s->op) && !claim ? "; convert an operand with i64(...)"
                                                            : "");
    return tx_format(job, "%s%s`%.*s` %s", claim ? claim : "", claim ? ": " : "", MAX_TEXT, text,
                     fault);
}

/* Whether `x` overflows whenever `y` does, as `N * 8` and `N * 4` do. */
static bool implies(const Suspect *x, const Suspect *y) {
    const Expr *p = x->op, *q = y->op;
    if (x->by_zero != y->by_zero || p->op != q->op) return false;
    if (!tx_is_value(x->use.guard, true) && !tx_expr_equal(x->use.guard, y->use.guard))
        return false;
    if (tx_expr_equal(p, q)) return true;
    int64_t j, k;
    return (p->op == OP_ADD || p->op == OP_MUL) && tx_is_signed(p->type.dtype) &&
           tx_expr_equal(p->args[0], q->args[0]) && tx_is_constant(p->args[1], &j) &&
           tx_is_constant(q->args[1], &k) && (k > 0 ? j >= k : j <= k);
}

/* Whether the two are passes of an unrolled loop over one op. */
static bool repeats(const Suspect *x, const Suspect *y) {
    return x->by_zero == y->by_zero && x->use.loc.source == y->use.loc.source &&
           x->use.loc.begin == y->use.loc.begin && tx_expr_equal(x->op, y->op);
}

/* Keeps the launch short. The suspects were found from the outside in, and from the last line. */
static void drop_implied(Checker *c) {
    Suspect *kept = NEW_ARRAY(c->b.job, Suspect, MAX_CHECKS);
    int count = 0;
    for (int i = c->suspects.count - 1; i >= 0; i--) {
        const Suspect *s = &c->suspects.at[i];
        int at = 0;
        while (at < count && !implies(&kept[at], s) && !implies(s, &kept[at]) &&
               !repeats(&kept[at], s))
            at++;
        if (at == MAX_CHECKS)
            tx_fail(c->b.job, s->use.loc,
                    "this passes the limit of %d operations on dimensions that a launch checks for "
                    "overflow; compute them in i64",
                    MAX_CHECKS);
        if (at == count)
            kept[count++] = *s;
        else if (implies(&kept[at], s))
            continue;
        else if (implies(s, &kept[at]))
            kept[at] = *s;
        else
            kept[at].use.guard =
                tx_foreseen_either(&c->foresight, kept[at].use.guard, s->use.guard);
    }
    c->suspects.at = kept;
    c->suspects.count = count;
}

static void add_check(Checker *c, const Suspect *s) {
    Builder *b = &c->b;
    Expr *holds = s->by_zero ? tx_op_k(b, OP_NE, s->op->args[1], 0) : is_exact(b, s->op);
    holds = inlined(c, TX_OP(b, OP_OR, tx_not(b, s->use.guard), holds));
    if (holds->depth > MAX_DEPTH)
        tx_fail(b->job, s->use.loc,
                "this passes the limit of %d operations in a row that a launch checks for "
                "overflow; compute it in i64",
                MAX_DEPTH);
    if (tx_is_value(holds, true)) return;
    VEC_PUSH(b->job, &b->kernel->overflow_checks, (Check){holds, message_of(c, s), s->use.loc});
}

void tx_check_overflow(Kernel *kernel) {
    Checker c = {.b = tx_build_at_end(kernel, &kernel->body, kernel->loc),
                 .foresight = tx_begin_foresight(kernel)};
    visit_block(&c, &kernel->body, (Use){.guard = tx_bool(&c.b, true)});
    const KnownName *names = c.foresight.names.at;
    int count = c.foresight.names.count;
    for (int i = count - 1; i >= 0; i--) {
        Expr *guard = *guard_of(&c, names[i].var);
        if (guard) visit(&c, names[i].var->value, &(Use){guard, AS_BITS, names[i].loc, NULL});
    }
    int in_body = c.suspects.count;
    visit_launch(&c);
    if (c.suspects.count == 0) return;

    c.inlined = NEW_ARRAY(kernel->job, Expr *, kernel->var_count);
    for (int i = 0; i < count; i++) {
        c.b.loc = names[i].loc;
        c.inlined[names[i].var->id] = inlined(&c, names[i].var->value);
        if (c.suspects.count > in_body) tx_visit(names[i].var->value, note_written, &c);
    }
    for (int i = in_body; i < c.suspects.count; i++) find_source(&c, &c.suspects.at[i]);
    drop_implied(&c);
    for (int i = 0; i < c.suspects.count; i++) add_check(&c, &c.suspects.at[i]);
}
