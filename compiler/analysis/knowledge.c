/* knowledge.c: the ranges of expressions, and what conditions add to them; see knowledge.h. */
#include "analysis/knowledge.h"

#include "ir/facts.h"
#include "support/numbers.h"

enum { MAX_STEPS = 200 }; /* nodes that one question may look at */

typedef struct Entry {
    Expr *key;
    Slot slot;
    struct Entry *next;
} Entry;

/* Intervals */

bool tx_is_whole_number(const Expr *e) {
    DType dtype = e->type.dtype;
    return (tx_is_integer(dtype) || dtype == DT_BOOL) && !tx_is_tile(e) && e->type.lanes == 1;
}

bool tx_facts_equal(Facts x, Facts y) {
    return x.min == y.min && x.max == y.max && x.divisor == y.divisor;
}

bool tx_is_moderate(Facts x) {
    return x.min > INT64_MIN / 4 && x.max < INT64_MAX / 4 && x.divisor < INT64_MAX / 4;
}

Facts tx_facts_meet(Facts x, Facts y) {
    Facts both = {tx_max64(x.min, y.min), tx_min64(x.max, y.max), tx_max64(x.divisor, y.divisor)};
    if (both.divisor > 1 && tx_is_moderate(both) && both.min <= both.max) {
        both.min = tx_round_up64(both.min, both.divisor);
        both.max -= tx_floor_mod64(both.max, both.divisor);
    }
    return both.min == both.max ? tx_exact_facts(both.min) : both;
}

static Facts minus(Facts x, Facts y) {
    return tx_facts_add(x, tx_facts_multiply(y, tx_exact_facts(-1)));
}

/* Slots */

Ranges *tx_new_ranges(Kernel *kernel) {
    int buckets = (int)tx_next_pow2(kernel->statement_count);
    Ranges *r = NEW(kernel->job, Ranges);
    *r = (Ranges){.kernel = kernel, .as_of = INT64_MAX, .bucket_mask = (uint32_t)buckets - 1};
    r->vars = NEW_ARRAY(kernel->job, Slot, kernel->var_count);
    r->buckets = NEW_ARRAY(kernel->job, Entry *, buckets);
    for (int id = 0; id < kernel->var_count; id++) r->vars[id].now.range = tx_type_facts(DT_I64);
    return r;
}

void tx_know(Ranges *r, Slot *slot, Known known) {
    if (tx_facts_equal(slot->now.range, known.range) && slot->now.defined_at == known.defined_at)
        return;
    VEC_PUSH(r->kernel->job, &r->trail, (Change){slot, slot->now});
    slot->now = known;
}

static void restrict_to(Ranges *r, Slot *slot, Facts range) {
    tx_know(r, slot, (Known){range, slot->now.definition, slot->now.defined_at});
}

void tx_know_assigned(Ranges *r, Slot *slot, Facts range, Expr *definition) {
    tx_know(r, slot, (Known){range, definition, definition ? r->clock : 0});
    slot->set_at = ++r->clock;
}

void tx_forget_since(Ranges *r, int mark) {
    while (r->trail.count > mark) {
        Change earlier = r->trail.at[--r->trail.count];
        earlier.slot->now = earlier.known;
    }
}

static Slot *stable_slot(Ranges *r, Expr *e, bool adds) {
    Entry **link = &r->buckets[e->hash & r->bucket_mask];
    while (*link && !tx_expr_equal((*link)->key, e)) link = &(*link)->next;
    if (!*link && adds) {
        *link = NEW(r->kernel->job, Entry);
        **link = (Entry){.key = e, .slot.now.range = e->facts};
    }
    return *link ? &(*link)->slot : NULL;
}

/* NULL where nothing is kept of `e`, or where it has changed since r->as_of. */
static Slot *slot_of(Ranges *r, Expr *e, bool adds) {
    Slot *slot = e->op == OP_VAR         ? &r->vars[e->var->id]
                 : e->op == OP_THREAD_ID ? &r->thread
                 : e->op == OP_WARP_ID   ? &r->warp
                 : e->is_stable          ? stable_slot(r, e, adds)
                                         : NULL;
    return slot && slot->set_at <= r->as_of ? slot : NULL;
}

/* Expressions */

static Facts evaluate(Ranges *r, Expr *e);
static void assume(Ranges *r, Expr *condition, bool holds);

/* Kept apart so that deep expressions need little stack. */
__attribute__((noinline)) static Facts derive(const Expr *e, const Facts *ranges) {
    Expr node = *e, operands[3], *args[3];
    for (int i = 0; i < e->count; i++) {
        operands[i] = *e->args[i];
        operands[i].facts = ranges[i];
        args[i] = &operands[i];
    }
    node.args = args;
    return tx_derive_facts(&node);
}

static Facts evaluate_choice(Ranges *r, Expr *e) {
    bool was_dead = r->is_dead, has_any = false;
    Facts result = e->facts;
    for (int side = 1; side <= 2; side++) {
        int mark = r->trail.count;
        assume(r, e->args[0], side == 1);
        if (!r->is_dead) {
            Facts chosen = evaluate(r, e->args[side]);
            result = has_any ? tx_facts_hull(result, chosen) : chosen;
            has_any = true;
        }
        tx_forget_since(r, mark);
        r->is_dead = was_dead;
    }
    return result;
}

static Facts evaluate_definition(Ranges *r, const Slot *slot) {
    int64_t now = r->as_of;
    r->as_of = slot->now.defined_at;
    Facts defined = evaluate(r, slot->now.definition);
    r->as_of = now;
    return defined;
}

static Facts evaluate_parts(Ranges *r, Expr *e, const Slot *slot) {
    if (slot && slot->now.definition) return evaluate_definition(r, slot);
    if (e->op == OP_WHERE) return evaluate_choice(r, e);
    if (e->op == OP_CTA_ID) {
        Facts size = evaluate(r, r->kernel->grid[tx_constant_or(e->args[0], 0)]);
        return (Facts){0, size.max - 1, 1};
    }
    if (!(tx_op_info(e->op)->effects & FX_ELEMENTWISE)) return e->facts;
    Facts operands[3];
    for (int i = 0; i < e->count; i++) operands[i] = evaluate(r, e->args[i]);
    return derive(e, operands);
}

/* Two true ranges fail to meet only where no thread gets, and there either will do. */
static Facts tighter(Facts x, Facts y) {
    Facts both = tx_facts_meet(x, y);
    return both.min <= both.max ? both : x;
}

static Facts evaluate(Ranges *r, Expr *e) {
    if (e->op == OP_CONST || !tx_is_whole_number(e)) return e->facts;
    const Slot *slot = slot_of(r, e, false);
    Facts known = slot ? tighter(slot->now.range, e->facts) : e->facts;
    if (known.min == known.max || ++r->steps > MAX_STEPS) return known;
    return tighter(known, evaluate_parts(r, e, slot));
}

Facts tx_range_of(Ranges *r, Expr *e) {
    r->steps = 0;
    return r->is_dead ? e->facts : evaluate(r, e);
}

void tx_reconsider(Ranges *r, Slot *slot) {
    if (!slot->now.definition) return;
    r->steps = 0;
    restrict_to(r, slot, tighter(slot->now.range, evaluate_definition(r, slot)));
}

bool tx_may_be_reached(const Ranges *r) {
    return !r->is_dead;
}

/* Conditions */

static void narrow(Ranges *r, Expr *e, Facts limit);

static bool fits(Facts x, DType dtype) {
    Facts whole = tx_type_facts(dtype);
    return tx_is_moderate(x) && x.min >= (dtype == DT_U64 ? 0 : whole.min) && x.max <= whole.max;
}

/* From the range of a result to those of its operands, where the op does not wrap. */
static void narrow_operands(Ranges *r, Expr *e, Facts result) {
    DType dtype = e->type.dtype;
    if (!(tx_op_info(e->op)->effects & FX_ELEMENTWISE) || !tx_is_whole_number(e->args[0]) ||
        dtype == DT_BOOL || !tx_is_moderate(result))
        return;
    Expr *left = e->args[0], *right = e->args[e->count - 1];
    Facts x = evaluate(r, left), y = evaluate(r, right);
    int64_t k = y.min == y.max && y.min <= INT32_MAX ? y.min : 0;
    result.divisor = 1;
    if (e->op == OP_CONVERT && fits(x, dtype)) {
        narrow(r, left, result);
    } else if (e->op == OP_ADD && fits(tx_facts_add(x, y), dtype)) {
        narrow(r, left, minus(result, y));
        narrow(r, right, minus(result, x));
    } else if (e->op == OP_SUB && fits(minus(x, y), dtype)) {
        narrow(r, left, tx_facts_add(result, y));
        narrow(r, right, minus(x, result));
    } else if (e->op == OP_MUL && k > 0 && fits(tx_facts_multiply(x, y), dtype)) {
        narrow(r, left, (Facts){tx_ceil_div64(result.min, k), tx_floor_div64(result.max, k), 1});
    } else if (e->op == OP_FLOOR_DIV && k > 0 && fits(x, dtype)) {
        narrow(r, left, tx_facts_add(tx_facts_multiply(result, y), (Facts){0, k - 1, 1}));
    }
}

static void narrow(Ranges *r, Expr *e, Facts limit) {
    Facts before = evaluate(r, e), after = tx_facts_meet(before, limit);
    r->is_dead |= after.min > after.max;
    if (r->is_dead || (before.min == after.min && before.max == after.max)) return;
    Slot *slot = slot_of(r, e, true);
    if (++r->steps > MAX_STEPS) {
        /* Only the slot itself. */
    } else if (slot && slot->now.definition) {
        int64_t now = r->as_of;
        r->as_of = slot->now.defined_at;
        narrow(r, slot->now.definition, after);
        r->as_of = now;
    } else {
        narrow_operands(r, e, after);
    }
    if (slot) restrict_to(r, slot, after);
}

/* x + gap <= y */
static void assume_order(Ranges *r, Expr *x, Expr *y, int gap) {
    Facts low = evaluate(r, x), high = evaluate(r, y);
    if (high.max > INT64_MIN) narrow(r, x, (Facts){INT64_MIN, high.max - gap, 1});
    if (low.min < INT64_MAX) narrow(r, y, (Facts){low.min + gap, INT64_MAX, 1});
}

static void assume_other_than(Ranges *r, Expr *x, Facts other) {
    Facts own = evaluate(r, x);
    if (other.min != other.max || !tx_is_moderate(other)) return;
    if (own.min == other.min) narrow(r, x, (Facts){other.min + 1, INT64_MAX, 1});
    if (own.max == other.max) narrow(r, x, (Facts){INT64_MIN, other.max - 1, 1});
}

static void assume_comparison(Ranges *r, Op op, Expr *x, Expr *y, bool holds) {
    if (!tx_is_whole_number(x)) return;
    Facts left = evaluate(r, x), right = evaluate(r, y);
    if (x->type.dtype == DT_U64 && (left.min < 0 || right.min < 0)) return;
    if (op != OP_EQ && op != OP_NE) {
        bool rises = (op == OP_LT || op == OP_LE) == holds;
        assume_order(r, rises ? x : y, rises ? y : x, (op == OP_LT || op == OP_GT) == holds);
    } else if ((op == OP_EQ) == holds) {
        narrow(r, x, right);
        narrow(r, y, left);
    } else {
        assume_other_than(r, x, right);
        assume_other_than(r, y, left);
    }
}

static void assume(Ranges *r, Expr *condition, bool holds) {
    Expr *const *args = condition->args;
    Op op = condition->op;
    if (r->is_dead || ++r->steps > MAX_STEPS) return;
    const Slot *slot = op == OP_VAR ? slot_of(r, condition, false) : NULL;
    if (op == OP_NOT) {
        assume(r, args[0], !holds);
    } else if (op == (holds ? OP_AND : OP_OR)) {
        assume(r, args[0], holds);
        assume(r, args[1], holds);
    } else if (op >= OP_EQ && op <= OP_GE) {
        assume_comparison(r, op, args[0], args[1], holds);
    } else if (slot && slot->now.definition) {
        int64_t now = r->as_of;
        r->as_of = slot->now.defined_at;
        assume(r, slot->now.definition, holds);
        r->as_of = now;
        r->is_dead |= slot->now.range.min > holds || slot->now.range.max < holds;
    } else {
        narrow(r, condition, tx_exact_facts(holds));
    }
}

void tx_assume(Ranges *r, Expr *condition, bool holds) {
    if (!condition) return;
    r->steps = 0;
    if (condition->op != (holds ? OP_AND : OP_OR)) {
        assume(r, condition, holds);
        return;
    }
    tx_assume(r, condition->args[0], holds); /* each part has steps of its own */
    tx_assume(r, condition->args[1], holds);
}
