/* note_indices.c: tells the simulator the edges that each access to an element or a barrier
 * must keep. An address alone cannot: X[0, N] is at the address of X[1, 0].
 *
 *   before: y = X[i, j]
 *   after:  asm("// tirx.index $0, $1, $2;", i, 0, M); the same for j; y = X[i, j]
 *
 * To ptxas the note is a comment, and whatever only it uses is dead. */
#include "ir/index.h"
#include "ir/view.h"
#include "ir/walk.h"
#include "lower/driver.h"

static void note_edges(Builder *b, const View *view, int dim) {
    Expr *index = view->start[dim];
    Expr *low = view->low[dim] ? view->low[dim] : tx_i32(b, 0);
    Expr *high = view->high[dim] ? view->high[dim] : tx_view_buffer_extent(b, view, dim);
    if (index->facts.min >= low->facts.max && index->facts.max < high->facts.min) return;
    Expr *args[] = {tx_string(b, "// tirx.index $0, $1, $2;"), tx_index_clamped(b, index),
                    tx_index_clamped(b, low), tx_index_clamped(b, high)};
    tx_emit(b, tx_typed_op(b, OP_ASM, tx_scalar_type(DT_VOID), TX_COUNT(args), args));
}

void tx_note_element(Builder *b, const View *element) {
    for (int dim = 0; dim < element->buffer->shape.rank; dim++)
        if (element->buffer->space == SPACE_GLOBAL || element->low[dim] || element->high[dim])
            note_edges(b, element, dim);
}

/* An index that is itself an element is noted first. */
static bool note_elements(void *context, Expr *e) {
    Builder *b = context;
    if (e->op == OP_VIEW && e->view->rank == 0) {
        Stmt *previous = b->before->prev;
        tx_note_element(b, e->view);
        b->before = previous ? previous->next : b->block->first;
    }
    return e->op != OP_ADDRESS && !e->is_stable;
}

void tx_note_indices(Kernel *kernel) {
    TX_EACH_STMT (s, &kernel->body) {
        Builder b = tx_build_before(kernel, s);
        tx_visit_stmt(s, note_elements, &b);
    }
}
