/* tmem.h: addresses in tensor memory, and the instructions that move a fragment there. */
#ifndef TX_PATHS_MMA_TMEM_H
#define TX_PATHS_MMA_TMEM_H

#include "layout/hardware.h"
#include "paths/lowering.h"

/* What a number of lanes and of 32-bit columns adds to an address. */
static inline int64_t tx_tmem_offset(int64_t lanes, int64_t columns) {
    return lanes * 65536 + columns;
}

/* Binds the u32 address of a lane and a TCol, in elements of the view's type, of its buffer. */
Expr *tx_tmem_address(Lowering *l, Builder *b, const View *view, Expr *lane, Expr *tcol);

enum { TX_MAX_TMEM_ELEMENTS = 4 * TX_TMEM_COLUMNS }; /* that one thread can reach */

/* One element of a warp's first thread. */
typedef struct TmemElement {
    int lane, tcol;
    int index; /* its m in the fragment */
    bool is_moved;
} TmemElement;

typedef struct TmemInstruction {
    int lane, column, words;
} TmemInstruction;

typedef struct TmemMove {
    TmemShape shape;
    int packed;    /* elements in a cell */
    int split;     /* of 16x32bx2 */
    int alignment; /* every warp starts at a multiple of so many columns */
    int element_count, instruction_count;
    TmemElement elements[TX_MAX_TMEM_ELEMENTS];
    TmemInstruction instructions[TX_MAX_TMEM_ELEMENTS];
} TmemMove;

/* For two placements' layouts, of which that in TMEM starts at a multiple of `alignment` columns.
 */
bool tx_plan_tmem_move(TmemMove *move, const Layout *tmem, const Layout *fragment,
                       int element_bytes, int alignment);
/* Part `part` of the instruction's register `word`, or NULL if the fragment lacks it. */
TmemElement *tx_tmem_element(TmemMove *move, TmemInstruction at, int word, int part);
/* The registers that a shape takes at .x1. */
int tx_tmem_repeat_words(TmemShape shape);

#endif
