/* functions.c: defining and inlining functions, classes and generators. */
#include <string.h>

#include "elaborate/elaborator.h"

/* The loop that a generator yields to, and the context that its body was written in. */
typedef struct Yielding {
    Consumer consumer;
    Context context;
} Yielding;

static void check_parameters(Elaborator *el, NodeList parameters) {
    Names *seen = tx_new_names(el, NULL);
    bool has_star = false;
    for (int i = 0; i < parameters.count; i++) {
        const Node *parameter = parameters.at[i];
        Loc loc = tx_node_loc(el, parameter);
        if ((has_star && parameter->op == OPERATOR_MUL) ||
            (i > 0 && parameters.at[i - 1]->op == OPERATOR_POW))
            tx_fail(el->job, loc, "a function has at most one `*`, and `**` comes last");
        has_star |= parameter->op == OPERATOR_MUL;
        if (!parameter->text) continue;
        if (tx_find_own(seen, parameter->text))
            tx_fail(el->job, loc, "two parameters are named `%s`", parameter->text);
        tx_define(el, seen, parameter->text, TX_NONE);
    }
}

static bool is_name(const Node *node, const char *name) {
    return node->kind == NODE_NAME && strcmp(node->text, name) == 0;
}

static bool is_kernel(Elaborator *el, const Node *definition) {
    NodeList decorators = definition->decorators;
    if (decorators.count == 0) return false;
    for (int i = 0; i < decorators.count; i++) {
        const Node *decorator = decorators.at[i];
        Loc loc = tx_node_loc(el, decorator);
        bool is_call = decorator->kind == NODE_CALL, is_last = i == decorators.count - 1;
        bool tunes = is_name(is_call ? decorator->value : decorator, "tune");
        if (definition->kind != NODE_DEF || (!tunes && !is_name(decorator, "kernel")))
            tx_fail(el->job, loc,
                    "Python's decorators are not in the language, except for `@kernel` and `@tune` "
                    "on a function; other functions need none");
        if (tunes == is_last || tunes != is_call)
            tx_fail(el->job, loc,
                    "a kernel has any number of `@tune(NAME=[...])`, and below them one `@kernel`");
    }
    if (el->in_kernel) FAIL(el, "a kernel cannot be defined inside another");
    return true;
}

Names *tx_enclosing_names(const Elaborator *el) {
    Names *names = el->at.context.names;
    return names->is_class ? names->outer : names;
}

static void keep_all(Elaborator *el, Names *kept, NodeList nodes);

/* Copies the bindings that `node` names. A lambda's body looks its names up when it is called. */
static void keep_names(Elaborator *el, Names *kept, const Node *node) {
    if (!node) return;
    tx_spend(el, 1);
    const Binding *binding = node->kind == NODE_NAME ? tx_find(el, node->text) : NULL;
    if (binding && binding != tx_find_own(el->builtins, node->text))
        tx_define(el, kept, node->text, binding->value);
    keep_names(el, kept, node->left);
    keep_names(el, kept, node->right);
    keep_names(el, kept, node->value);
    keep_all(el, kept, node->items);
}

static void keep_all(Elaborator *el, Names *kept, NodeList nodes) {
    for (int i = 0; i < nodes.count; i++) keep_names(el, kept, nodes.at[i]);
}

Value tx_make_function(Elaborator *el, const Node *definition) {
    NodeList parameters = definition->items;
    check_parameters(el, parameters);
    Function *function = NEW(el->job, Function);
    *function = (Function){.name = definition->text,
                           .definition = definition,
                           .outer = tx_enclosing_names(el),
                           .defaults = NEW_ARRAY(el->job, Value, parameters.count),
                           .is_kernel = is_kernel(el, definition)};
    /* A kernel's defaults wait for -D, and may use the constants before them. */
    if (function->is_kernel) {
        function->header = tx_new_names(el, function->outer);
        keep_all(el, function->header, parameters);
        keep_all(el, function->header, definition->decorators);
    }
    for (int i = 0; i < parameters.count && !function->is_kernel; i++)
        if (parameters.at[i]->value)
            function->defaults[i] = tx_compute(el, tx_eval(el, parameters.at[i]->value), NULL);
    return (Value){VALUE_FUNCTION, .function = function};
}

static bool is_unknown_special(const char *name) {
    size_t size = strlen(name);
    return size > 4 && strncmp(name, "__", 2) == 0 && strcmp(name + size - 2, "__") == 0 &&
           strcmp(name, "__init__") != 0 && strcmp(name, "__iter__") != 0;
}

Value tx_make_class(Elaborator *el, const Node *definition) {
    is_kernel(el, definition);
    if (definition->items.count > 0) FAIL(el, "Python's inheritance is not in the language");
    Context outer = el->at.context;
    Object *type = NEW(el->job, Object);
    *type =
        (Object){.name = definition->text, .attributes = tx_new_names(el, tx_enclosing_names(el))};
    type->attributes->is_class = true;
    el->at.context = (Context){.names = type->attributes, .caller = outer.caller};
    tx_exec_block(el, definition->body);
    el->at.context = outer;
    for (int i = 0; i < type->attributes->bindings.count; i++) {
        const Binding *member = type->attributes->bindings.at[i];
        if (is_unknown_special(member->name))
            tx_fail(el->job, member->loc,
                    "Python's `%s` is not in the language: a class has `__init__`, `__iter__` and "
                    "plain methods",
                    member->name);
    }
    return (Value){VALUE_CLASS, .object = type};
}

static OUT_OF_LINE const Value *match(Elaborator *el, const Function *function,
                                      ArgumentList arguments) {
    NodeList parameters = function->definition->items;
    Signature signature = {function->name, {0}, 0, -1, -1};
    for (int i = 0; i < parameters.count; i++) {
        const Node *parameter = parameters.at[i];
        VEC_PUSH(el->job, &signature.names, parameter->text ? parameter->text : "");
        if (parameter->op == OPERATOR_MUL && parameter->text) signature.rest = i;
        if (parameter->op == OPERATOR_POW) signature.keyword_rest = i;
        if (parameter->op == OPERATOR_NONE && signature.positional == i) signature.positional++;
    }
    for (int i = 0; i < arguments.count; i++) {
        const char *name = i < signature.positional ? signature.names.at[i] : NULL;
        Argument *argument = &arguments.at[i];
        argument->value =
            tx_compute(el, argument->value, argument->keyword ? argument->keyword : name);
    }
    Value *values = tx_match_arguments(el, &signature, arguments);
    for (int i = 0; i < parameters.count; i++) {
        if (values[i].kind == VALUE_ABSENT) values[i] = function->defaults[i];
        if (values[i].kind == VALUE_ABSENT && parameters.at[i]->text)
            tx_fail_missing(el, &signature, i);
    }
    return values;
}

static OUT_OF_LINE Names *bind_parameters(Elaborator *el, const Generator *call) {
    Names *names = tx_new_names(el, call->function->outer);
    NodeList parameters = call->function->definition->items;
    tx_spend(el, parameters.count);
    Loc outer = el->b.loc;
    for (int i = 0; i < parameters.count; i++) {
        el->b.loc = parameters.at[i]->loc;
        if (parameters.at[i]->text)
            tx_define(el, names, parameters.at[i]->text, call->arguments[i]);
    }
    el->b.loc = outer;
    return names;
}

Value tx_run_body(Elaborator *el, Context context, const Node *definition) {
    tx_check_limit(el, ++el->at.call_depth, TX_MAX_CALL_DEPTH,
                   "calls inside each other: every call is inlined, so recursion must end at "
                   "compile time");
    Context outer = el->at.context;
    int failures = el->failures;
    context.function = tx_begin_exit(el);
    el->at.context = context;
    tx_exec_block(el, definition->body);
    /* Whatever used the result would only repeat the error. */
    if (el->failures > failures) tx_abandon(el->job);
    el->at.context = outer;
    el->at.call_depth--;
    return tx_end_exit(el, context.function);
}

Value tx_call_function(Elaborator *el, const Function *function, ArgumentList arguments) {
    const Node *definition = function->definition;
    if (function->is_kernel)
        FAIL(el, "`%s` is a kernel, which only the host can launch; a plain function is inlined",
             definition->text);
    Loc *loc = NEW(el->job, Loc);
    *loc = el->b.loc;
    Generator *call = NEW(el->job, Generator);
    *call = (Generator){function, match(el, function, arguments), loc};
    if (definition->yields) return (Value){VALUE_GENERATOR, .generator = call};

    Value result =
        tx_run_body(el, (Context){.names = bind_parameters(el, call), .caller = loc}, definition);
    el->jump = NULL; /* after a loop that never ends, the caller's expression still goes on */
    return result;
}

Value tx_construct(Elaborator *el, const Object *type, ArgumentList arguments) {
    Object *object = NEW(el->job, Object);
    *object = (Object){type->name, tx_new_names(el, NULL), type, el->at.region};
    Value self = {VALUE_OBJECT, .object = object};
    Binding *initializer = tx_find_own(type->attributes, "__init__");
    if (initializer) {
        Value function = tx_read_binding(el, initializer);
        if (function.kind != VALUE_FUNCTION || function.function->definition->yields)
            tx_fail_wanting(el, "`__init__`", "a method that does not yield", function);
        Function *renamed = NEW(el->job, Function);
        *renamed = *function.function;
        renamed->name = type->name;
        tx_call_function(el, renamed, tx_with_self(el, self, arguments));
    } else if (arguments.count > 0) {
        FAIL(el, "`%s` has no `__init__`, so it takes no arguments", type->name);
    }
    return self;
}

void tx_run_generator(Elaborator *el, const Generator *generator, Consumer consumer) {
    Yielding yielding = {consumer, el->at.context};
    Context context = {
        .names = bind_parameters(el, generator), .caller = generator->call, .yielding = &yielding};
    tx_run_body(el, context, generator->function->definition);
}

void tx_yield(Elaborator *el, Value item) {
    Context inner = el->at.context;
    if (!inner.yielding)
        FAIL(el, "`yield` belongs in a plain function, which it makes a generator");
    el->at.context = inner.yielding->context;
    inner.yielding->consumer.take(el, item, inner.yielding->consumer.state);
    el->at.context = inner;
}

static void pass_on(Elaborator *el, Value item, void *state) {
    (void)state;
    tx_yield(el, item);
}

void tx_yield_from(Elaborator *el, Value iterable) {
    tx_iterate(el, iterable, (Consumer){.take = pass_on});
}
