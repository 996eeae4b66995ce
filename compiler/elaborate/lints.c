/* lints.c: warnings about code that is legal, but can hardly be what its author meant. */
#include "analysis/access.h"
#include "elaborate/elaborator.h"
#include "ir/tiles.h"

static bool is_in_memory(Value v) {
    return v.kind == VALUE_VIEW &&
           (tx_is_view_in(v.expr, SPACE_GLOBAL) || tx_is_view_in(v.expr, SPACE_SHARED));
}

bool tx_looks_like_store(Value old, Value v) {
    return is_in_memory(old) && tx_is_tile_value(v) && !is_in_memory(v);
}

static void warn_of_lost_stores(Elaborator *el) {
    for (int i = 0; i < el->seeming_stores.count; i++) {
        const Binding *binding = el->seeming_stores.at[i];
        if (binding->looks_like_store && !binding->read_at)
            tx_warning(el->job, binding->loc,
                       "this gives the name `%s` a new tile, which is never used; to write the "
                       "memory that it named, say `%s[:] = ...`",
                       binding->name, binding->name);
    }
    el->seeming_stores.count = 0;
}

/* Whether `s` is `t += ...` or one of its kin, or a gemm that adds to `t`. */
static bool accumulates(const Stmt *s) {
    if (tx_is_op(s, OP_GEMM)) {
        const Expr *accumulate = s->value->args[GEMM_ACCUMULATE];
        return !accumulate || tx_is_value(accumulate, true);
    }
    if (!tx_is_op(s, OP_ASSIGN)) return false;
    const Expr *value = s->value->args[1];
    Op op = value->op;
    if (op == OP_FMA) return tx_expr_equal(value->args[2], s->value->args[0]);
    return (op == OP_ADD || op == OP_SUB || op == OP_MUL || op == OP_MAXIMUM || op == OP_MINIMUM) &&
           tx_expr_equal(value->args[0], s->value->args[0]);
}

/* The simulator reports a read of memory that was never written, but it cannot see one of
 * registers. Under a branch, an earlier iteration may have written them. */
static void warn_of_undefined_sums(Kernel *kernel) {
    Stmt **declarations = tx_declarations(kernel);
    bool *is_touched = NEW_ARRAY(kernel->job, bool, kernel->buffers.count);
    AccessList accesses = tx_block_accesses(kernel->job, &kernel->body);
    for (const Access *a = accesses.at; a != VEC_END(&accesses); a++) {
        const Buffer *buffer = a->view->buffer;
        if (is_touched[buffer->id]) continue;
        is_touched[buffer->id] = true;
        if ((buffer->space != SPACE_FRAGMENT && buffer->space != SPACE_LOCAL) ||
            !accumulates(a->stmt) || a->stmt->value->args[0]->view->buffer != buffer)
            continue;
        const Stmt *branch = tx_enclosing(a->stmt, STMT_IF);
        if (branch && !tx_contains(branch, declarations[buffer->id])) continue;
        tx_warning(kernel->job, a->stmt->loc,
                   "`%s` is updated before anything is written to it, and %s(...) starts "
                   "undefined; write it first, or declare it with full(type, 0)",
                   buffer->name, tx_space_name(buffer->space));
    }
}

void tx_lint(Elaborator *el) {
    if (el->failures) return; /* a statement that failed may have been the missing use */
    warn_of_lost_stores(el);
    warn_of_undefined_sums(el->b.kernel);
}
