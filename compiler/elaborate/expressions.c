/* expressions.c: evaluating the syntax of expressions, in Python's order. */
#include "elaborate/elaborator.h"
#include "elaborate/products.h"

/* Unlike the items of other tuples, an index that cannot change stays an expression. */
static OUT_OF_LINE Value eval_sequence(Elaborator *el, const Node *node, bool is_index) {
    ValueList items = {0};
    for (int i = 0; i < node->items.count; i++) {
        const Node *item = node->items.at[i];
        bool is_star = item->kind == NODE_STAR;
        Value v = tx_eval(el, is_star ? item->value : item);
        v = is_index ? tx_capture_index(el, v) : tx_compute(el, v, NULL);
        ValueList values = is_star ? tx_collect(el, v) : (ValueList){&v, 1, 1};
        for (int j = 0; j < values.count; j++) VEC_PUSH(el->job, &items, values.at[j]);
    }
    return tx_sequence_value(el, node->kind == NODE_LIST ? VALUE_LIST : VALUE_TUPLE, items);
}

static OUT_OF_LINE Value eval_dictionary(Elaborator *el, const Node *node) {
    ValueList items = {0};
    for (int i = 0; i < node->items.count; i++) {
        Value key = tx_eval(el, node->items.at[i]->left);
        Value v = tx_compute(el, tx_eval(el, node->items.at[i]->right), NULL);
        VEC_PUSH(el->job, &items, key);
        VEC_PUSH(el->job, &items, v);
    }
    return tx_make_dictionary(el, items);
}

/* Evaluates `right`, and keeps what that emits from changing `*left`. */
static Value eval_after(Elaborator *el, Value *left, const Node *right) {
    Stmt *previous = el->b.block->last;
    Value v = tx_eval(el, right);
    *left = tx_preserve(el, *left, previous);
    return v;
}

static OUT_OF_LINE Value eval_binary(Elaborator *el, const Node *node) {
    Value x = tx_eval(el, node->left);
    Value y = eval_after(el, &x, node->right);
    return tx_fuse_written_product(el, node, tx_binary(el, node->op, x, y));
}

/* `x < y < z` is `x < y and y < z`, with y evaluated once. */
static Value eval_comparisons(Elaborator *el, Value x, const Node *node, int first) {
    const Node *link = node->items.at[first];
    Value y = eval_after(el, &x, link->value);
    if (first + 1 == node->items.count) return tx_binary(el, link->op, x, y);

    y = tx_compute(el, y, NULL);
    Value truth = tx_truth(el, tx_binary(el, link->op, x, y));
    bool holds = true;
    bool known = tx_is_settled(truth, &holds);
    if (!holds) return truth;
    Choice choice = known ? (Choice){0} : tx_begin_choice(el, truth.expr);
    tx_descend(el);
    Value rest = tx_truth(el, eval_comparisons(el, y, node, first + 1));
    tx_ascend(el);
    if (known) return rest;
    tx_choice_else(el, &choice, rest);
    return tx_end_choice(el, &choice, tx_bool_value(false));
}

static bool is_truth_value(Value v) {
    return v.kind == VALUE_BOOL || (tx_is_typed(v) && v.expr->type.dtype == DT_BOOL);
}

/* As in Python, the result is one of the operands, unless only its truth is wanted. */
static OUT_OF_LINE Value eval_logic(Elaborator *el, const Node *node, bool as_condition) {
    Value (*eval)(Elaborator *, const Node *) = as_condition ? tx_eval_condition : tx_eval;
    bool is_and = node->kind == NODE_AND;
    Value x = eval(el, node->left);
    if (!is_truth_value(x) && !tx_is_tile_value(x)) x = tx_compute(el, x, NULL);
    Value truth = tx_truth(el, x);
    bool holds;
    if (tx_is_settled(truth, &holds)) return holds == is_and ? eval(el, node->right) : x;

    if (is_truth_value(x)) x = tx_bool_value(!is_and);
    Choice choice = tx_begin_choice(el, truth.expr);
    tx_choice_else(el, &choice, is_and ? eval(el, node->right) : x);
    return tx_end_choice(el, &choice, is_and ? x : eval(el, node->right));
}

static OUT_OF_LINE Value eval_conditional(Elaborator *el, const Node *node) {
    Value truth = tx_eval_condition(el, node->value);
    bool holds;
    if (tx_is_settled(truth, &holds)) return tx_eval(el, holds ? node->left : node->right);
    Choice choice = tx_begin_choice(el, truth.expr);
    tx_choice_else(el, &choice, tx_eval(el, node->left));
    return tx_end_choice(el, &choice, tx_eval(el, node->right));
}

static OUT_OF_LINE Value eval_slice(Elaborator *el, const Node *node) {
    Value lower = node->left ? tx_eval(el, node->left) : TX_ABSENT;
    Value upper = node->right ? eval_after(el, &lower, node->right) : TX_ABSENT;
    return tx_make_slice(el, lower, upper, node->value ? tx_eval(el, node->value) : TX_ABSENT);
}

Value tx_eval_subscript_parts(Elaborator *el, const Node *node, Value *index) {
    Value v = tx_eval(el, node->value);
    Stmt *previous = el->b.block->last;
    *index = node->right->kind == NODE_TUPLE ? eval_sequence(el, node->right, true)
                                             : tx_capture_index(el, tx_eval(el, node->right));
    tx_refuse_negative_literals(el, v, node->right, *index);
    *index = tx_disarm_index(el, v, *index);
    return tx_preserve(el, v, previous);
}

static OUT_OF_LINE Value eval_subscript(Elaborator *el, const Node *node) {
    Value index;
    Value v = tx_eval_subscript_parts(el, node, &index);
    return tx_subscript(el, v, index);
}

static Value eval_node(Elaborator *el, const Node *node) {
    if (el->at.context.in_layout) {
        Value terms = tx_eval_layout_syntax(el, node);
        if (terms.kind != VALUE_ABSENT) return terms;
    }
    switch (node->kind) {
    case NODE_NAME: return tx_read_binding(el, tx_look_up(el, node->text));
    case NODE_INTEGER: return (Value){VALUE_INT, .bits = node->integer};
    case NODE_REAL: return tx_float_value(node->real);
    case NODE_STRING: return tx_string_value(node->text);
    case NODE_BOOL: return tx_bool_value(node->integer);
    case NODE_NONE: return TX_NONE;
    case NODE_ELLIPSIS: return (Value){.kind = VALUE_ELLIPSIS};
    case NODE_TUPLE:
    case NODE_LIST: return eval_sequence(el, node, false);
    case NODE_DICT: return eval_dictionary(el, node);
    case NODE_COMPREHENSION:
    case NODE_GENERATOR: return tx_eval_comprehension(el, node);
    case NODE_UNARY: return tx_unary(el, node->op, tx_eval(el, node->value));
    case NODE_BINARY: return eval_binary(el, node);
    case NODE_COMPARE: return eval_comparisons(el, tx_eval(el, node->left), node, 0);
    case NODE_AND:
    case NODE_OR: return eval_logic(el, node, false);
    case NODE_NOT: return tx_negation(el, tx_eval_condition(el, node->value));
    case NODE_CONDITIONAL: return eval_conditional(el, node);
    case NODE_CALL: return tx_eval_call(el, node);
    case NODE_ATTRIBUTE: return tx_attribute(el, tx_eval(el, node->value), node->text);
    case NODE_SUBSCRIPT: return eval_subscript(el, node);
    case NODE_SLICE: return eval_slice(el, node);
    case NODE_LAMBDA: return tx_make_function(el, node);
    case NODE_STAR: FAIL(el, "`*` unpacks only inside a call, a tuple or a list");
    case NODE_AS: FAIL(el, "`as` belongs to `with` and `import`");
    default: tx_internal(el->job, el->b.loc, "a statement stands where an expression should");
    }
}

static Value eval_at(Elaborator *el, const Node *node, bool as_condition) {
    Loc outer = el->b.loc;
    el->b.loc = tx_node_loc(el, node);
    tx_descend(el);
    bool is_logic = as_condition && (node->kind == NODE_AND || node->kind == NODE_OR);
    Value v = is_logic ? eval_logic(el, node, true) : eval_node(el, node);
    if (tx_is_typed(v))
        tx_check_limit(el, v.expr->depth, TX_MAX_EXPR_DEPTH, "levels in one run-time expression");
    if (as_condition) v = tx_truth(el, v);
    tx_ascend(el);
    el->b.loc = outer;
    return v;
}

Value tx_eval(Elaborator *el, const Node *node) {
    return eval_at(el, node, false);
}

Value tx_eval_condition(Elaborator *el, const Node *node) {
    return eval_at(el, node, true);
}
