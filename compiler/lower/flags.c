/* flags.c: load_acquire and store_release. Each has the narrowest scope that holds everyone who can
 * reach the buffer (PTX ISA, "Memory Consistency Model"). */
#include "lower/driver.h"
#include "support/text.h"

static const char *scope_and_space(const Lowering *l, const View *view) {
    const Buffer *buffer = view->buffer;
    if (buffer->space == SPACE_GLOBAL)
        return buffer->contents == CONTENTS_ARGUMENT ? "sys.global" : "gpu.global";
    if (view->peer) return "cluster.shared::cluster";
    return tx_cluster_size(l->kernel) > 1 ? "cluster.shared::cta" : "cta.shared::cta";
}

/* PTX has no 8-bit registers. */
static DType register_type(int bytes) {
    return tx_unsigned_of(bytes < 2 ? 2 : bytes);
}

void tx_lower_load_acquire(Lowering *l, const Stmt *s) {
    Builder *b = &l->b;
    Expr *flag = s->value->args[0];
    DType dtype = flag->type.dtype;
    int bytes = tx_dtype_bytes(dtype);
    const char *text =
        tx_format(b->job, "ld.acquire.%s.u%d $0, [$1];", scope_and_space(l, flag->view), 8 * bytes);
    Expr *bits =
        tx_asm(b, text, tx_scalar_type(register_type(bytes)), TX_ARGS(TX_OP(b, OP_ADDRESS, flag)));
    if (s->kind != STMT_LET) return;
    bits = tx_convert(b, tx_unsigned_of(bytes), bits);
    Expr *value = dtype == DT_BOOL ? tx_convert(b, dtype, bits) : tx_bitcast(b, dtype, bits);
    tx_statement(b, (Stmt){.kind = STMT_LET, .var = s->var, .value = value});
}

void tx_lower_store_release(Lowering *l, const Stmt *s) {
    Builder *b = &l->b;
    Expr *flag = s->value->args[0], *value = s->value->args[1];
    int bytes = tx_dtype_bytes(flag->type.dtype);
    if (value->type.dtype != DT_BOOL) value = tx_bitcast(b, tx_unsigned_of(bytes), value);
    value = tx_convert(b, register_type(bytes), value);
    const char *text =
        tx_format(b->job, "st.release.%s.u%d [$0], $1;", scope_and_space(l, flag->view), 8 * bytes);
    tx_void_asm(b, text, TX_ARGS(TX_OP(b, OP_ADDRESS, flag), value));
}
