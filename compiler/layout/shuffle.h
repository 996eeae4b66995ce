/* shuffle.h: conversions between two layouts that keep every element in its warp.
 *
 * A shuffle sends one register of every lane. For each of its registers, a lane of the target needs
 * some register of some lane of the source, so a register takes a shuffle for each source register
 * that any lane needs. From an accumulator, where lane l has columns 2l and 2l + 1, to a tf32
 * operand, where it has l and l + 4, that is two. */
#ifndef TX_LAYOUT_SHUFFLE_H
#define TX_LAYOUT_SHUFFLE_H

#include "layout/layout.h"

enum { TX_SHUFFLE_LANES = 32 };

/* By lane of the target. */
typedef struct LaneSources {
    int lane[TX_SHUFFLE_LANES], index[TX_SHUFFLE_LANES];
} LaneSources;

/* The shuffles that the conversion takes, or 0 if it leaves a warp, or if a trip through shared
 * memory would do with far fewer instructions. */
int tx_count_shuffles(const Layout *source, const Layout *target, int element_bytes);
/* Where the elements are for the target's register that adds `step` to a thread's coordinates. */
LaneSources tx_lane_sources(const Layout *source, const Layout *target, const int32_t *step);

#endif
