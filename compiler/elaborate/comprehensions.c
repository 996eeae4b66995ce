/* comprehensions.c: list comprehensions, generator expressions, and the searches (`any`, `all` and
 * `in`) that may stop one early. As in Python, the first iterable is evaluated where the expression
 * stands, and the rest as items are asked for, in one set of names. */
#include "elaborate/elaborator.h"

typedef struct Search {
    bool wanted;
    Value sought;
    Value found; /* a truth, about the items so far */
    Exit *end;
    Stmt *previous;  /* the last statement, */
    int64_t changes; /* and the count of changes, after those items */
} Search;

typedef struct Clauses {
    const Node *node;
    Context inner, outer; /* the expression's, and that of what takes its items */
    Consumer consumer;
} Clauses;

typedef struct Clause {
    const Clauses *all;
    int index;
} Clause;

static void search_item(Elaborator *el, Value item, void *state);
static void search_with(Elaborator *el, Search *search, const Node *node, Value item);

static void give_element(Elaborator *el, const Clauses *clauses) {
    if (clauses->consumer.take == search_item) {
        search_with(el, clauses->consumer.state, clauses->node->value, TX_ABSENT);
        return;
    }
    Value item = tx_compute(el, tx_eval(el, clauses->node->value), NULL);
    el->at.context = clauses->outer;
    tx_give(el, clauses->consumer, item);
    el->at.context = clauses->inner;
}

static void run_from(Elaborator *el, const Clauses *clauses, int index, Value iterable);

static void bind_target(Elaborator *el, Value item, void *state) {
    const Clause *clause = state;
    tx_assign(el, clause->all->node->items.at[clause->index]->left, item, BIND_TARGET);
    run_from(el, clause->all, clause->index + 1, TX_ABSENT);
}

/* `iterable` is that of the clause at `index`, if it has been evaluated. */
static void run_from(Elaborator *el, const Clauses *clauses, int index, Value iterable) {
    for (NodeList nodes = clauses->node->items; index < nodes.count; index++) {
        const Node *node = nodes.at[index];
        if (node->kind == NODE_FOR) {
            if (iterable.kind == VALUE_ABSENT) iterable = tx_eval(el, node->value);
            Clause clause = {clauses, index};
            tx_iterate_counted(el, iterable, (Consumer){.take = bind_target, .state = &clause},
                               NULL);
            return;
        }
        Value condition = tx_eval_condition(el, node->value);
        if (!tx_want_bool(el, condition, "the condition of a comprehension")) return;
    }
    give_element(el, clauses);
}

void tx_run_clauses(Elaborator *el, const Iterator *expression, Consumer consumer) {
    Clauses clauses = {expression->node,
                       {.names = tx_new_names(el, expression->names),
                        .caller = expression->caller,
                        .in_layout = el->at.context.in_layout},
                       el->at.context,
                       consumer};
    el->at.context = clauses.inner;
    run_from(el, &clauses, 0, expression->source);
    el->at.context = clauses.outer;
}

Value tx_eval_comprehension(Elaborator *el, const Node *node) {
    Value source = tx_eval(el, node->items.at[0]->value);
    Value lazy = tx_make_iterator(el, (Iterator){.kind = ITERATOR_EXPRESSION,
                                                 .source = source,
                                                 .node = node,
                                                 .names = tx_enclosing_names(el),
                                                 .caller = el->at.context.caller});
    if (node->kind == NODE_GENERATOR) return lazy;
    return tx_sequence_value(el, VALUE_LIST, tx_collect(el, lazy));
}

/* What a generator does between its items cannot be put under a run-time condition. */
static void check_skippable(Elaborator *el, const Search *search) {
    bool is_harmless = el->changes == search->changes;
    for (const Stmt *s = tx_first_since(el, search->previous); s; s = s->next)
        is_harmless &= tx_is_harmless(s);
    if (!is_harmless)
        FAIL(el, "`any`, `all` and `in` stop a generator at the item that decides, which is known "
                 "only at run time here, and this generator goes on to read or change something; "
                 "use a `for` with a `break`, or run it to its end, as in any([*items])");
}

/* found = found or test(item), where the item is what `node` gives, if there is a node. */
static void search_with(Elaborator *el, Search *search, const Node *node, Value item) {
    bool is_first = search->found.kind == VALUE_BOOL;
    Choice choice = {0};
    if (!is_first) {
        check_skippable(el, search);
        choice = tx_begin_choice(el, search->found.expr);
        tx_choice_else(el, &choice, tx_bool_value(true));
    }
    bool has_sought = search->sought.kind != VALUE_ABSENT;
    if (node) item = has_sought ? tx_eval(el, node) : tx_eval_condition(el, node);
    if (has_sought) item = tx_binary(el, OPERATOR_EQ, search->sought, item);
    Value hit = search->wanted ? tx_truth(el, item) : tx_negation(el, item);
    bool holds = false;
    if (tx_is_settled(hit, &holds)) hit = tx_bool_value(holds);
    search->found = tx_compute(el, is_first ? hit : tx_end_choice(el, &choice, hit), NULL);
    search->previous = el->b.block->last;
    search->changes = el->changes;
    if (!holds) return;
    search->found = hit;
    el->jump = search->end;
}

static void search_item(Elaborator *el, Value item, void *state) {
    search_with(el, state, NULL, item);
}

Value tx_search(Elaborator *el, Value iterable, bool wanted, Value sought) {
    Search search = {.wanted = wanted, .sought = sought, .found = tx_bool_value(false)};
    Consumer consumer = {.take = search_item, .state = &search};
    if (iterable.kind == VALUE_ITERATOR && iterable.iterator->kind == ITERATOR_EXPRESSION) {
        search.end = tx_begin_exit(el);
        tx_iterate(el, iterable, consumer);
        tx_end_exit(el, search.end);
    } else {
        tx_iterate_counted(el, iterable, consumer, &search.end);
    }
    if (search.found.kind != VALUE_BOOL) check_skippable(el, &search);
    return search.found;
}
