/* loops.c: `for` and `while`. A loop over a range, or on a run-time condition, becomes a loop of
 * the IR. Any other is run by the interpreter: its body is elaborated for each item, and for a
 * generator at each `yield`. */
#include "elaborate/elaborator.h"
#include "ir/walk.h"

Stmt *tx_emit_range_loop(Elaborator *el, const Range *range) {
    DType dtype = tx_common_dtype(3, (Value[]){range->start, range->stop, range->step});
    if (dtype == DT_BOOL) dtype = DT_I32;
    Stmt *s = tx_for(&el->b, NULL, tx_operand(el, range->start, dtype),
                     tx_operand(el, range->stop, dtype), tx_operand(el, range->step, dtype));
    s->stages = range->stages;
    return s;
}

static Loop *begin_loop(Elaborator *el, Stmt *s) {
    Loop *loop = NEW(el->job, Loop);
    loop->stmt = s;
    loop->outer = el->at.context.loop;
    if (!s) loop->end = tx_begin_exit(el);
    return el->at.context.loop = loop;
}

static void end_loop(Elaborator *el, Loop *loop) {
    el->at.context.loop = loop->outer;
    if (loop->end) tx_end_exit(el, loop->end);
}

/* A pass of a loop that the interpreter runs. */
static Exit *begin_pass(Elaborator *el) {
    return el->at.context.loop->next = tx_begin_exit(el);
}

typedef struct Pass {
    const Node *node;
    int vars_before;
} Pass;

static void take_item(Elaborator *el, Value item, void *state) {
    Pass *pass = state;
    Loc outer = el->b.loc;
    el->b.loc = tx_node_loc(el, pass->node);
    Exit *next = begin_pass(el);
    tx_assign_new(el, pass->node->left, item, pass->vars_before);
    tx_exec_block(el, pass->node->body);
    tx_end_exit(el, next);
    pass->vars_before = el->b.kernel->var_count;
    el->b.loc = outer;
}

void tx_exec_for(Elaborator *el, const Node *node) {
    Value iterable = tx_unwrap_range(el, tx_eval(el, node->value));
    Pass pass = {node, el->b.kernel->var_count};
    if (iterable.kind != VALUE_RANGE || iterable.range->is_unrolled) {
        Loop *loop = begin_loop(el, NULL);
        tx_iterate(el, iterable, (Consumer){.take = take_item, .state = &pass});
        end_loop(el, loop);
        return;
    }
    Loop *loop = begin_loop(el, tx_emit_range_loop(el, iterable.range));
    tx_open_region(el, &loop->stmt->body);
    tx_assign_new(el, node->left, tx_expr_value(tx_ref(&el->b, loop->stmt->var)), pass.vars_before);
    tx_exec_block(el, node->body);
    tx_close_region(el);
    end_loop(el, loop);
}

/* Elaborates the test at the top of a new WHILE. If it turns out to be a compile-time value, takes
 * the WHILE away again and returns NULL. A literal `while True` is a run-time loop. */
static OUT_OF_LINE Stmt *try_while(Elaborator *el, const Node *test, bool *holds) {
    Builder *b = &el->b;
    Stmt *s = tx_while(b, tx_bool(b, true));
    tx_open_region(el, &s->body);
    Value truth = tx_eval_condition(el, test);
    bool is_literal = test->kind == NODE_BOOL || test->kind == NODE_INTEGER;
    bool is_known = tx_is_settled(truth, holds);
    if (is_known && (!*holds || (truth.kind == VALUE_BOOL && !is_literal))) {
        tx_close_region(el);
        tx_move_all(b, &s->body);
        tx_remove(s);
        b->kernel->statement_count--; /* only the limit on work applies to these passes */
        return NULL;
    }
    if (!is_known && !s->body.first) {
        s->value = truth.expr;
    } else if (!is_known) {
        Builder leave = tx_build_if(b, tx_not(b, truth.expr));
        tx_jump(&leave, STMT_BREAK);
    }
    el->at.region->is_unreachable |= !is_known && tx_is_value(truth.expr, false);
    *holds = is_known;
    return s;
}

static void run_while(Elaborator *el, Stmt *s, NodeList body, bool is_endless) {
    Loop *loop = begin_loop(el, s);
    tx_exec_block(el, body);
    tx_close_region(el);
    end_loop(el, loop);
    if (is_endless && !loop->has_break) el->jump = &el->nowhere;
}

void tx_exec_while(Elaborator *el, const Node *node) {
    int failures = el->failures;
    Loop *loop = begin_loop(el, NULL);
    bool holds = true;
    while (holds && !el->jump) {
        Stmt *s = try_while(el, node->value, &holds);
        if (s) {
            run_while(el, s, node->body, holds);
            break;
        }
        Exit *next = begin_pass(el);
        if (holds) tx_exec_block(el, node->body);
        tx_end_exit(el, next);
        if (el->failures > failures) tx_abandon(el->job);
    }
    end_loop(el, loop);
}

void tx_exec_loop_jump(Elaborator *el, StmtKind kind) {
    const char *word = kind == STMT_BREAK ? "break" : "continue";
    Loop *loop = el->at.context.loop;
    if (!loop) FAIL(el, "`%s` is outside a loop", word);
    loop->has_break |= kind == STMT_BREAK;
    if (!loop->stmt) {
        el->jump = kind == STMT_BREAK ? loop->end : loop->next;
        return;
    }
    for (const Stmt *s = el->b.block->owner; s != loop->stmt; s = tx_parent(s))
        if (s->kind != STMT_IF)
            FAIL(el, "`%s` cannot leave a `with` block: the other threads would not follow", word);
    tx_jump(&el->b, kind);
    el->jump = &el->nowhere;
}
