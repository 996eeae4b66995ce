/* note_indices.c: tells the simulator the edges that each access to an element, a stage or a
 * barrier must keep. An address alone cannot: X[0, N] is at the address of X[1, 0].
 *
 *   before: y = X[i, j]
 *   after:  asm("// tirx.index $0, $1, $2;", i, 0, M); the same for j; y = X[i, j]
 *
 * To ptxas the note is a comment, and whatever only it uses is dead. */
#include "dispatch/driver.h"
#include "ir/index.h"
#include "ir/view.h"
#include "ir/walk.h"

static void note_edges(Builder *b, const View *view, int dim) {
    Expr *index = view->start[dim];
    Expr *low = view->low[dim] ? view->low[dim] : tx_i32(b, 0);
    Expr *high = view->high[dim] ? view->high[dim] : tx_view_buffer_extent(b, view, dim);
    if (index->facts.min >= low->facts.max && index->facts.max < high->facts.min) return;
    Expr *args[] = {tx_string(b, "// tirx.index $0, $1, $2;"), tx_index_clamped(b, index),
                    tx_index_clamped(b, low), tx_index_clamped(b, high)};
    tx_emit(b, tx_typed_op(b, OP_ASM, tx_scalar_type(DT_VOID), TX_COUNT(args), args));
    b->before = b->before->prev; /* an index that is itself read from a tensor is noted first */
}

static bool is_indexed(const View *view, int dim) {
    for (int i = 0; i < view->rank; i++)
        if (view->along[i] == dim) return false;
    return true;
}

/* A tile of a tensor may pass its edges. The stage of any other buffer may not, but one of unknown
 * range, as a ring's cursor is, gets no note: that would change how LLVM arranges the main loop. */
static bool needs_note(const View *view, int dim) {
    Space space = view->buffer->space;
    bool is_on_chip = space == SPACE_SHARED || space == SPACE_TMEM || space == SPACE_MBARRIER;
    if (view->rank == 0 && (space == SPACE_GLOBAL || space == SPACE_SHARED)) return true;
    return is_on_chip && is_indexed(view, dim) && view->start[dim]->facts.min > INT32_MIN;
}

static bool note_element(void *builder, Expr *e) {
    if (e->op == OP_VIEW)
        for (int dim = e->view->buffer->shape.rank; dim-- > 0;)
            if (needs_note(e->view, dim)) note_edges(builder, e->view, dim);
    return e->op != OP_ADDRESS && !e->is_stable;
}

void tx_note_indices(Kernel *kernel) {
    TX_EACH_STMT (s, &kernel->body) {
        Builder b = tx_build_before(kernel, s);
        tx_visit_stmt(s, note_element, &b);
    }
}
