/* failures.c: the branch in which a run-time `assert` stops the kernel, and the values it shows.
 *
 *   before: assert X[i] < n
 *   after:  if not X[i] < n:
 *               abort("assertion failed: X[i] < n; X[i] is ", X[i], ", n is ", n, ", i is ", i) */
#include <string.h>

#include "elaborate/messages.h"

enum { MAX_VALUES = 16 };

typedef struct Witness {
    Elaborator *el;
    Message message;
    StringList shown;
} Witness;

/* What may be read of a part of the test, which has failed. */
typedef struct Reach {
    bool has_run;   /* it was evaluated, so its elements can be read again */
    bool has_tiles; /* all the threads fail together, so they can show a tile */
} Reach;

const char *tx_source_text(Elaborator *el, const Node *node) {
    Text text = {.job = el->job};
    const char *source = node->loc.source->text;
    for (size_t i = node->loc.begin; i < node->loc.end;) {
        size_t spaces = strspn(source + i, " \t\f\r\n");
        size_t size = tx_append_character(&text, spaces ? " " : source + i);
        i += spaces ? spaces : size;
    }
    return tx_text(&text);
}

static bool is_literal(const Node *node) {
    if (node->kind == NODE_UNARY) return is_literal(node->value);
    return node->kind == NODE_INTEGER || node->kind == NODE_REAL || node->kind == NODE_BOOL;
}

static void show(Witness *w, const Node *node, Value v, bool may_be_tile) {
    if (!tx_is_number(v) && (!tx_is_typed(v) || tx_is_barrier_value(v))) return;
    if (is_literal(node) || w->shown.count == MAX_VALUES) return;
    Shape shape = tx_is_typed(v) ? v.expr->type.shape : (Shape){0};
    for (int d = 0; d < shape.rank; d++)
        if (!may_be_tile || shape.extent[d] == TX_DYNAMIC) return;
    const char *text = tx_source_text(w->el, node);
    for (int i = 0; i < w->shown.count; i++)
        if (strcmp(w->shown.at[i], text) == 0) return;
    tx_append(&w->message.text, "%s %s is%s", w->shown.count ? "," : ";", text,
              shape.rank > 0 ? "\n" : " ");
    VEC_PUSH(w->el->job, &w->shown, text);
    tx_add_to_message(w->el, &w->message, v);
}

static bool makes_call(const Node *node) {
    if (!node) return false;
    for (int i = 0; i < node->items.count; i++)
        if (makes_call(node->items.at[i])) return true;
    return node->kind == NODE_CALL || makes_call(node->left) || makes_call(node->right) ||
           makes_call(node->value);
}

static void show_parts(Witness *w, const Node *node, Reach reach) {
    if (!node) return;
    Reach maybe = {false, false}, scalars = {reach.has_run, false};
    const Binding *binding;
    switch (node->kind) {
    case NODE_NAME:
        binding = tx_find(w->el, node->text);
        if (binding && binding->value.kind != VALUE_POISON && !binding->region->is_closed)
            show(w, node, tx_eval(w->el, node), reach.has_tiles);
        break;
    case NODE_SUBSCRIPT:
    case NODE_ATTRIBUTE:
        if (reach.has_run && !makes_call(node))
            show(w, node, tx_eval(w->el, node), reach.has_tiles);
        show_parts(w, node->right, scalars);
        break;
    case NODE_AND:
    case NODE_OR:
        show_parts(w, node->left, scalars);
        show_parts(w, node->right, maybe);
        break;
    case NODE_CONDITIONAL:
        show_parts(w, node->value, scalars);
        show_parts(w, node->left, maybe);
        show_parts(w, node->right, maybe);
        break;
    case NODE_COMPARE:
        show_parts(w, node->left, reach);
        for (int i = 0; i < node->items.count; i++)
            show_parts(w, node->items.at[i], i == 0 ? reach : maybe);
        break;
    case NODE_CALL:
    case NODE_TUPLE:
    case NODE_LIST:
        for (int i = 0; i < node->items.count; i++)
            show_parts(w, node->items.at[i], node->kind == NODE_CALL ? reach : scalars);
        break;
    case NODE_UNARY:
    case NODE_BINARY:
    case NODE_NOT:
    case NODE_KEYWORD:
    case NODE_SLICE:
        show_parts(w, node->left, reach);
        show_parts(w, node->right, reach);
        show_parts(w, node->value, reach);
        break;
    default: break; /* a literal, or something with names of its own */
    }
}

/* Whether the test is all(tile) or any(tile), which the threads of its scope agree on. */
static bool reduces_tile(Elaborator *el, const Node *test) {
    if (test->kind == NODE_NOT) return reduces_tile(el, test->value);
    if (test->kind != NODE_CALL || test->value->kind != NODE_NAME) return false;
    const char *name = test->value->text;
    return (strcmp(name, "all") == 0 || strcmp(name, "any") == 0) &&
           tx_find(el, name) == tx_find_own(el->builtins, name);
}

/* An `or` fails only once both its sides have. */
static void show_test(Witness *w, const Node *test, bool is_whole) {
    if (test->kind != NODE_OR) {
        show_parts(w, test, (Reach){true, is_whole && reduces_tile(w->el, test)});
        return;
    }
    show_test(w, test->left, false);
    show_test(w, test->right, false);
}

void tx_assert_at_run_time(Elaborator *el, const Node *test, Expr *condition, const Value *sides,
                           Value remark) {
    Stmt *branch = tx_if(&el->b, tx_not(&el->b, condition));
    tx_open_region(el, &branch->body);
    Witness w = {.el = el, .message = {.text = {.job = el->job}}};
    tx_append(&w.message.text, "assertion failed: ");
    if (remark.kind != VALUE_ABSENT) {
        tx_add_to_message(el, &w.message, remark);
        tx_append(&w.message.text, ": ");
    }
    tx_append(&w.message.text, "%s", tx_source_text(el, test));
    if (sides[0].kind != VALUE_ABSENT) {
        show(&w, test->left, sides[0], false);
        show(&w, test->items.at[0]->value, sides[1], false);
    }
    show_test(&w, test, true);
    tx_emit_message(el, &w.message, OP_ABORT);
    tx_close_region(el);
}
