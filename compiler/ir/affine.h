/* affine.h: integer expressions as sums of terms, and what follows from that. Every expression also
 * carries its range and divisibility (Expr.facts). All of this looks through LETs, and through
 * conversions between i32 and i64 that keep the value.
 *
 * Arithmetic wraps, so a sum is one of two kinds. A modular one has the expression's low 32 bits,
 * which decide a position that is inside a buffer. An exact one has its value, and keeps as an atom
 * whatever may wrap: after `at = k * 64`, it cannot tell that `at` is not negative. */
#ifndef TX_IR_AFFINE_H
#define TX_IR_AFFINE_H

#include "ir/builder.h"

enum { TX_MAX_TERMS = 16 };

typedef struct Term {
    int64_t factor;
    Expr *atom;
} Term;

/* constant + the sum of factor * atom. The atoms differ, and no factor is 0. */
typedef struct Affine {
    DType dtype;
    int64_t constant;
    int count;
    Term terms[TX_MAX_TERMS];
} Affine;

Expr *tx_resolved(Expr *e); /* the value that a name stands for, or `e` */
Affine tx_affine(Expr *e);  /* modular */
Affine tx_exact_affine(Expr *e);
bool tx_is_exact(Expr *e); /* the two are the same */
Expr *tx_affine_expr(Builder *b, const Affine *form);

/* The exact range and divisibility of x - y, after like terms cancel. */
Facts tx_difference(Expr *x, Expr *y);
/* The same for the starts of two tiles that reach into a buffer. Where it does not hold, they are
 * at least 2^31 apart. */
Facts tx_distance(Expr *x, Expr *y);
bool tx_constant_difference(Expr *x, Expr *y, int64_t *difference); /* modular */
/* e is `*residue` modulo the result, which is 0 for a constant. Modular, as are the next three. */
int64_t tx_congruence(Expr *e, int64_t *residue);
bool tx_is_multiple(Expr *e, int64_t of);

/* e // by and e % by, with the terms that are multiples of `by` kept out of the division. */
Expr *tx_index_div(Builder *b, Expr *e, int64_t by);
Expr *tx_index_mod(Builder *b, Expr *e, int64_t by);

/* `e` over parameters, dimensions, strides and sm_count alone, so that the host can evaluate it at
 * launch; NULL if it needs anything else, or a float. */
Expr *tx_launch_form(Builder *b, Expr *e);

#endif
