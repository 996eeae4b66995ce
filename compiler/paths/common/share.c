/* share.c: a fragment's layout from one thread's side: which elements are mine? */
#include "paths/common/spread.h"

/* The iters nest, so the largest stride is the leading digit of the thread's number. */
static void locate_thread(Builder *b, const Layout *layout, Expr *thread, Share *share) {
    DigitList digits = tx_digits_with_replicas(b->job, layout, AXIS_TX);
    Expr *is_first = tx_bool(b, true);
    Expr *rest = thread;
    share->is_holder = tx_op_k(b, OP_GE, thread, 0);
    for (int d = 0; d < layout->shape.rank; d++) share->coordinate[d] = tx_i32(b, 0);
    for (int i = digits.count - 1; i >= 0; i--) {
        Digit digit = digits.at[i];
        Expr *part = tx_op_k(b, OP_FLOOR_DIV, rest, digit.stride);
        rest = tx_op_k(b, OP_MOD, rest, digit.stride);
        share->is_holder = tx_and(b, share->is_holder, tx_op_k(b, OP_LT, part, digit.extent));
        part = tx_let(b, "part", tx_op_k(b, OP_MOD, part, digit.extent));
        if (digit.dim == TX_REPLICA)
            is_first = tx_and(b, is_first, tx_op_k(b, OP_EQ, part, 0));
        else
            share->coordinate[digit.dim] =
                tx_add(b, share->coordinate[digit.dim], tx_op_k(b, OP_MUL, part, digit.weight));
    }
    share->is_holder =
        tx_let(b, "is_holder", tx_and(b, share->is_holder, tx_op_k(b, OP_EQ, rest, 0)));
    share->is_owner = tx_let(b, "is_owner", tx_and(b, share->is_holder, is_first));
}

Share tx_share(Builder *b, const Layout *layout, Expr *thread) {
    Share share = {0};
    locate_thread(b, layout, thread, &share);
    share.registers = tx_steps(b->job, tx_digits(b->job, layout, AXIS_M));
    return share;
}

Expr *tx_holds_element(Builder *b, const Layout *layout, const Share *share, const Register *r) {
    Expr *holds = tx_bool(b, true);
    for (int d = 0; d < layout->shape.rank; d++) {
        int64_t room = layout->shape.extent[d] - r->coordinate[d];
        if (tx_iters_size(&layout->dims[d]) > layout->shape.extent[d])
            holds = tx_and(b, holds, tx_op_k(b, OP_LT, share->coordinate[d], room));
    }
    return holds;
}

Expr *tx_register_offset(Builder *b, const View *view, const Placement *placement, int index) {
    Expr *m = tx_op_k(b, OP_ADD, placement->origin[AXIS_M], index);
    return tx_op_k(b, OP_MUL, m, tx_dtype_bytes(view->dtype));
}
