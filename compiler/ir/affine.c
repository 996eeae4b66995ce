/* affine.c: integer expressions as sums of terms. */
#include "ir/affine.h"

#include "ir/facts.h"
#include "ir/walk.h"
#include "support/numbers.h"

/* Chains of LETs can share a value so often that following them all would take exponential time. */
enum { MAX_STEPS = 256, MAX_LAUNCH_NODES = 4096 };

Expr *tx_resolved(Expr *e) {
    while (e->op == OP_VAR && e->var->value) e = e->var->value;
    return e;
}

static bool add_term(Affine *form, Expr *atom, int64_t factor) {
    int i = 0;
    while (i < form->count && !tx_expr_equal(tx_resolved(form->terms[i].atom), tx_resolved(atom)))
        i++;
    if (i == TX_MAX_TERMS) return false;
    if (i == form->count) form->terms[form->count++] = (Term){0, atom};
    if (__builtin_add_overflow(form->terms[i].factor, factor, &form->terms[i].factor)) return false;
    if (form->terms[i].factor == 0) form->terms[i] = form->terms[--form->count];
    return true;
}

typedef struct Walk {
    int steps;
    bool stops_at_lets, is_exact;
    bool has_met_wrap;
} Walk;

static bool is_index_type(DType dtype) {
    return dtype == DT_I32 || dtype == DT_I64;
}

/* Whether the op is linear in its first operand, or in both. */
static bool is_linear(const Expr *e) {
    int64_t k;
    switch (e->op) {
    case OP_ADD:
    case OP_SUB:
    case OP_NEG: return true;
    case OP_MUL: return tx_is_constant(e->args[1], NULL);
    case OP_SHL: return tx_is_constant(e->args[1], &k) && k >= 0 && k <= 30;
    case OP_CONVERT:
        return is_index_type(e->type.dtype) && is_index_type(e->args[0]->type.dtype) &&
               !tx_may_wrap(e);
    default: return false;
    }
}

static bool gather(Affine *form, Expr *e, int64_t factor, Walk *walk) {
    if (++walk->steps > MAX_STEPS || factor == INT64_MIN) return false;
    Expr *value = walk->stops_at_lets ? e : tx_resolved(e);
    Expr *const *args = value->args;
    int64_t k;
    if (value->op == OP_CONST)
        return !__builtin_mul_overflow(value->integer, factor, &k) &&
               !__builtin_add_overflow(form->constant, k, &form->constant);
    if (!is_linear(value)) return add_term(form, e, factor);
    if (tx_may_wrap(value)) {
        walk->has_met_wrap = true;
        if (walk->is_exact) return add_term(form, e, factor);
    }
    switch (value->op) {
    case OP_ADD:
    case OP_SUB:
        return gather(form, args[0], factor, walk) &&
               gather(form, args[1], value->op == OP_ADD ? factor : -factor, walk);
    case OP_MUL:
    case OP_SHL:
        k = value->op == OP_SHL ? INT64_C(1) << args[1]->integer : args[1]->integer;
        return !__builtin_mul_overflow(k, factor, &k) && gather(form, args[0], k, walk);
    default: return gather(form, args[0], value->op == OP_NEG ? -factor : factor, walk);
    }
}

static Affine affine(Expr *e, Walk *walk) {
    Affine form = {.dtype = e->type.dtype};
    if (gather(&form, e, 1, walk)) return form;
    return (Affine){.dtype = e->type.dtype, .count = 1, .terms = {{1, e}}};
}

Affine tx_affine(Expr *e) {
    return affine(e, &(Walk){0});
}

Affine tx_exact_affine(Expr *e) {
    return affine(e, &(Walk){.is_exact = true});
}

bool tx_is_exact(Expr *e) {
    Walk walk = {0};
    affine(e, &walk);
    return !walk.has_met_wrap;
}

Expr *tx_affine_expr(Builder *b, const Affine *form) {
    Expr *sum = tx_int(b, form->dtype, 0);
    for (int i = 0; i < form->count; i++) {
        Term term = form->terms[i];
        bool subtracts = i > 0 && term.factor < 0;
        Expr *atom = tx_convert(b, form->dtype, term.atom);
        Expr *product = tx_op_k(b, OP_MUL, atom, subtracts ? -term.factor : term.factor);
        sum = TX_OP(b, subtracts ? OP_SUB : OP_ADD, sum, product);
    }
    return tx_op_k(b, OP_ADD, sum, form->constant);
}

static Facts form_facts(const Affine *form) {
    Facts sum = tx_exact_facts(form->constant);
    for (int i = 0; i < form->count; i++) {
        Term term = form->terms[i];
        sum = tx_facts_add(sum, tx_facts_multiply(term.atom->facts, tx_exact_facts(term.factor)));
    }
    return sum;
}

static Facts difference_of(Expr *x, Expr *y, bool is_exact) {
    /* However long the story of `at`, it differs from `at + 64` by 64. */
    for (int stops_at_lets = 0; stops_at_lets < 2; stops_at_lets++) {
        Affine form = {.dtype = x->type.dtype};
        Walk walk = {.stops_at_lets = stops_at_lets, .is_exact = is_exact};
        if (gather(&form, x, 1, &walk) && gather(&form, y, -1, &walk)) return form_facts(&form);
    }
    return tx_facts_add(x->facts, tx_facts_multiply(y->facts, tx_exact_facts(-1)));
}

Facts tx_difference(Expr *x, Expr *y) {
    Facts exact = difference_of(x, y, true);
    if (exact.min == exact.max) return exact;
    /* Wrapping keeps the powers of two. */
    int64_t power = tx_gcd64(difference_of(x, y, false).divisor, INT64_C(1) << 32);
    int64_t divisor;
    if (!__builtin_mul_overflow(exact.divisor / tx_gcd64(exact.divisor, power), power, &divisor))
        exact.divisor = divisor;
    return exact;
}

Facts tx_distance(Expr *x, Expr *y) {
    Facts modular = difference_of(x, y, false);
    return modular.min >= INT32_MIN && modular.max <= INT32_MAX ? modular : tx_difference(x, y);
}

bool tx_constant_difference(Expr *x, Expr *y, int64_t *difference) {
    Facts facts = difference_of(x, y, false);
    if (facts.min == facts.max) *difference = facts.min;
    return facts.min == facts.max;
}

int64_t tx_congruence(Expr *e, int64_t *residue) {
    Affine form = tx_affine(e);
    int64_t constant = form.constant;
    form.constant = 0;
    int64_t modulus = form_facts(&form).divisor;
    *residue = modulus == 0 ? constant : tx_floor_mod64(constant, modulus);
    return modulus;
}

bool tx_is_multiple(Expr *e, int64_t of) {
    int64_t residue;
    return e->facts.divisor % of == 0 ||
           (tx_congruence(e, &residue) % of == 0 && residue % of == 0);
}

/* e = *whole * by + the result. */
static Expr *split(Builder *b, Expr *e, int64_t by, Expr **whole) {
    Affine form = tx_affine(e);
    Affine quotient = {.dtype = form.dtype, .constant = tx_floor_div64(form.constant, by)};
    Affine rest = {.dtype = form.dtype, .constant = tx_floor_mod64(form.constant, by)};
    for (int i = 0; i < form.count; i++) {
        Term term = form.terms[i];
        if (term.factor % by == 0)
            quotient.terms[quotient.count++] = (Term){term.factor / by, term.atom};
        else
            rest.terms[rest.count++] = term;
    }
    *whole = tx_affine_expr(b, &quotient);
    return quotient.count == 0 && quotient.constant == 0 ? e : tx_affine_expr(b, &rest);
}

Expr *tx_index_div(Builder *b, Expr *e, int64_t by) {
    if (by == 1) return e;
    Expr *whole;
    Expr *rest = split(b, e, by, &whole);
    return tx_add(b, whole, tx_op_k(b, OP_FLOOR_DIV, rest, by));
}

Expr *tx_index_mod(Builder *b, Expr *e, int64_t by) {
    Expr *whole;
    return tx_op_k(b, OP_MOD, split(b, e, by, &whole), by);
}

static Expr *launch_form(Builder *b, Expr *e, int *nodes) {
    e = tx_resolved(e);
    if (++*nodes > MAX_LAUNCH_NODES || tx_is_float(e->type.dtype) || tx_is_tile(e)) return NULL;
    if (e->op == OP_CONST) return e;
    if (e->op == OP_VAR) return e->var->kind >= VAR_PARAMETER ? e : NULL;
    if (!(tx_op_info(e->op)->effects & FX_ELEMENTWISE)) return NULL;
    Expr **args = NEW_ARRAY(b->job, Expr *, e->count);
    for (int i = 0; i < e->count; i++) {
        args[i] = launch_form(b, e->args[i], nodes);
        if (!args[i]) return NULL;
    }
    return tx_rebuild(b, e, args);
}

Expr *tx_launch_form(Builder *b, Expr *e) {
    int nodes = 0;
    return launch_form(b, e, &nodes);
}
