/* tmem_move.c: finding the tcgen05.ld or tcgen05.st instructions between two layouts.
 *
 * The lanes of a warp must hold the tile as one of the instructions' shapes has it. Registers may
 * be in any order, and the warps may share the columns in any way: the first thread's cells are
 * listed, and covered by the widest instructions that fit. */
#include <stdlib.h>

#include "paths/mma/mma.h"
#include "paths/mma/tmem.h"
#include "support/numbers.h"

/* ptxas refuses an instruction wider than the registers that a thread is launched with, whatever
 * its role gets later, and 32 warps leave each thread 64. */
enum { MAX_WORDS = 32 };

int tx_tmem_repeat_words(TmemShape shape) {
    return shape == TMEM_16X256B ? 4 : shape == TMEM_16X128B ? 2 : 1;
}

static int columns_a_repeat(TmemShape shape) {
    return shape == TMEM_16X256B ? 8 : shape == TMEM_16X128B ? 4 : shape == TMEM_16X64B ? 2 : 1;
}

/* Whether one coordinate is where its warp, its lane and its register put it, each on its own. */
static bool is_in_place(TmemMove *move, const IterList *tmem, const IterList *by_warp, int64_t x) {
    int64_t of_warp = tx_iters_keep(by_warp, x, AXIS_WARPID);
    int64_t of_register = tx_iters_keep(by_warp, x, AXIS_M);
    int64_t lanes = tx_iters_apply(tmem, x, AXIS_TLANE), tcols = tx_iters_apply(tmem, x, AXIS_TCOL);
    int64_t warp_lanes = tx_iters_apply(tmem, of_warp, AXIS_TLANE);
    int64_t warp_tcols = tx_iters_apply(tmem, of_warp, AXIS_TCOL);
    lanes -= warp_lanes + tx_iters_apply(tmem, of_register, AXIS_TLANE);
    tcols -= warp_tcols + tx_iters_apply(tmem, of_register, AXIS_TCOL);

    int thread = (int)tx_iters_apply(by_warp, x, AXIS_TX);
    if (move->shape == TMEM_16X32BX2 && thread == 16 && move->split == 0)
        move->split = (int)(tcols / move->packed);
    TmemCell cell = tx_tmem_cell(move->shape, thread, 0, move->split);
    move->alignment = (int)tx_gcd64(move->alignment, warp_tcols / move->packed);
    return lanes == cell.lane && tcols == cell.column * move->packed && warp_lanes % 16 == 0 &&
           warp_tcols % move->packed == 0 &&
           warp_lanes / 32 == tx_iters_apply(by_warp, x, AXIS_WARPID) % TX_WARPGROUP_WARPS;
}

/* TMEM may repeat a tile only in other warps' lanes, and those warps must then hold it too. */
static bool replicas_match(const Layout *tmem, const Layout *fragment) {
    Layout in_tmem = {0}, in_warpgroup = {0}, by_warpgroup = *fragment;
    if (!tx_layout_split_threads(&by_warpgroup, TX_WARPGROUP_THREADS, AXIS_WGID)) return false;
    for (const Iter *it = tmem->replica.at; it < tmem->replica.at + tmem->replica.count; it++) {
        if (it->axis != AXIS_TLANE || it->stride % 32 != 0) return false;
        tx_iters_push(&in_tmem.replica, it->extent, it->stride, AXIS_TX);
    }
    const IterList *held = &by_warpgroup.replica;
    for (const Iter *it = held->at; it < held->at + held->count; it++)
        if (it->axis != AXIS_WGID)
            tx_iters_push(&in_warpgroup.replica, it->extent, it->stride, it->axis);
    return tx_layout_equal(&in_tmem, &in_warpgroup);
}

static bool threads_match(TmemMove *move, const Layout *tmem, const Layout *by_warp) {
    int64_t lanes = 1;
    for (int d = 0; d < tmem->shape.rank; d++) {
        const IterList *iters = &by_warp->dims[d];
        for (int x = 0; x < tmem->shape.extent[d]; x++)
            if (!is_in_place(move, &tmem->dims[d], iters, x)) return false;
        for (int i = 0; i < iters->count; i++)
            if (iters->at[i].axis == AXIS_TX) lanes *= iters->at[i].extent;
    }
    return lanes == TX_WARP_THREADS;
}

static bool list_elements(TmemMove *move, const Layout *tmem, const Layout *fragment, int dim,
                          TmemElement sum) {
    if (dim == tmem->shape.rank) {
        if (move->element_count == TX_MAX_TMEM_ELEMENTS) return false;
        move->elements[move->element_count++] = sum;
        return true;
    }
    for (int x = 0; x < tmem->shape.extent[dim]; x++) {
        if (tx_iters_keep(&fragment->dims[dim], x, AXIS_M) != x) continue;
        TmemElement next = {.lane = sum.lane + (int)tx_iters_apply(&tmem->dims[dim], x, AXIS_TLANE),
                            .tcol = sum.tcol + (int)tx_iters_apply(&tmem->dims[dim], x, AXIS_TCOL),
                            .index =
                                sum.index + (int)tx_iters_apply(&fragment->dims[dim], x, AXIS_M)};
        if (!list_elements(move, tmem, fragment, dim + 1, next)) return false;
    }
    return true;
}

static int by_place(const void *left, const void *right) {
    const TmemElement *a = left, *b = right;
    return a->lane != b->lane ? a->lane - b->lane : a->tcol - b->tcol;
}

TmemElement *tx_tmem_element(TmemMove *move, TmemInstruction at, int word, int part) {
    TmemCell cell = tx_tmem_cell(move->shape, 0, word, 0);
    TmemElement key = {.lane = at.lane + cell.lane,
                       .tcol = (at.column + cell.column) * move->packed + part};
    return bsearch(&key, move->elements, (size_t)move->element_count, sizeof key, by_place);
}

static bool take(TmemMove *move, TmemInstruction at) {
    for (int i = 0; i < at.words * move->packed; i++) {
        const TmemElement *element = tx_tmem_element(move, at, i / move->packed, i % move->packed);
        if (!element || element->is_moved) return false;
    }
    for (int i = 0; i < at.words * move->packed; i++)
        tx_tmem_element(move, at, i / move->packed, i % move->packed)->is_moved = true;
    move->instructions[move->instruction_count++] = at;
    return true;
}

/* The ISA states no alignment, but an odd column is known to fault a wider access. Each instruction
 * therefore starts at a multiple of its width, or of 4 columns. */
static bool cover(TmemMove *move) {
    qsort(move->elements, (size_t)move->element_count, sizeof(TmemElement), by_place);
    int least = tx_tmem_repeat_words(move->shape);
    for (const TmemElement *e = move->elements; e < move->elements + move->element_count; e++) {
        if (e->is_moved) continue;
        if (e->lane != 0 && (e->lane != 16 || move->shape == TMEM_32X32B)) return false;
        TmemInstruction at = {e->lane, e->tcol / move->packed, MAX_WORDS};
        for (;; at.words /= 2) {
            if (at.words < least) return false;
            int alignment = (int)tx_min64(at.words / least * columns_a_repeat(move->shape), 4);
            int64_t start = tx_gcd64(move->alignment, tx_gcd64(at.column, move->split));
            if (start % alignment == 0 && take(move, at)) break;
        }
    }
    return true;
}

bool tx_plan_tmem_move(TmemMove *move, const Layout *tmem, const Layout *fragment,
                       int element_bytes, int alignment) {
    Layout by_warp = *fragment;
    if (element_bytes > 4 || tx_layout_is_padded(fragment) || !replicas_match(tmem, fragment) ||
        !tx_layout_split_threads(&by_warp, TX_WARP_THREADS, AXIS_WARPID))
        return false;
    for (TmemShape shape = 0; shape < TMEM_SHAPE_COUNT; shape++) {
        move->shape = shape;
        move->packed = 4 / element_bytes;
        move->alignment = alignment;
        move->split = move->element_count = move->instruction_count = 0;
        if (threads_match(move, tmem, &by_warp) &&
            list_elements(move, tmem, fragment, 0, (TmemElement){0}) && cover(move))
            return true;
    }
    return false;
}

bool tx_tmem_can_move(const Layout *tmem, const Layout *fragment, int element_bytes) {
    TmemMove move;
    return tx_shape_equal(tmem->shape, fragment->shape) &&
           tx_plan_tmem_move(&move, tmem, fragment, element_bytes, 4);
}

bool tx_tmem_fragment_layout(const Layout *tmem, int element_bytes, int threads, Layout *fragment) {
    for (TmemShape shape = 0; shape < TMEM_SHAPE_COUNT; shape++) {
        Layout candidate;
        if (!tx_layout_tmem_fragment(tmem, shape, element_bytes, threads, &candidate) ||
            !tx_tmem_can_move(tmem, &candidate, element_bytes))
            continue;
        *fragment = candidate;
        return true;
    }
    return false;
}
