/* grid_clock.h: vector clocks over the agents of a whole grid, which flags carry between clusters.
 *
 * A grid may have millions of agents and as many flags, so a clock is an immutable tree, and clocks
 * share the subtrees in which they agree. In a chain of n CTAs that each wait for the last, a link
 * then costs log n and not n. */
#ifndef SIM_GRID_CLOCK_H
#define SIM_GRID_CLOCK_H

#include "support/job.h"

/* The root's number, and a counted reference to it. 0 knows nothing. */
typedef uint32_t GridClock;

typedef struct {
    Arena *arena;
    ARRAY(struct ClockNode) nodes;
    uint32_t free_nodes;
} GridClocks;

uint32_t tx_grid_time(const GridClocks *all, GridClock clock, uint32_t actor);
/* Raises the actor's time in `*clock` to at least `time`. */
void tx_grid_observe(GridClocks *all, GridClock *clock, uint32_t actor, uint32_t time);
void tx_grid_join(GridClocks *all, GridClock *into, GridClock from);
/* Gives up the reference, and leaves 0. */
void tx_grid_forget(GridClocks *all, GridClock *clock);

#endif
