/* messages.c: `print`, `static_print` and `abort`. What is known at compile time becomes text. */
#include "elaborate/messages.h"

#include "elaborate/builtins.h"
#include "ir/print.h"

enum { MAX_PIECES = 1024 };

static void end_text(Elaborator *el, Message *m) {
    if (m->text.size > 0) VEC_PUSH(el->job, &m->pieces, tx_string(&el->b, tx_text(&m->text)));
    m->text = (Text){.job = el->job};
}

static void add_typed(Elaborator *el, Message *m, Value v) {
    if (!m->is_static && !tx_is_barrier_value(v)) {
        end_text(el, m);
        VEC_PUSH(el->job, &m->pieces, tx_operand(el, v, DT_VOID));
        tx_check_limit(el, m->pieces.count, MAX_PIECES, "texts and values in one message");
    } else if (v.expr->op == OP_CONST) {
        tx_append(&m->text, "%s", tx_print_expr(el->b.kernel, v.expr));
    } else {
        tx_append(&m->text, "%s", tx_describe(el, v));
    }
}

static void add_items(Elaborator *el, Message *m, Value v) {
    const char *brackets = v.kind == VALUE_TUPLE ? "()" : v.kind == VALUE_LIST ? "[]" : "{}";
    ValueList items = tx_items(el, v);
    tx_descend(el);
    tx_append(&m->text, "%c", brackets[0]);
    for (int i = 0; i < items.count; i++) {
        const char *quote = items.at[i].kind == VALUE_STRING ? "'" : "";
        tx_append(&m->text, "%s%s",
                  i == 0                          ? ""
                  : v.kind == VALUE_DICT && i % 2 ? ": "
                                                  : ", ",
                  quote);
        tx_add_to_message(el, m, items.at[i]);
        tx_append(&m->text, "%s", quote);
    }
    tx_append(&m->text, "%s%c", v.kind == VALUE_TUPLE && items.count == 1 ? "," : "", brackets[1]);
    tx_ascend(el);
}

static void add_tile_type(Elaborator *el, Message *m, const TileType *type) {
    tx_append(&m->text, "%s", tx_dtype_name(type->dtype));
    for (int d = 0; d < type->rank; d++)
        tx_append(&m->text, "%s%s", d ? ", " : "[", tx_print_expr(el->b.kernel, type->extent[d]));
    tx_append(&m->text, "]");
}

void tx_add_to_message(Elaborator *el, Message *m, Value v) {
    tx_spend(el, 1);
    switch (v.kind) {
    case VALUE_INT:
        tx_append(&m->text, "%s%llu", v.is_negative ? "-" : "",
                  (unsigned long long)(v.is_negative ? 0 - v.bits : v.bits));
        break;
    case VALUE_FLOAT: tx_append(&m->text, "%s", tx_format_float(el->job, v.real)); break;
    case VALUE_STRING: tx_append_bytes(&m->text, v.string, tx_measure_string(el, v.string)); break;
    case VALUE_DTYPE: tx_append(&m->text, "%s", tx_dtype_name(v.dtype)); break;
    case VALUE_TILE_TYPE: add_tile_type(el, m, v.tile_type); break;
    case VALUE_TUPLE:
    case VALUE_LIST:
    case VALUE_DICT: add_items(el, m, v); break;
    case VALUE_EXPR:
    case VALUE_VIEW: add_typed(el, m, v); break;
    default: tx_append(&m->text, "%s", tx_describe(el, v));
    }
}

void tx_emit_message(Elaborator *el, Message *m, Op op) {
    if (!el->in_kernel)
        FAIL(el,
             "`%s` runs in a kernel, and this is outside any; `static_print` and `assert` work "
             "while compiling",
             tx_op_info(op)->spelling);
    end_text(el, m);
    if (m->pieces.count == 0) VEC_PUSH(el->job, &m->pieces, tx_string(&el->b, ""));
    tx_emit(&el->b, tx_op(&el->b, op, m->pieces.count, m->pieces.at));
}

static const char *string_or(Elaborator *el, Value v, const char *what, const char *absent) {
    return tx_is_given(v) ? tx_want_string(el, v, what) : absent;
}

/* The arguments start with the values and their separator. */
static Message join(Elaborator *el, const Value *arguments, bool is_static) {
    Message m = {.text = {.job = el->job}, .is_static = is_static};
    ValueList values = tx_items(el, arguments[0]);
    const char *separator = string_or(el, arguments[1], "`sep`", " ");
    for (int i = 0; i < values.count; i++) {
        if (i > 0) tx_add_to_message(el, &m, tx_string_value(separator));
        tx_add_to_message(el, &m, values.at[i]);
    }
    return m;
}

static Value call_print(Elaborator *el, const Value *arguments) {
    Message m = join(el, arguments, false);
    tx_append(&m.text, "%s", string_or(el, arguments[2], "`end`", "\n"));
    tx_emit_message(el, &m, OP_PRINT);
    return TX_NONE;
}

static Value call_abort(Elaborator *el, const Value *arguments) {
    Message m = join(el, arguments, false);
    tx_emit_message(el, &m, OP_ABORT);
    return TX_NONE;
}

static Value call_static_print(Elaborator *el, const Value *arguments) {
    Message m = join(el, arguments, true);
    tx_tell(el->job, el->b.loc, tx_text(&m.text));
    return TX_NONE;
}

const Builtin tx_message_builtins[] = {
    {"print", "*values sep end", 0, call_print},
    {"static_print", "*values sep", 0, call_static_print},
    {"abort", "*values sep", 0, call_abort},
    {0},
};
