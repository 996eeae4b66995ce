/* wide_stores.c: the four lanes that share a row of an MMA's result trade words before they store
 * it in a tensor. Each then writes 16 bytes at once, and a warp whole sectors.
 *
 *   before:  lane q has columns 2q, 2q + 1 of each 8      four stores of 4 bytes
 *   after:   lane q has columns 8q to 8q + 7 of each 32   four shuffles, and one store of 16 */
#include "lower/driver.h"
#include "paths/common/spread.h"
#include "paths/common/words.h"

enum { QUAD = 4, WORD_BYTES = 4 };

/* Transposes the 4 x 4 words of a quad, by one bit of the lane's number at a time. */
static void transpose(Builder *b, Expr *thread, Expr **words) {
    for (int bit = 1; bit < QUAD; bit *= 2) {
        Expr *is_high = tx_let(b, "is_high", tx_op_k(b, OP_NE, tx_op_k(b, OP_AND, thread, bit), 0));
        for (int i = 0; i < QUAD; i++) {
            if (i & bit) continue;
            Expr *low = words[i], *high = words[i + bit];
            Expr *traded =
                tx_intrinsic(b, "shfl.sync.bfly.i32", low->type,
                             TX_ARGS(tx_i32(b, -1), TX_OP(b, OP_WHERE, is_high, low, high),
                                     tx_i32(b, bit), tx_i32(b, TX_WARP_THREADS - 1)));
            words[i] = tx_let(b, "word", TX_OP(b, OP_WHERE, is_high, traded, low));
            words[i + bit] = tx_let(b, "word", TX_OP(b, OP_WHERE, is_high, high, traded));
        }
    }
}

/* Whether the last iters are blocks in registers, the lanes of a quad, and one word. */
static bool has_word_for_each_lane(const IterList *iters, int element_bytes) {
    if (iters->count < 3) return false;
    const Iter *blocks = iters->at + iters->count - 3, *lanes = blocks + 1, *word = blocks + 2;
    return blocks->axis == AXIS_M && blocks->extent % QUAD == 0 && lanes->axis == AXIS_TX &&
           lanes->extent == QUAD && lanes->stride == 1 && word->axis == AXIS_M &&
           word->stride == 1 && word->extent == 2 && element_bytes == WORD_BYTES / 2;
}

bool tx_lower_wide_store(Lowering *l, const Site *site) {
    Builder *b = &l->b;
    const View *dst = tx_view_operand(site->op, COPY_DST);
    const View *src = tx_view_operand(site->op, COPY_SRC);
    if (site->op->args[COPY_DISPATCH] || dst->buffer->space != SPACE_GLOBAL ||
        src->buffer->space != SPACE_FRAGMENT)
        return false;
    int dim = tx_contiguous_dim(dst), bytes = tx_dtype_bytes(src->dtype);
    Placement from;
    if (dim < 0 || tx_vector_width(b, dst) * bytes != TX_VECTOR_BYTES ||
        !tx_place_fragment(b, src, &from) || tx_layout_is_padded(&from.layout) ||
        !tx_is_value(from.origin[AXIS_TX], 0) || site->scope.threads % TX_WARP_THREADS != 0 ||
        tx_layout_span(&from.layout, AXIS_TX) != site->scope.threads ||
        !has_word_for_each_lane(&from.layout.dims[dim], bytes))
        return false;

    Layout layout = from.layout;
    IterList *iters = &layout.dims[dim];
    iters->count -= 3;
    Iter blocks = iters->at[iters->count];
    if (!tx_iters_push(iters, blocks.extent / QUAD, QUAD * blocks.stride, AXIS_M) ||
        !tx_iters_push(iters, QUAD, 1, AXIS_TX) ||
        !tx_iters_push(iters, QUAD, blocks.stride, AXIS_M) || !tx_iters_push(iters, 2, 1, AXIS_M))
        return false;
    Buffer *rows = tx_declare(b, "rows", SPACE_FRAGMENT, tx_tile_type(src->dtype, layout.shape));
    tx_set_layout(l->kernel, rows, &layout);
    Expr *whole = tx_whole(b, rows);
    Placement to;
    TX_ASSERT(b->job, tx_view_place(b, whole->view, &to));

    DigitList vectors = tx_digits(b->job, &layout, AXIS_M);
    tx_take_vector(b->job, &vectors, dim, TX_VECTOR_BYTES / bytes);
    StepList steps = tx_steps(b->job, vectors);
    for (const Register *step = steps.at; step != VEC_END(&steps); step++) {
        int indices[QUAD][2];
        Expr *words[QUAD];
        for (int i = 0; i < QUAD; i++) {
            indices[i][0] = step->index + i * (int)blocks.stride;
            indices[i][1] = indices[i][0] + 1;
            words[i] = tx_let(b, "word", tx_gather_word(b, src, &from, indices[i]));
        }
        transpose(b, l->thread, words);
        for (int i = 0; i < QUAD; i++) tx_scatter_word(b, whole->view, &to, indices[i], words[i]);
    }
    tx_emit(b, tx_with_operand(b, site->op, COPY_SRC, whole));
    return true;
}
