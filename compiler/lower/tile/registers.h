/* registers.h: one thread's registers of a fragment view, named by coordinates. A local array is
 * served as a fragment that every thread holds whole. */
#ifndef TX_LOWER_TILE_REGISTERS_H
#define TX_LOWER_TILE_REGISTERS_H

#include "paths/lowering.h"

typedef struct Registers {
    const View *view;
    Layout layout; /* its offset is the view's origin */
} Registers;

Registers tx_registers(Builder *b, const View *view);
Share tx_registers_share(Lowering *l, const Registers *tile);

/* Whether the register is padding in every thread. */
bool tx_is_padding(Shape shape, const Register *r);
/* The m of the element at `coordinate`, which is in a shape of `rank` that the tile broadcasts to.
 */
int tx_register_at(const Layout *layout, const int32_t *coordinate, int rank);
/* Whether two registers are the halves of an aligned vector of two. */
bool tx_is_register_pair(int first, int second);

/* Reads `lanes` registers, from the element at `coordinate` on. */
Expr *tx_read_registers(Builder *b, const Registers *tile, const int32_t *coordinate, int rank,
                        int lanes);
/* Writes from `r` on. Where the view is a slice, what lies around it is kept. */
void tx_write_registers(Builder *b, const Registers *tile, const Share *share, const Register *r,
                        Expr *value);

#endif
