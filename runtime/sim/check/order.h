/* order.h: the order that releases and acquires give, scope by scope (PTX ISA, "Memory Consistency
 * Model").
 *
 * A release reaches an acquire only if the scope of each holds the other's thread. So a flag keeps
 * a clock for each scope: a release adds to those up to its own, and an acquire takes from those up
 * to its own. A relaxed write releases only what a fence has *published*, and what a relaxed read
 * finds is only *offered*, until a fence acquires it. The fence may be another thread's of the CTA,
 * with a barrier between the two: the ISA does not promise that, but much working code relies on
 * it.
 *
 * Within a cluster all this is in its own clocks. What comes from other clusters is an *import*: a
 * grid clock, whose number is the time of an agent that stands for the rest of the grid. */
#ifndef SIM_ORDER_H
#define SIM_ORDER_H

#include "machine/address.h"

/* Orders the warp with others, after the strong accesses of its active lanes to these places. */
void tx_pass_flags(Warp *w, const Place *places, Mode mode);
void tx_fence(Warp *w);

/* For an arrival at a barrier that other CTAs wait on. `ordered` gets what the instruction
 * releases to the cluster, and `seen` the rest. */
void tx_release_to_peers(Warp *w, Clock *seen, Clock *ordered);
/* For the wait that follows. */
void tx_acquire_from_peers(Warp *w, const Clock *ordered);

/* The agent's number in grid clocks. */
uint32_t tx_actor(Cluster *cluster, Agent agent);
/* Whether a clock of the cluster is ordered after that time of an actor, through flags. */
bool tx_has_imported(const Cluster *cluster, const Clock *clock, uint32_t actor, uint32_t time);
/* Whether the warp would be ordered after it, had a fence followed its CTA's relaxed reads. */
bool tx_is_offered(const Warp *w, uint32_t actor, uint32_t time);
/* At the cluster's end. */
void tx_forget_imports(Cluster *cluster);

#endif
