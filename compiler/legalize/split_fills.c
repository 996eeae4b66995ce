/* split_fills.c: in a pipelined loop, a load with a `fill` becomes a plain load and a mask. TMA and
 * cp.async can only fill with zeros, so the load could otherwise not run ahead.
 *
 *   before: copy(x, X[at : at + 512], fill=-inf)
 *   after:  copy(x, X[at : at + 512]); if N - at < 512: x[:] = where(arange(512) < N - at, x, -inf)
 */
#include "legalize/steps.h"
#include "paths/common/edges.h"

static bool is_pipelined(const Stmt *s) {
    for (const Stmt *loop = tx_enclosing_loop(s); loop; loop = tx_enclosing_loop(loop))
        if (loop->stages > 0) return true;
    return false;
}

static bool needs_split(const Stmt *s) {
    if (!tx_is_op(s, OP_COPY)) return false;
    Expr *const *args = s->value->args;
    return args[COPY_FILL] && args[COPY_FILL]->is_stable && !args[COPY_DISPATCH] &&
           tx_is_view_in(args[COPY_DST], SPACE_FRAGMENT) &&
           tx_is_view_in(args[COPY_SRC], SPACE_GLOBAL) &&
           args[COPY_SRC]->view->buffer->is_aligned && is_pipelined(s);
}

/* The builder folds a constant only beside another scalar. */
static Expr *also(Builder *b, Expr *so_far, Expr *mask) {
    return tx_is_value(so_far, true) ? mask : tx_and(b, so_far, mask);
}

static void split(Kernel *kernel, Stmt *s) {
    Expr *tile = s->value->args[COPY_DST], *source = s->value->args[COPY_SRC];
    Expr *fill = s->value->args[COPY_FILL];
    Builder b = tx_build_after(kernel, s);
    s->value = TX_OP(&b, OP_COPY, tile, source);

    Window window = tx_window(&b, source->view, NULL);
    Expr *inside = window.is_present;
    for (int d = 0; d < source->view->rank; d++) {
        Expr *at = tx_coordinates(&b, source->type.shape, d);
        if (window.begin[d]) inside = also(&b, inside, TX_OP(&b, OP_GE, at, window.begin[d]));
        if (window.end[d]) inside = also(&b, inside, TX_OP(&b, OP_LT, at, window.end[d]));
    }
    Builder at_edge = tx_build_if(&b, tx_not(&b, tx_window_holds(&b, &window, source->view)));
    TX_EMIT(&at_edge, OP_ASSIGN, tile, TX_OP(&at_edge, OP_WHERE, inside, tile, fill));
}

void tx_split_fills(Kernel *kernel) {
    TX_EACH_STMT (s, &kernel->body)
        if (needs_split(s)) split(kernel, s);
}
