/* owners.c: indices and conditions as sums over thread numbers, and what follows if two are equal.
 */
#include "passes/owners.h"

#include <stdlib.h>

#include "ir/affine.h"
#include "ir/facts.h"
#include "ir/view.h"
#include "support/numbers.h"

enum { MAX_STEPS = 64, MAX_FACTOR = 1 << 30 };

typedef enum Number { LANE, WARP, WARPGROUP, NUMBERS } Number;

/* The sum of factor[n] * number n, a constant, the fixed terms and the varying ones. */
typedef struct Sum {
    int64_t factor[NUMBERS], constant;
    VEC(Term) fixed;    /* the same in all threads throughout the statement */
    VEC(Facts) varying; /* of the other terms, nothing more is known */
} Sum;

struct Owner {
    const View *view;
    Sum index[TX_MAX_RANK];
    /* From the conditions around the access: what is 0, and the range of thread_id(). */
    VEC(Sum) zeros;
    Facts threads;
};

typedef struct Reader {
    Hazards *h;
    const Stmt *top;
    int steps;
    bool changes; /* for find_change */
} Reader;

static Facts scaled(Facts facts, int64_t factor) {
    return tx_facts_multiply(facts, tx_exact_facts(factor));
}

static bool find_change(void *context, Expr *e) {
    Reader *r = context;
    const Stmt *definition = e->op == OP_VAR ? tx_definition(r->h->uniformity, e->var) : NULL;
    r->changes |= definition && tx_contains(r->top, definition);
    return true;
}

static bool is_uniform(const Reader *r, Expr *e) {
    return tx_level_of(r->h->uniformity, e) <= tx_scope_level(r->h->scope);
}

static bool is_fixed(Reader *r, Expr *e) {
    r->changes = !e->is_stable || !is_uniform(r, e);
    tx_visit(e, find_change, r);
    return !r->changes;
}

static void add_number(Sum *sum, Level level, int64_t factor) {
    if (level == LEVEL_THREAD) sum->factor[LANE] += factor;
    if (level == LEVEL_THREAD) factor *= TX_WARP_THREADS;
    sum->factor[level == LEVEL_WARPGROUP ? WARPGROUP : WARP] += factor;
}

static void add_expr(Reader *r, Sum *sum, Expr *e, int64_t factor);

/* Returns whether the variable's definition says more about it than its range does. A role counts
 * its threads anew, so a number that was taken outside it says nothing. */
static bool add_definition(Reader *r, Sum *sum, const Var *var, int64_t factor) {
    const Stmt *s = tx_definition(r->h->uniformity, var);
    if (!s || ++r->steps > MAX_STEPS) return false;
    Scope scope = tx_scope_of(r->h->b.kernel, s);
    if (scope.role != r->h->scope.role) return false;
    if (s->kind == STMT_LET && var->kind == VAR_LET) {
        add_expr(r, sum, s->value, factor);
    } else if (s->kind == STMT_FOR && !is_uniform(r, s->start)) {
        add_expr(r, sum, s->start, factor);
        Affine step = tx_affine(s->step);
        Facts steps = {INT32_MIN, INT32_MAX, tx_gcd64(0, step.constant)};
        for (const Term *term = step.terms; term < step.terms + step.count; term++)
            steps.divisor =
                tx_gcd64(steps.divisor, scaled(term->atom->facts, term->factor).divisor);
        VEC_PUSH(r->h->b.job, &sum->varying, scaled(steps, factor));
    } else if (s->kind == STMT_EACH && scope.owner == scope.role) {
        add_number(sum, s->level, factor);
    } else {
        return false;
    }
    return true;
}

static void add_atom(Reader *r, Sum *sum, Expr *atom, int64_t factor) {
    Job *job = r->h->b.job;
    if (atom->op == OP_LANE_ID)
        sum->factor[LANE] += factor;
    else if (atom->op == OP_THREAD_ID || atom->op == OP_WARP_ID)
        add_number(sum, atom->op == OP_WARP_ID ? LEVEL_WARP : LEVEL_THREAD, factor);
    else if (is_fixed(r, atom))
        VEC_PUSH(job, &sum->fixed, (Term){factor, atom});
    else if (atom->op != OP_VAR || !add_definition(r, sum, atom->var, factor))
        VEC_PUSH(job, &sum->varying, scaled(atom->facts, factor));
}

static bool is_small(int64_t x) {
    return x > -MAX_FACTOR && x < MAX_FACTOR;
}

static void add_expr(Reader *r, Sum *sum, Expr *e, int64_t factor) {
    Affine form = tx_affine(e);
    bool fits = (e->type.dtype == DT_I32 || e->type.dtype == DT_I64) && is_small(form.constant) &&
                is_small(sum->constant);
    for (int i = 0; i < form.count; i++)
        fits = fits && is_small(form.terms[i].factor) && is_small(form.terms[i].factor * factor);
    if (!fits) {
        VEC_PUSH(r->h->b.job, &sum->varying, tx_type_facts(DT_I64));
        return;
    }
    sum->constant += form.constant * factor;
    for (int i = 0; i < form.count; i++)
        add_atom(r, sum, tx_resolved(form.terms[i].atom), form.terms[i].factor * factor);
}

/* Narrows the threads by `sign * sum <= most`, if that is a bound on their numbers alone. */
static void bound_threads(Owner *owner, const Sum *sum, int sign, int64_t most) {
    int64_t lane = sign * sum->factor[LANE], warp = sign * sum->factor[WARP];
    bool counts_threads = llabs(lane) == 1 && warp == lane * TX_WARP_THREADS;
    if (sum->fixed.count || sum->varying.count || sum->factor[WARPGROUP] ||
        !(counts_threads || (lane == 0 && llabs(warp) == 1)))
        return;
    int unit = counts_threads ? 1 : TX_WARP_THREADS;
    most -= sign * sum->constant;
    if (warp > 0)
        owner->threads.max = tx_min64(owner->threads.max, (most + 1) * unit - 1);
    else
        owner->threads.min = tx_max64(owner->threads.min, -most * unit);
}

static void add_comparison(Reader *r, Owner *owner, const Expr *e, bool holds) {
    Sum difference = {0};
    add_expr(r, &difference, e->args[0], 1);
    add_expr(r, &difference, e->args[1], -1);
    if (e->op == (holds ? OP_EQ : OP_NE)) {
        VEC_PUSH(r->h->b.job, &owner->zeros, difference);
        bound_threads(owner, &difference, 1, 0);
        bound_threads(owner, &difference, -1, 0);
    } else if (e->op != OP_EQ && e->op != OP_NE) {
        bool is_less = (e->op == OP_LT || e->op == OP_LE) == holds;
        bool is_strict = (e->op == OP_LT || e->op == OP_GT) == holds;
        bound_threads(owner, &difference, is_less ? 1 : -1, is_strict ? -1 : 0);
    }
}

/* Notes what follows if `condition` has the value `holds`. */
static void add_condition(Reader *r, Owner *owner, Expr *condition, bool holds) {
    if (++r->steps > MAX_STEPS) return;
    if (condition->op == OP_VAR && condition->var->kind == VAR_LET) {
        const Stmt *s = tx_definition(r->h->uniformity, condition->var);
        if (s && tx_enclosing(s, STMT_ROLE) == r->h->scope.role)
            add_condition(r, owner, s->value, holds);
    } else if (condition->op == OP_NOT) {
        add_condition(r, owner, condition->args[0], !holds);
    } else if (condition->op == (holds ? OP_AND : OP_OR)) {
        add_condition(r, owner, condition->args[0], holds);
        add_condition(r, owner, condition->args[1], holds);
    } else if (condition->op >= OP_EQ && condition->op <= OP_GE) {
        add_comparison(r, owner, condition, holds);
    }
}

const Owner *tx_owner_of(Hazards *h, const Stmt *top, const Touch *touch) {
    Owner *owner = NEW(h->b.job, Owner);
    owner->threads = (Facts){0, tx_role_threads(h->b.kernel, h->scope) - 1, 1};
    const View *view = owner->view = touch->as_written;
    for (int d = 0; view && d < view->buffer->shape.rank; d++) {
        add_expr(&(Reader){.h = h, .top = top}, &owner->index[d], view->start[d], 1);
        int along = tx_view_dim_along(view, d);
        if (along < 0) continue;
        Facts within = {0, tx_max64(view->extent[along]->facts.max - 1, 0), 1};
        VEC_PUSH(h->b.job, &owner->index[d].varying, within);
    }
    for (const Stmt *s = touch->stmt; s != top; s = tx_parent(s)) {
        const Stmt *outer = tx_parent(s);
        if (outer->kind == STMT_IF)
            add_condition(&(Reader){.h = h, .top = top}, owner, outer->value,
                          s->parent == &outer->body);
    }
    return owner;
}

/* A number in a short interval, plus any multiple of `modulus`. */
typedef struct Gap {
    Facts near;
    int64_t modulus;
} Gap;

static void add_to_gap(Gap *gap, Facts term, int64_t unit) {
    if (is_small(term.min) && is_small(term.max) && term.max - term.min < unit)
        gap->near = tx_facts_add(gap->near, term);
    else
        gap->modulus = tx_gcd64(gap->modulus, is_small(term.divisor) ? term.divisor : 1);
}

static int count_of(const Hazards *h, Number number) {
    int group = number == WARP ? TX_WARP_THREADS : TX_WARPGROUP_THREADS;
    return number == LANE ? TX_WARP_THREADS : (h->scope.threads + group - 1) / group;
}

static int64_t factor_in(const Sum *sum, Expr *atom) {
    int64_t factor = 0;
    for (int i = 0; i < sum->fixed.count; i++)
        if (tx_expr_equal(sum->fixed.at[i].atom, atom)) factor += sum->fixed.at[i].factor;
    return factor;
}

/* Adds all of `sum` but the term of one number, and the fixed terms that `other` cancels. */
static void add_rest(Gap *gap, const Sum *sum, const Sum *other, Number number, int sign) {
    int64_t unit = llabs(sum->factor[number]);
    gap->near = tx_facts_add(gap->near, tx_exact_facts(sign * sum->constant));
    for (Number n = 0; n < NUMBERS; n++)
        if (n != number) /* none passes 31 */
            add_to_gap(gap, scaled((Facts){0, TX_WARP_THREADS - 1, 1}, sign * sum->factor[n]),
                       unit);
    for (int i = 0; i < sum->varying.count; i++)
        add_to_gap(gap, scaled(sum->varying.at[i], sign), unit);
    for (const Term *term = sum->fixed.at; term != VEC_END(&sum->fixed); term++)
        if (factor_in(sum, term->atom) != factor_in(other, term->atom))
            add_to_gap(gap, scaled(term->atom->facts, sign * term->factor), unit);
}

/* Whether two threads in which x and y are equal must have the same `number`. */
static bool pins(const Hazards *h, const Sum *x, const Sum *y, Number number) {
    int64_t factor = x->factor[number];
    if (factor == 0 || factor != y->factor[number]) return false;
    Gap gap = {tx_exact_facts(0), 0};
    add_rest(&gap, x, y, number, 1);
    add_rest(&gap, y, x, number, -1);
    int count = count_of(h, number);
    for (int apart = 1 - count; apart < count; apart++) {
        Facts range = tx_facts_add(gap.near, tx_exact_facts(apart * factor));
        int64_t multiple = gap.modulus ? tx_floor_div64(range.max, gap.modulus) * gap.modulus : 0;
        if (apart != 0 && range.min <= multiple && multiple <= range.max) return false;
    }
    return true;
}

static bool are_comparable(const Owner *x, const Owner *y) {
    return x->view && y->view && x->view->buffer == y->view->buffer &&
           x->view->dtype == y->view->dtype;
}

static bool agree_on(const Hazards *h, const Owner *x, const Owner *y, Number number) {
    if (count_of(h, number) == 1) return true;
    if (are_comparable(x, y))
        for (int d = 0; d < x->view->buffer->shape.rank; d++)
            if (pins(h, &x->index[d], &y->index[d], number)) return true;
    for (int i = 0; i < x->zeros.count; i++)
        for (int j = 0; j < y->zeros.count; j++)
            if (pins(h, &x->zeros.at[i], &y->zeros.at[j], number)) return true;
    return false;
}

/* The range of `sum` over the owner's threads, without the fixed terms that `other` cancels. */
static Facts range_of(const Owner *owner, const Sum *sum, const Sum *other) {
    Facts threads = owner->threads;
    Facts range = tx_exact_facts(sum->constant);
    Facts warps = {threads.min / TX_WARP_THREADS, threads.max / TX_WARP_THREADS, 1};
    range = tx_facts_add(range, scaled(threads, sum->factor[LANE]));
    range =
        tx_facts_add(range, scaled(warps, sum->factor[WARP] - TX_WARP_THREADS * sum->factor[LANE]));
    range = tx_facts_add(range, scaled((Facts){0, TX_MAX_WARPS, 1}, sum->factor[WARPGROUP]));
    for (int i = 0; i < sum->varying.count; i++) range = tx_facts_add(range, sum->varying.at[i]);
    for (const Term *term = sum->fixed.at; term != VEC_END(&sum->fixed); term++)
        if (factor_in(sum, term->atom) != factor_in(other, term->atom))
            range = tx_facts_add(range, scaled(term->atom->facts, term->factor));
    return range;
}

/* As s[t] and s[t + 64] are, under `if t < 64`. */
static bool are_apart(const Owner *x, const Owner *y) {
    if (!are_comparable(x, y) || x->threads.min > x->threads.max || y->threads.min > y->threads.max)
        return false;
    for (int d = 0; d < x->view->buffer->shape.rank; d++) {
        Facts p = range_of(x, &x->index[d], &y->index[d]),
              q = range_of(y, &y->index[d], &x->index[d]);
        if (p.max < q.min || q.max < p.min) return true;
    }
    return false;
}

bool tx_have_one_owner(const Hazards *h, const Owner *x, const Owner *y, Level level) {
    if (are_apart(x, y) || (level == LEVEL_WARPGROUP && agree_on(h, x, y, WARPGROUP))) return true;
    return agree_on(h, x, y, WARP) && (level != LEVEL_THREAD || agree_on(h, x, y, LANE));
}
