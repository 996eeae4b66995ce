/* choice.c: a value that is chosen at run time, by a conditional, `and`, `or` or a `return`.
 *
 * Both sides of a conditional are elaborated into an IF. Where computing the side that is not
 * chosen can do no harm, the IF then gives way to one expression. */
#include "elaborate/elaborator.h"
#include "ir/view.h"
#include "ir/walk.h"

static bool inspect(void *context, Expr *e) {
    bool *is_harmless = context;
    if (tx_op_info(e->op)->effects & (FX_EFFECT | FX_COLLECTIVE)) *is_harmless = false;
    if (e->op == OP_VIEW) {
        Space space = e->view->buffer->space;
        *is_harmless &= tx_is_tile(e) && (space == SPACE_FRAGMENT || space == SPACE_ACCUMULATOR);
    }
    return *is_harmless;
}

/* Even a division by zero has a value, and no fault. */
static bool is_harmless(Expr *e) {
    bool is_harmless = true;
    tx_visit(e, inspect, &is_harmless);
    return is_harmless;
}

bool tx_is_harmless(const Stmt *s) {
    return s->kind == STMT_LET && is_harmless(s->value);
}

static bool may_always_run(const Block *block, Value v) {
    for (const Stmt *s = block->first; s; s = s->next)
        if (!tx_is_harmless(s)) return false;
    return tx_is_number(v) || (tx_is_typed(v) && is_harmless(v.expr));
}

static bool are_untyped(Value first, Value second) {
    return tx_adapts(first) && tx_adapts(second) &&
           tx_common_dtype(2, (Value[]){first, second}) != DT_BOOL;
}

static Value select_value(Elaborator *el, Expr *condition, Value first, Value second) {
    Builder *b = &el->b;
    DType dtype = tx_common_dtype(2, (Value[]){first, second});
    Expr *x = tx_operand(el, first, dtype);
    Expr *y = tx_operand(el, second, dtype);
    bool is_logic = x->type.dtype == DT_BOOL && y->type.dtype == DT_BOOL;
    if (is_logic && tx_is_value(y, 0)) return tx_expr_value(tx_and(b, condition, x));
    if (is_logic && tx_is_value(x, 1)) return tx_expr_value(TX_OP(b, OP_OR, condition, y));
    return tx_expr_value(TX_OP(b, OP_WHERE, condition, x, y));
}

/* Computes the condition in its arm, into storage that outlives the arm. */
static Expr *keep_condition(Builder *head, Builder *arm, Expr *condition) {
    if (!tx_is_tile(condition)) {
        Var *kept = tx_variable(head, "condition", tx_bool(head, false));
        tx_set(arm, kept, condition);
        return tx_ref(head, kept);
    }
    Expr *kept = tx_whole(head, tx_declare(head, "condition", SPACE_FRAGMENT, condition->type));
    TX_EMIT(head, OP_ASSIGN, kept, tx_bool(head, false));
    TX_EMIT(arm, OP_ASSIGN, kept, condition);
    return kept;
}

/* The same choice between numbers, with each of its conditions kept. */
static Value keep_conditions(Elaborator *el, Value v, Builder *head, Builder *arm) {
    if (!v.untyped) return v;
    UntypedChoice choice = el->untyped_choices.at[v.untyped - 1];
    Expr *condition = keep_condition(head, arm, choice.condition);
    tx_descend(el);
    Value first = keep_conditions(el, choice.first, head, arm);
    Value second = keep_conditions(el, choice.second, head, arm);
    tx_ascend(el);
    return tx_untyped_choice(el, condition, first, second);
}

static _Noreturn void fail_to_merge(Elaborator *el, Value a, Value b) {
    FAIL(el,
         "a run-time choice between %s and %s has no one type: it must give numbers, tiles, or "
         "tuples of them, alike on every path",
         tx_describe(el, a), tx_describe(el, b));
}

static Type merged_type(Elaborator *el, int count, const Value *values) {
    Type type = tx_scalar_type(tx_common_dtype(count, values));
    Value model = values[0];
    for (int i = 0; i < count; i++) {
        Value v = values[i];
        if (tx_is_barrier_value(v) || !(tx_is_number(v) || tx_is_typed(v)))
            fail_to_merge(el, values[0], values[i > 0 ? i : 1]);
        if (!tx_is_typed(v)) continue;
        Shape shape = v.expr->type.shape;
        if ((!v.untyped && v.expr->type.dtype != type.dtype) ||
            (shape.rank && type.shape.rank && !tx_shape_equal(shape, type.shape)))
            fail_to_merge(el, model, v);
        if (!type.shape.rank) {
            type.shape = shape;
            model = v;
        }
    }
    return type;
}

static Value merge_data(Elaborator *el, Builder *head, int buffers_before, int count,
                        const Arm *arms) {
    Value *values = NEW_ARRAY(el->job, Value, count);
    for (int i = 0; i < count; i++) values[i] = arms[i].value;
    Type type = merged_type(el, count, values);

    Var *var = NULL;
    Expr *fragment = NULL;
    if (type.shape.rank == 0)
        var = tx_variable(head, "result", tx_int(head, type.dtype, 0));
    else
        fragment = tx_whole(head, tx_declare(head, "result", SPACE_FRAGMENT, type));
    for (int i = 0; i < count; i++) {
        Builder at = arms[i].at;
        Expr *e = tx_operand(el, values[i], type.dtype);
        if (var)
            tx_set(&at, var, e);
        else
            TX_EMIT(&at, OP_ASSIGN, fragment, e);
        if (values[i].kind == VALUE_VIEW && tx_is_tile(e) && e->view->buffer->id < buffers_before)
            VEC_PUSH(el->job, &el->chosen_copies, fragment->view->buffer);
    }
    return var ? tx_expr_value(tx_ref(head, var)) : (Value){VALUE_VIEW, .expr = fragment};
}

static Value merge_sequences(Elaborator *el, Builder head, int buffers_before, int count,
                             const Arm *arms) {
    Value first = arms[0].value;
    ValueList merged = {0};
    Arm *parts = NEW_ARRAY(el->job, Arm, count);
    for (int i = 1; i < count; i++)
        if (arms[i].value.kind != first.kind ||
            arms[i].value.sequence->items.count != first.sequence->items.count)
            fail_to_merge(el, first, arms[i].value);
    bool is_shared = false;
    for (int i = 0; i < count && first.kind == VALUE_LIST; i++) {
        Sequence *list = arms[i].value.sequence;
        if (list->changed_at > arms[i].made_at)
            FAIL(el, "this changes a list that a run-time `return` before it gives; return a copy "
                     "there, such as `[*items]`");
        is_shared |= list->is_chosen |= !list->region->is_closed;
    }
    tx_descend(el);
    for (int item = 0; item < first.sequence->items.count; item++) {
        for (int i = 0; i < count; i++)
            parts[i] = (Arm){arms[i].value.sequence->items.at[item], arms[i].at, arms[i].made_at};
        Value part = tx_merge(el, head, buffers_before, count, parts);
        VEC_PUSH(el->job, &merged, part);
    }
    tx_ascend(el);
    Value result = tx_sequence_value(el, first.kind, merged);
    result.sequence->is_chosen = is_shared;
    return result;
}

/* Whether the value is as good after the choice as it was inside. */
static bool outlives_choice(Value v) {
    return tx_is_number(v) || v.kind == VALUE_NONE || v.kind == VALUE_STRING ||
           v.kind == VALUE_DTYPE;
}

Value tx_merge(Elaborator *el, Builder head, int buffers_before, int count, const Arm *arms) {
    Value first = arms[0].value;
    bool is_same = outlives_choice(first);
    for (int i = 1; is_same && i < count; i++)
        is_same = first.kind == arms[i].value.kind && tx_values_equal(el, first, arms[i].value);
    if (is_same) return first;
    if (tx_is_sequence(first)) return merge_sequences(el, head, buffers_before, count, arms);
    if (count == 1 && !tx_is_typed(first))
        FAIL(el, "%s cannot be returned from inside run-time control flow", tx_describe(el, first));
    return merge_data(el, &head, buffers_before, count, arms);
}

Choice tx_begin_choice(Elaborator *el, Expr *condition) {
    Choice choice = {tx_if(&el->b, condition), el->b.kernel->buffers.count, TX_NONE};
    tx_open_region(el, &choice.branch->body);
    return choice;
}

void tx_choice_else(Elaborator *el, Choice *choice, Value first) {
    choice->first = first;
    tx_close_region(el);
    tx_open_region(el, &choice->branch->orelse);
}

static bool is_tile_view(Value v) {
    return v.kind == VALUE_VIEW && tx_is_tile(v.expr);
}

Value tx_end_choice(Elaborator *el, const Choice *choice, Value second) {
    tx_close_region(el);
    Stmt *branch = choice->branch;
    Kernel *kernel = el->b.kernel;
    Value first = choice->first;
    bool is_between_views = is_tile_view(first) && is_tile_view(second);
    Builder head = tx_build_before(kernel, branch);
    Arm arms[] = {{first, tx_build_inside(kernel, branch), el->steps},
                  {second, tx_build_else(kernel, branch), el->steps}};
    bool is_flat = !is_between_views && may_always_run(&branch->body, first) &&
                   may_always_run(&branch->orelse, second);
    if (is_flat) {
        tx_move_all(&el->b, &branch->body);
        tx_move_all(&el->b, &branch->orelse);
        tx_remove(branch);
    }
    /* Whether the IF goes depends on ranges, so the result's type must not depend on that. */
    if (are_untyped(first, second)) {
        Expr *condition = branch->value;
        if (!is_flat) branch->value = condition = tx_let(&head, NULL, condition);
        for (int i = 0; i < TX_COUNT(arms) && !is_flat; i++)
            arms[i].value = keep_conditions(el, arms[i].value, &head, &arms[i].at);
        return tx_untyped_choice(el, condition, arms[0].value, arms[1].value);
    }
    if (is_flat) return select_value(el, branch->value, first, second);
    return tx_merge(el, head, choice->buffers_before, 2, arms);
}
