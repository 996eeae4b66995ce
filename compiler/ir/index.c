/* index.c: arithmetic on positions in a buffer, which does not wrap. */
#include "ir/index.h"

#include "ir/affine.h"
#include "ir/facts.h"
#include "support/numbers.h"

static bool is_within(Facts x, int64_t reach) {
    return x.min >= -reach && x.max < reach;
}

static bool fits_i32(Facts x) {
    return is_within(x, INT64_C(1) << 31);
}

static Expr *clamp(Builder *b, Expr *e, int64_t least, int64_t most) {
    return tx_op_k(b, OP_MINIMUM, tx_op_k(b, OP_MAXIMUM, e, least), most);
}

static bool is_widened(const Expr *e) {
    return e->op == OP_CONVERT && e->args[0]->type.dtype == DT_I32;
}

Expr *tx_index_of(Builder *b, Expr *e) {
    if (e->type.dtype == DT_I64 && is_widened(e)) return e->args[0];
    if (e->type.dtype == DT_U64 && e->facts.min < 0)
        e = tx_op_k(b, OP_MINIMUM, e, INT64_C(1) << 62);
    return tx_convert(b, fits_i32(e->facts) ? DT_I32 : DT_I64, e);
}

/* The three sizes differ, so that an index which was moved in cancels no other. */
Expr *tx_index_bounded(Builder *b, Expr *e) {
    if (is_within(e->facts, INT64_C(1) << 58)) return e;
    return TX_OP(b, OP_WHERE, tx_op_k(b, OP_LT, e, -(INT64_C(1) << 48)),
                 tx_int(b, DT_I64, -(INT64_C(1) << 56)),
                 clamp(b, e, -(INT64_C(1) << 48), INT64_C(1) << 52));
}

static bool may_wrap(Op op, const Expr *x, const Expr *y) {
    return tx_op_may_wrap(op, x->type.dtype, x->facts, y->facts);
}

Expr *tx_index_op(Builder *b, Op op, Expr *x, Expr *y) {
    if (op == OP_ADD && tx_is_value(x, 0)) return y;
    if ((op == OP_ADD || op == OP_SUB) && tx_is_value(y, 0)) return x;
    if (op == OP_MUL && tx_is_value(y, 1)) return x;
    if (x->type.dtype == DT_I32 && y->type.dtype == DT_I32 && !may_wrap(op, x, y))
        return TX_OP(b, op, x, y);
    x = tx_convert(b, DT_I64, x);
    y = tx_convert(b, DT_I64, y);
    if (op == OP_MUL && may_wrap(op, x, y)) {
        int64_t factor = tx_next_pow2(tx_max64(y->facts.max, -y->facts.min));
        int64_t most = (INT64_C(1) << 62) / tx_max64(factor, 32);
        x = clamp(b, x, -most, most);
    } else if (may_wrap(op, x, y)) {
        x = tx_index_bounded(b, x);
        y = tx_index_bounded(b, y);
    }
    Expr *result = TX_OP(b, op, x, y);
    bool is_plain = result->op == OP_CONST || is_widened(result);
    return is_plain && result->type.dtype == DT_I64 ? tx_index_of(b, result) : result;
}

static Expr *constant(Builder *b, int64_t value) {
    return tx_index_of(b, tx_int(b, DT_I64, value));
}

Expr *tx_index_simplified(Builder *b, Expr *e) {
    Affine form = tx_exact_affine(e);
    Expr *sum = tx_i32(b, 0);
    for (int i = 0; i < form.count; i++) {
        Term term = form.terms[i];
        if (!is_within(tx_exact_facts(term.factor), INT32_MAX)) return e;
        bool subtracts = i > 0 && term.factor < 0;
        Expr *factor = tx_i32(b, subtracts ? -term.factor : term.factor);
        sum = tx_index_op(b, subtracts ? OP_SUB : OP_ADD, sum,
                          tx_index_op(b, OP_MUL, term.atom, factor));
    }
    return tx_index_op(b, OP_ADD, sum, constant(b, form.constant));
}

Expr *tx_index_i32(Builder *b, Expr *e) {
    if (e->type.dtype == DT_I32) return e;
    if (is_widened(e)) return e->args[0];
    if (e->op == OP_NEG) return TX_OP(b, OP_NEG, tx_index_i32(b, e->args[0]));
    if (e->op != OP_ADD && e->op != OP_SUB && e->op != OP_MUL) return tx_convert(b, DT_I32, e);
    return TX_OP(b, e->op, tx_index_i32(b, e->args[0]), tx_index_i32(b, e->args[1]));
}

Expr *tx_index_clamped(Builder *b, Expr *e) {
    if (e->type.dtype == DT_I32) return e;
    return tx_convert(b, DT_I32, clamp(b, e, INT32_MIN, INT32_MAX));
}

enum { NEAR = 1 << 24, FAR = 1 << 30 };

/* The one term that can carry the sum far, or -1 if there are several. */
static int far_term(const Affine *form) {
    int found = -1;
    for (int i = 0; i < form->count; i++) {
        Term term = form->terms[i];
        if (is_within(tx_facts_multiply(term.atom->facts, tx_exact_facts(term.factor)), NEAR))
            continue;
        if (found >= 0 || !is_within(tx_exact_facts(term.factor), NEAR)) return -1;
        found = i;
    }
    return found;
}

/* Clamps to multiples of the divisor, at most `reach` from 0. */
static Expr *moved_in(Builder *b, Expr *e, int64_t reach) {
    int64_t divisor = e->facts.divisor;
    if (divisor > 0 && divisor <= reach) reach -= reach % divisor;
    return tx_convert(b, DT_I32, clamp(b, e, -reach, reach));
}

Expr *tx_index_on_chip(Builder *b, Expr *e) {
    if (e->type.dtype == DT_I32) return e;
    Affine form = tx_exact_affine(e);
    if (!is_within(tx_exact_facts(form.constant), NEAR)) return moved_in(b, e, FAR);
    int far = far_term(&form);
    if (far < 0) {
        Expr *moving = tx_index_op(b, OP_SUB, e, tx_i32(b, form.constant));
        return tx_op_k(b, OP_ADD, moved_in(b, tx_index_simplified(b, moving), FAR), form.constant);
    }
    Term *term = &form.terms[far];
    term->atom = moved_in(b, term->atom, FAR / tx_max64(term->factor, -term->factor));
    form.dtype = DT_I32;
    return tx_affine_expr(b, &form);
}
