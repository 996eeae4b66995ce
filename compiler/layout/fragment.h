/* fragment.h: how the layouts of fragments relate when one is computed from another. All layouts
 * here are over tx and m, and shapes broadcast as NumPy's do. */
#ifndef TX_LAYOUT_FRAGMENT_H
#define TX_LAYOUT_FRAGMENT_H

#include "layout/layout.h"

/* Whether each thread finds in its own share of `source`, and in the same register as any other
 * thread would, the element that goes with each of its registers of `target`. How the two number
 * their registers does not matter. */
bool tx_layout_supplies(const Layout *source, const Layout *target);

/* Narrows a layout to the smallest one of `shape` that supplies it. */
bool tx_layout_project(Layout *layout, Shape shape);
/* The reverse: widens a layout to one of `shape` that it supplies. Its replicas share out the last
 * new dimension, in runs of up to `run` neighbouring elements. */
bool tx_layout_expand(Layout *layout, Shape shape, int run);

/* The layout of a reduction's result: over `axis`, or over everything if that is negative. */
bool tx_layout_of_reduction(Layout *layout, int axis);
/* The threads that hold parts of one result of that reduction. */
typedef struct Partners {
    int lane_mask;   /* the bits of a lane's number, which shuffles cover */
    IterList others; /* the rest, which meet in shared memory */
} Partners;

Partners tx_reduction_partners(const Layout *layout, int axis);
/* Whether partners that hold so many registers each would read more of shared memory than a third
 * barrier costs, if every one of them added up all the parts. */
static inline bool tx_meets_in_two_steps(int64_t registers, int64_t partners) {
    return registers * (partners - 3) >= 24;
}

/* Gives a reduction's result the reduced dimension back, with extent 1. */
void tx_layout_insert_dim(Layout *layout, int dim);

#endif
