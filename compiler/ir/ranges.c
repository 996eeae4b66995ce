/* ranges.c: interval analysis; see ranges.h.
 *
 * A round walks the kernel once, with a range for each variable. A trail of the changes lets it
 * take back what a branch did, so a branch costs only what it changes. Each loop keeps, from round
 * to round, a range for the variables that it carries, and rounds repeat until none grows. A
 * growing bound jumps to the next of the kernel's own constants, among which a cursor's limit is.
 */
#include "ir/ranges.h"

#include "ir/facts.h"
#include "ir/scope.h"
#include "ir/walk.h"
#include "support/numbers.h"

#include <stdlib.h>

/* After so many rounds a growing bound is dropped, and after the last, all that loops carry. */
enum { PATIENT_ROUNDS = 32, MAX_ROUNDS = 48 };
enum { MAX_STEPS = 200 }; /* nodes that one question may look at */

typedef struct Known {
    Facts range;
    /* What a variable was last given, and when on the clock. A condition on its operands, or on the
     * variable, then tells of the other. NULL where paths with different ones have met. */
    Expr *definition;
    int64_t defined_at;
} Known;

/* For a variable, a thread number, or a stable expression that a condition names. */
typedef struct Slot {
    Known now;
    int64_t set_at; /* the latest time on any path */
    int64_t stamp;  /* marks it during a join */
    Known other;    /* likewise */
} Slot;

typedef struct Change {
    Slot *slot;
    Known known;
} Change;

typedef struct Entry {
    Expr *key;
    Slot slot;
    struct Entry *next;
} Entry;

/* A variable from outside a loop that the loop sets. */
typedef struct Carried {
    const Var *var;
    Facts head, exit; /* as an iteration starts, and at a `break` */
    bool has_head, has_exit;
} Carried;

typedef struct Loop {
    VEC(Carried) carried;
    int64_t opened_at;
    struct Loop *outer;
} Loop;

struct Ranges {
    Kernel *kernel;
    Slot *vars; /* by id */
    Slot thread, warp;
    Entry **buckets;
    uint32_t bucket_mask;
    VEC(Change) trail; /* what was known before */
    VEC(Change) ends;  /* a stack: what was known as branches ended */
    bool is_dead;      /* no thread gets here */
    int64_t clock, stamp;
    int64_t as_of; /* when the expression in hand was computed; a LET's is in the past */
    int steps;

    Loop **loops; /* by statement id */
    Loop *loop;
    VEC(int64_t) thresholds; /* sorted */
    int round;
    bool has_grown;
    RangeVisitor visit; /* in the last round */
};

/* Intervals */

static bool is_whole_number(const Expr *e) {
    DType dtype = e->type.dtype;
    return (tx_is_integer(dtype) || dtype == DT_BOOL) && !tx_is_tile(e) && e->type.lanes == 1;
}

static bool same(Facts x, Facts y) {
    return x.min == y.min && x.max == y.max && x.divisor == y.divisor;
}

static Facts hull(Facts x, Facts y) {
    return (Facts){tx_min64(x.min, y.min), tx_max64(x.max, y.max), tx_gcd64(x.divisor, y.divisor)};
}

static bool is_moderate(Facts x) {
    return x.min > INT64_MIN / 4 && x.max < INT64_MAX / 4 && x.divisor < INT64_MAX / 4;
}

/* Empty if min > max. */
static Facts meet(Facts x, Facts y) {
    Facts both = {tx_max64(x.min, y.min), tx_min64(x.max, y.max), tx_max64(x.divisor, y.divisor)};
    if (both.divisor > 1 && is_moderate(both) && both.min <= both.max) {
        both.min = tx_round_up64(both.min, both.divisor);
        both.max -= tx_floor_mod64(both.max, both.divisor);
    }
    return both.min == both.max ? tx_exact_facts(both.min) : both;
}

static Facts minus(Facts x, Facts y) {
    return tx_facts_add(x, tx_facts_multiply(y, tx_exact_facts(-1)));
}

/* Slots */

static void change(Ranges *r, Slot *slot, Known known) {
    if (same(slot->now.range, known.range) && slot->now.defined_at == known.defined_at) return;
    VEC_PUSH(r->kernel->job, &r->trail, (Change){slot, slot->now});
    slot->now = known;
}

static void restrict_to(Ranges *r, Slot *slot, Facts range) {
    change(r, slot, (Known){range, slot->now.definition, slot->now.defined_at});
}

static void assign(Ranges *r, Slot *slot, Facts range, Expr *definition) {
    change(r, slot, (Known){range, definition, definition ? r->clock : 0});
    slot->set_at = ++r->clock;
}

static Known either(Known x, Known y) {
    if (x.defined_at != y.defined_at) return (Known){.range = hull(x.range, y.range)};
    return (Known){hull(x.range, y.range), x.definition, x.defined_at};
}

static void undo(Ranges *r, int mark) {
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
            result = has_any ? hull(result, chosen) : chosen;
            has_any = true;
        }
        undo(r, mark);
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
    Facts both = meet(x, y);
    return both.min <= both.max ? both : x;
}

static Facts evaluate(Ranges *r, Expr *e) {
    if (e->op == OP_CONST || !is_whole_number(e)) return e->facts;
    const Slot *slot = slot_of(r, e, false);
    Facts known = slot ? tighter(slot->now.range, e->facts) : e->facts;
    if (known.min == known.max || ++r->steps > MAX_STEPS) return known;
    return tighter(known, evaluate_parts(r, e, slot));
}

Facts tx_range_of(Ranges *r, Expr *e) {
    r->steps = 0;
    return r->is_dead ? e->facts : evaluate(r, e);
}

/* Conditions */

static void narrow(Ranges *r, Expr *e, Facts limit);

static bool fits(Facts x, DType dtype) {
    Facts whole = tx_type_facts(dtype);
    return is_moderate(x) && x.min >= (dtype == DT_U64 ? 0 : whole.min) && x.max <= whole.max;
}

/* From the range of a result to those of its operands, where the op does not wrap. */
static void narrow_operands(Ranges *r, Expr *e, Facts result) {
    DType dtype = e->type.dtype;
    if (!(tx_op_info(e->op)->effects & FX_ELEMENTWISE) || !is_whole_number(e->args[0]) ||
        dtype == DT_BOOL || !is_moderate(result))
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
    Facts before = evaluate(r, e), after = meet(before, limit);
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
    if (other.min != other.max || !is_moderate(other)) return;
    if (own.min == other.min) narrow(r, x, (Facts){other.min + 1, INT64_MAX, 1});
    if (own.max == other.max) narrow(r, x, (Facts){INT64_MIN, other.max - 1, 1});
}

static void assume_comparison(Ranges *r, Op op, Expr *x, Expr *y, bool holds) {
    if (!is_whole_number(x)) return;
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

static void enter_if(Ranges *r, Expr *condition, bool holds) {
    if (!condition) return;
    r->steps = 0;
    if (condition->op != (holds ? OP_AND : OP_OR)) {
        assume(r, condition, holds);
        return;
    }
    enter_if(r, condition->args[0], holds); /* each part has steps of its own */
    enter_if(r, condition->args[1], holds);
}

/* Branches */

static void walk_block(Ranges *r, const Block *block);

/* Takes back the changes since `mark`, and pushes what they had led to. */
static void end_branch(Ranges *r, int mark) {
    r->stamp++;
    for (int i = mark; i < r->trail.count && !r->is_dead; i++) {
        Slot *slot = r->trail.at[i].slot;
        if (slot->stamp != r->stamp) VEC_PUSH(r->kernel->job, &r->ends, (Change){slot, slot->now});
        slot->stamp = r->stamp;
    }
    undo(r, mark);
}

/* The first branch's ends are from `first` to `second`, and the other's follow. */
static void join(Ranges *r, int first, int second) {
    r->stamp++;
    for (int i = first; i < second; i++) {
        Slot *slot = r->ends.at[i].slot;
        slot->stamp = r->stamp;
        slot->other = slot->now;
    }
    for (int i = second; i < r->ends.count; i++) {
        Change end = r->ends.at[i];
        if (end.slot->stamp == r->stamp)
            end.slot->other = end.known;
        else
            change(r, end.slot, either(end.known, end.slot->now));
    }
    for (int i = first; i < second; i++) {
        Change end = r->ends.at[i];
        change(r, end.slot, either(end.known, end.slot->other));
    }
}

/* In `next = stage + 1; if stage == 3: next = 0`, the way around the branch narrows `next` too. */
static void reconsider(Ranges *r, Slot *slot) {
    if (!slot->now.definition) return;
    r->steps = 0;
    restrict_to(r, slot, tighter(slot->now.range, evaluate_definition(r, slot)));
}

/* A scope is a branch without a condition: only some threads may enter it. */
static void walk_branches(Ranges *r, const Stmt *s, Expr *condition) {
    int mark = r->trail.count, first = r->ends.count;
    enter_if(r, condition, true);
    walk_block(r, &s->body);
    end_branch(r, mark);
    bool first_is_dead = r->is_dead;
    int second = r->ends.count;

    r->is_dead = false;
    enter_if(r, condition, false);
    walk_block(r, &s->orelse);
    if (!first_is_dead) {
        for (int i = first; i < second && !r->is_dead; i++) reconsider(r, r->ends.at[i].slot);
        end_branch(r, mark);
        for (int i = first; i < second && r->is_dead; i++)
            change(r, r->ends.at[i].slot, r->ends.at[i].known);
        if (!r->is_dead) join(r, first, second);
        r->is_dead = false;
    }
    r->ends.count = first;
}

static void number_threads(Ranges *r, int warps) {
    assign(r, &r->thread, (Facts){0, warps * TX_WARP_THREADS - 1, 1}, NULL);
    assign(r, &r->warp, (Facts){0, warps - 1, 1}, NULL);
}

/* Loops */

/* The first threshold from `bound` on in the direction `way`, or else `last`. */
static int64_t widened(const Ranges *r, int64_t bound, int way, int64_t last) {
    int low = 0, high = r->thresholds.count;
    while (low < high) {
        int middle = (low + high) / 2;
        int64_t threshold = r->thresholds.at[middle];
        if (way > 0 ? threshold < bound : threshold <= bound)
            low = middle + 1;
        else
            high = middle;
    }
    int at = way > 0 ? low : low - 1;
    if (r->round >= PATIENT_ROUNDS || at < 0 || at == r->thresholds.count) return last;
    return way > 0 ? tx_min64(r->thresholds.at[at], last) : tx_max64(r->thresholds.at[at], last);
}

static void repeat_loop(Ranges *r) {
    for (Carried *c = r->loop->carried.at; c != VEC_END(&r->loop->carried); c++) {
        Facts grown = hull(c->head, r->vars[c->var->id].now.range), whole = c->var->facts;
        if (same(grown, c->head)) continue;
        if (grown.max > c->head.max) grown.max = widened(r, grown.max, 1, whole.max);
        if (grown.min < c->head.min) grown.min = widened(r, grown.min, -1, whole.min);
        c->head = meet(grown, grown);
        r->has_grown = true;
    }
}

static void leave_loop(Ranges *r) {
    for (Carried *c = r->loop->carried.at; c != VEC_END(&r->loop->carried); c++) {
        Facts range = r->vars[c->var->id].now.range;
        c->exit = c->has_exit ? hull(c->exit, range) : range;
        c->has_exit = true;
    }
}

__attribute__((noinline)) static Facts index_range(Ranges *r, const Stmt *loop) {
    Expr start = *loop->start, stop = *loop->value, step = *loop->step;
    start.facts = tx_range_of(r, loop->start);
    stop.facts = tx_range_of(r, loop->value);
    step.facts = tx_range_of(r, loop->step);
    return tx_range_facts(&start, &stop, &step);
}

static void walk_loop(Ranges *r, Stmt *s) {
    Loop *loop = r->loops[s->id];
    if (s->kind == STMT_FOR) r->vars[s->var->id].now.range = index_range(r, s);
    for (Carried *c = loop->carried.at; c != VEC_END(&loop->carried); c++) {
        Slot *slot = &r->vars[c->var->id];
        c->head = c->has_head ? hull(c->head, slot->now.range) : slot->now.range;
        if (r->round >= MAX_ROUNDS) c->head = c->var->facts;
        c->has_head = true;
        c->has_exit = false;
        assign(r, slot, c->head, NULL);
    }
    int mark = r->trail.count;
    if (s->kind == STMT_WHILE) {
        if (r->visit) r->visit(r->kernel, r, s);
        enter_if(r, s->value, true);
    }
    r->loop = loop;
    walk_block(r, &s->body);
    if (!r->is_dead) repeat_loop(r);
    r->loop = loop->outer;
    undo(r, mark);
    r->is_dead = false;
    for (const Carried *c = loop->carried.at; c != VEC_END(&loop->carried); c++)
        assign(r, &r->vars[c->var->id], c->has_exit ? hull(c->head, c->exit) : c->head, NULL);
}

/* Statements */

static void walk_binding(Ranges *r, const Stmt *s) {
    Slot *slot = &r->vars[s->var->id];
    int mark = r->trail.count;
    assign(r, slot, tx_range_of(r, s->value), s->value);
    if (s->kind == STMT_LET) r->trail.count = mark; /* a new name ends with its block */
}

static void walk_scope(Ranges *r, const Stmt *s) {
    if (s->kind == STMT_ROLE) number_threads(r, s->role.warps);
    if (s->kind == STMT_EACH) {
        int threads = tx_scope_of(r->kernel, s).threads;
        r->vars[s->var->id].now.range =
            (Facts){0, tx_ceil_div64(threads, tx_level_threads(s->level)) - 1, 1};
    }
    walk_branches(r, s, NULL);
    if (s->kind == STMT_ROLE) number_threads(r, r->kernel->warps);
}

static void walk_block(Ranges *r, const Block *block) {
    for (Stmt *s = block->first; s; s = s->next) {
        if (r->is_dead) {
            for (Stmt *under = s; under && r->visit; under = tx_next_under(s, under))
                r->visit(r->kernel, r, under);
            continue;
        }
        if (r->visit && s->kind != STMT_WHILE) r->visit(r->kernel, r, s);
        switch (s->kind) {
        case STMT_LET:
        case STMT_SET: walk_binding(r, s); break;
        case STMT_IF: walk_branches(r, s, s->value); break;
        case STMT_FOR:
        case STMT_WHILE: walk_loop(r, s); break;
        case STMT_BREAK: leave_loop(r); break;
        case STMT_CONTINUE: repeat_loop(r); break;
        case STMT_ROLE:
        case STMT_EACH:
        case STMT_ONE: walk_scope(r, s); break;
        case STMT_DECLARE:
        case STMT_EVAL: break;
        }
        r->is_dead |= tx_is_jump(s);
    }
}

static void walk_kernel(Ranges *r) {
    r->has_grown = r->is_dead = false;
    number_threads(r, r->kernel->warps);
    for (int i = 0; i < r->kernel->checks.count; i++)
        enter_if(r, r->kernel->checks.at[i].condition, true);
    walk_block(r, &r->kernel->body);
    undo(r, 0);
}

/* Setting up */

static bool note_thresholds(void *context, Expr *e) {
    Ranges *r = context;
    if (e->op == OP_CONST && is_whole_number(e) && is_moderate(e->facts))
        for (int below = 0; below < 2; below++)
            VEC_PUSH(r->kernel->job, &r->thresholds, e->integer - below);
    return true;
}

/* Finds what each loop carries. A variable's set_at says when it was last declared or set, and so
 * which of the loops around this statement know of it already. */
static void survey(Ranges *r, const Block *block, Loop *loop) {
    for (Stmt *s = block->first; s; s = s->next) {
        tx_visit_stmt(s, note_thresholds, r);
        if (s->kind == STMT_LET || s->kind == STMT_SET) {
            Slot *slot = &r->vars[s->var->id];
            for (Loop *l = loop; s->kind == STMT_SET && l && l->opened_at > slot->set_at;
                 l = l->outer)
                VEC_PUSH(r->kernel->job, &l->carried, (Carried){.var = s->var});
            slot->set_at = ++r->clock;
        }
        Loop *inner = loop;
        if (tx_is_loop(s)) {
            inner = r->loops[s->id] = NEW(r->kernel->job, Loop);
            *inner = (Loop){.opened_at = ++r->clock, .outer = loop};
        }
        survey(r, &s->body, inner);
        survey(r, &s->orelse, inner);
    }
}

static int by_value(const void *left, const void *right) {
    int64_t x = *(const int64_t *)left, y = *(const int64_t *)right;
    return (x > y) - (x < y);
}

void tx_visit_with_ranges(Kernel *kernel, RangeVisitor visit) {
    Job *job = kernel->job;
    int buckets = (int)tx_next_pow2(kernel->statement_count);
    Ranges r = {.kernel = kernel, .as_of = INT64_MAX, .bucket_mask = (uint32_t)buckets - 1};
    r.vars = NEW_ARRAY(job, Slot, kernel->var_count);
    r.buckets = NEW_ARRAY(job, Entry *, buckets);
    r.loops = NEW_ARRAY(job, Loop *, kernel->statement_count);
    for (int id = 0; id < kernel->var_count; id++) r.vars[id].now.range = tx_type_facts(DT_I64);
    VEC_PUSH(job, &r.thresholds, 1);
    survey(&r, &kernel->body, NULL);
    qsort(r.thresholds.at, (size_t)r.thresholds.count, sizeof(int64_t), by_value);

    for (r.has_grown = true; r.has_grown && r.round < MAX_ROUNDS; r.round += r.has_grown)
        walk_kernel(&r);
    r.visit = visit;
    walk_kernel(&r);
}
