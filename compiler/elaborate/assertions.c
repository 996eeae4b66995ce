/* assertions.c: `assert`, which is checked at compile time, or else by every launch, or else by the
 * kernel. */
#include "elaborate/messages.h"
#include "ir/affine.h"
#include "ir/print.h"

enum { MAX_SHOWN_ITEMS = 16 };

/* The condition, or else that the branches around it are not taken. Loops and scopes count as run.
 */
static Expr *condition_at_launch(Elaborator *el, Expr *condition) {
    Builder *b = &el->b;
    for (const Region *region = el->at.region; region; region = region->parent) {
        const Stmt *owner = region->block->owner;
        if (region->is_guard) return NULL;
        if (!owner || owner->kind != STMT_IF) continue;
        Expr *skips = region->block == &owner->body ? tx_not(b, owner->value) : owner->value;
        condition = TX_OP(b, OP_OR, skips, condition);
    }
    return tx_launch_form(b, condition);
}

/* Numbers, types, strings and short tuples of them as they are written; the rest in words. */
static void append_value(Elaborator *el, Text *text, Value v, bool is_item) {
    if (v.kind == VALUE_INT) {
        tx_append(text, "%s%llu", v.is_negative ? "-" : "",
                  (unsigned long long)(v.is_negative ? 0 - v.bits : v.bits));
    } else if (v.kind == VALUE_FLOAT) {
        tx_append(text, "%s", tx_format_float(el->job, v.real));
    } else if (v.kind == VALUE_DTYPE) {
        tx_append(text, "%s", tx_dtype_name(v.dtype));
    } else if (v.kind == VALUE_STRING) {
        tx_append(text, "\"%s\"", v.string);
    } else if (v.kind == VALUE_EXPR && !tx_is_tile(v.expr)) {
        tx_append(text, "%s", tx_print_expr(el->b.kernel, v.expr));
    } else if (tx_is_sequence(v) && !is_item && tx_items(el, v).count <= MAX_SHOWN_ITEMS) {
        ValueList items = tx_items(el, v);
        tx_append(text, v.kind == VALUE_LIST ? "[" : "(");
        for (int i = 0; i < items.count; i++) {
            if (i > 0) tx_append(text, ", ");
            append_value(el, text, items.at[i], true);
        }
        tx_append(text, v.kind == VALUE_LIST ? "]" : items.count == 1 ? ",)" : ")");
    } else {
        tx_append(text, "%s", tx_describe(el, v));
    }
}

/* The truth of `test`. If that is one comparison, `sides` gets what it compares. */
static Value eval_test(Elaborator *el, const Node *test, Value *sides) {
    if (test->kind != NODE_COMPARE || test->items.count > 1) return tx_eval_condition(el, test);
    const Node *link = test->items.at[0];
    sides[0] = tx_capture(el, tx_eval(el, test->left));
    Stmt *previous = el->b.block->last;
    sides[1] = tx_capture(el, tx_eval(el, link->value));
    return tx_truth(el, tx_binary(el, link->op, tx_preserve(el, sides[0], previous), sides[1]));
}

static _Noreturn void fail_assertion(Elaborator *el, const char *message, const Value *sides) {
    Text text = {.job = el->job};
    tx_append(&text, "assertion failed: %s", message);
    for (int i = 0; i < 2 && sides[i].kind != VALUE_ABSENT; i++) {
        tx_append(&text, i == 0 ? "; the left side is " : ", and the right is ");
        append_value(el, &text, sides[i], false);
    }
    FAIL(el, "%s", tx_text(&text));
}

static const char *describe(Elaborator *el, const Node *test, Value remark) {
    if (remark.kind == VALUE_ABSENT) return tx_source_text(el, test);
    Message m = {.text = {.job = el->job}, .is_static = true};
    tx_add_to_message(el, &m, remark);
    return tx_text(&m.text);
}

static void check(Elaborator *el, const Node *test, const Node *message) {
    /* Checked in turn, `G > 0 and N % G == 0` needs no branch. */
    if (test->kind == NODE_AND) {
        check(el, test->left, message);
        check(el, test->right, message);
        return;
    }
    Value sides[] = {TX_ABSENT, TX_ABSENT};
    Value truth = eval_test(el, test, sides);
    bool holds = false;
    bool is_known = tx_is_known(truth, &holds);
    if (holds) return;
    Value remark = message ? tx_eval(el, message) : TX_ABSENT;
    const char *text = describe(el, test, remark);
    if (tx_is_compile_time(truth)) fail_assertion(el, text, sides);
    Expr *condition = el->in_kernel ? condition_at_launch(el, truth.expr) : NULL;
    if (is_known && (!el->in_kernel || tx_is_value(condition, false)))
        fail_assertion(el, text, sides);
    if (condition && (!message || remark.kind == VALUE_STRING))
        VEC_PUSH(el->job, &el->b.kernel->checks, (Check){condition, text, el->b.loc});
    else
        tx_assert_at_run_time(el, test, truth.expr, sides, remark);
}

void tx_exec_assert(Elaborator *el, const Node *node) {
    if (node->value->kind == NODE_TUPLE && node->value->items.count > 0)
        FAIL(el, "this asserts a tuple, which is always true; take the parentheses away");
    check(el, node->value, node->right);
}
