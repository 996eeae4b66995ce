/* owners.h: whether two accesses can meet only within one thread, or one group of threads.
 *
 * With 128 threads, `for i in range(thread_id(), n, 128): Y[i] += 1` has the index
 * 32 * warp + lane + 128 * k. Two such indices are equal only if their warps and lanes are, so each
 * element has one owner, and the loop needs no barrier. A condition such as `thread_id() == 0`
 * pins a thread down in the same way as an index does. */
#ifndef TX_MEMORY_OWNERS_H
#define TX_MEMORY_OWNERS_H

#include "memory/hazards.h"

typedef struct Owner Owner;

/* Of a touch under `top`, a statement of the scope that the hazards are for. */
const Owner *tx_owner_of(Hazards *h, const Stmt *top, const Touch *touch);
/* Whether, in one run of `top`, the two can reach the same byte only from one group at `level`. */
bool tx_have_one_owner(const Hazards *h, const Owner *x, const Owner *y, Level level);

#endif
