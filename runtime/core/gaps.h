/* gaps.h: finds the elements of an output that one kernel writes and another leaves unwritten.
 *
 * An element that ends as it started may only have been given the same value: an index of -1 in an
 * output that started with all bits set, or a zero that was scaled in place. So both kernels run a
 * second time, from a *probe* in which such elements are changed. What a kernel leaves as it was
 * both times, it does not write.
 *
 *              start   first run   probe   second run
 *     Y[0]      -1        -1         0        -1        written
 *     Y[1]      -1        -1         0         0        a gap
 */
#ifndef TX_CORE_GAPS_H
#define TX_CORE_GAPS_H

#include "tensor.h"

/* Host copies of one output's span. Of each pair, [0] is one kernel's and [1] the other's. */
typedef struct {
    const PlanParam *param;
    const Tensor *tensor;
    bool is_in_place; /* it starts from the caller's values, and not with all bits set */
    char *start, *first[2];
    char *probe, *second[2];
    bool is_probed;
} Spans;

/* Sets `is_probed` if the first runs leave any element in doubt, and then fills `probe`. False if
 * memory is short. */
bool tx_make_probe(Spans *spans);

/* After the second runs: the first element, in row-major order, that only kernel `side` leaves
 * unwritten, or -1. */
int64_t tx_find_gap(const Spans *spans, int side);

/* Makes second[side] that kernel's first result, with the other's values in those gaps. */
void tx_fill_gaps(Spans *spans, int side);

#endif
