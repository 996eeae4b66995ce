/* cursors.c: find the power of two that divides every value of a variable, so that a tile which
 * starts there may go by TMA and in vectors.
 *
 *   at: i32 = 0
 *   for k in range(n): copy(a, A[:, at : at + 64]); at += 64         `at` is a multiple of 64
 *
 * Every variable starts at the most, and is lowered until all its assignments agree. A power of two
 * still divides a sum or a product that wraps. */
#include "legalize/steps.h"
#include "support/numbers.h"

enum { MOST_ALIGNMENT = 256, MOST_ROUNDS = 16 };

static int64_t known_alignment(Facts facts) {
    return tx_gcd64(facts.divisor, MOST_ALIGNMENT);
}

static bool is_integer(const Expr *e) {
    return e->type.dtype != DT_VOID && e->type.dtype != DT_BOOL && !tx_is_float(e->type.dtype);
}

static int64_t alignment_of(const int64_t *by_var, const Expr *e);

static int64_t derive_alignment(const int64_t *by_var, const Expr *e) {
    switch (e->op) {
    case OP_VAR: return by_var[e->var->id];
    case OP_CONVERT:
    case OP_NEG: return alignment_of(by_var, e->args[0]);
    case OP_MUL: return alignment_of(by_var, e->args[0]) * alignment_of(by_var, e->args[1]);
    case OP_ADD:
    case OP_SUB:
    case OP_MOD:
    case OP_MINIMUM:
    case OP_MAXIMUM:
    case OP_WHERE:
        return tx_min64(alignment_of(by_var, e->args[e->count - 2]),
                        alignment_of(by_var, e->args[e->count - 1]));
    default: return 1;
    }
}

static int64_t alignment_of(const int64_t *by_var, const Expr *e) {
    if (!is_integer(e)) return 1;
    return tx_min64(tx_max64(derive_alignment(by_var, e), known_alignment(e->facts)),
                    MOST_ALIGNMENT);
}

/* Returns whether it lowered any. */
static bool lower_alignments(const Kernel *kernel, int64_t *by_var) {
    bool lowered = false;
    TX_EACH_STMT (s, &kernel->body) {
        if (s->kind != STMT_LET && s->kind != STMT_SET) continue;
        int64_t alignment = alignment_of(by_var, s->value);
        if (alignment >= by_var[s->var->id]) continue;
        by_var[s->var->id] = alignment;
        lowered = true;
    }
    return lowered;
}

static Expr *renew(void *context, Builder *b, Expr *e) {
    (void)context;
    return e->op == OP_VAR && e->facts.divisor != e->var->facts.divisor ? tx_ref(b, e->var) : e;
}

void tx_align_cursors(Kernel *kernel) {
    int64_t *by_var = NEW_ARRAY(kernel->job, int64_t, kernel->var_count);
    TX_EACH_STMT (s, &kernel->body)
        if (s->kind == STMT_LET) by_var[s->var->id] = MOST_ALIGNMENT;
    for (int round = 0; lower_alignments(kernel, by_var); round++)
        if (round == MOST_ROUNDS) return;
    bool has_learnt = false;
    TX_EACH_STMT (s, &kernel->body) {
        if (has_learnt) tx_rewrite_stmt(kernel, s, renew, NULL);
        if (s->kind != STMT_LET || s->var->kind != VAR_MUTABLE ||
            by_var[s->var->id] <= known_alignment(s->var->facts))
            continue;
        s->var->facts.divisor = by_var[s->var->id];
        has_learnt = true;
    }
}
