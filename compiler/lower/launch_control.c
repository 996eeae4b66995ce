/* launch_control.c: taking over the work of a cluster that has not started (PTX ISA,
 * "clusterlaunchcontrol"). The hardware answers with 16 opaque bytes in shared memory. */
#include "ir/affine.h"
#include "lower/driver.h"
#include "paths/common/inline_ptx.h"

enum { RESPONSE_WORDS = 4 };

static Expr *response_offset(Builder *b, const View *response) {
    Placement at;
    Layout dense = tx_layout_row_major((Shape){1, {RESPONSE_WORDS}});
    if (!tx_view_place(b, response, &at) || !tx_layout_equal(&at.layout, &dense) ||
        !tx_is_multiple(at.origin[AXIS_M], RESPONSE_WORDS))
        tx_fail(b->job, b->loc, "the response must be 16 contiguous bytes, aligned to 16");
    return tx_element_offset(b, response, NULL);
}

void tx_lower_try_cancel(Lowering *l, const Expr *op) {
    const View *response = op->args[0]->view;
    Builder one = tx_build_elected(l);
    Expr *address = tx_shared_address(&one, response, response_offset(&one, response));
    Expr *barrier = tx_barrier_address(&one, op->args[1]->view);
    tx_void_intrinsic(&one,
                      tx_cluster_size(l->kernel) > 1
                          ? "clusterlaunchcontrol.try_cancel.async.multicast.shared"
                          : "clusterlaunchcontrol.try_cancel.async.shared",
                      TX_ARGS(address, barrier));
}

Expr *tx_lower_cancelled_cta(Builder *b, const Expr *op) {
    const View *response = op->args[0]->view;
    Expr *halves = tx_load(b, response, response_offset(b, response), tx_vector_type(DT_U64, 2));
    InlinePtx ptx = tx_ptx_begin(b, 1);
    const char *bits =
        tx_ptx_vector(&ptx, TX_ARGS(tx_extract(b, halves, 0, 1), tx_extract(b, halves, 1, 1)));
    tx_append(&ptx.text,
              "{ .reg .b128 response; .reg .pred p; mov.b128 response, %s; "
              "clusterlaunchcontrol.query_cancel.is_canceled.pred.b128 p, response; "
              "mov.b32 $0, -1; "
              "@p clusterlaunchcontrol.query_cancel.get_first_ctaid::%c.b32.b128 $0, response; }",
              bits, "xyz"[tx_constant_or(op->args[1], 0)]);
    return tx_ptx_emit(&ptx, DT_I32);
}
