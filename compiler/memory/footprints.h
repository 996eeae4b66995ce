/* footprints.h: which element each thread reaches, where an index is a function of its number.
 *
 * With `low = t // 4 * 8 + t % 4`, the ranges of s[low] and s[low + 4] overlap, yet no two threads
 * meet in them. No algebra is needed to see that: a CTA has at most 1,024 threads, so each index is
 * worked out for all of them. */
#ifndef TX_MEMORY_FOOTPRINTS_H
#define TX_MEMORY_FOOTPRINTS_H

#include "memory/hazards.h"

/* Of an access by `s` to one element. NULL if no index is such a function. */
Footprint *tx_footprint(Hazards *h, const Stmt *s, const View *element);
bool tx_footprints_equal(const Footprint *x, const Footprint *y);
/* Whether two different threads may reach one element. `across` is as in a Touch, for `earlier`. */
bool tx_may_threads_meet(Hazards *h, Footprint *earlier, Footprint *later, const Stmt *across);

#endif
