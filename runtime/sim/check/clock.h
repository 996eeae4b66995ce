/* clock.h: happens-before, by vector clocks over the agents of one cluster.
 *
 * An agent is whatever finishes its accesses in order: a warp, a warp's cp.async copies, a
 * warpgroup's MMAs. Bulk loads finish in any order, so their agent is the mbarrier that they
 * complete on, and its time counts phases. An access is stamped (agent, time), and precedes a warp
 * whose clock has seen that time. */
#ifndef SIM_CLOCK_H
#define SIM_CLOCK_H

#include "support/job.h"

typedef uint32_t Agent; /* 0: none yet */

typedef struct {
    uint32_t seen;
    uint32_t fenced;  /* the part of it that has also passed the fence that this agent needs */
    uint32_t ordered; /* the part of it that came by releases and acquires of a wide enough scope */
} Progress;

typedef ARRAY(Progress) Clock;

/* What the clock knows of the agent, to be changed. */
Progress *tx_clock_entry(Arena *arena, Clock *clock, Agent agent);
void tx_join(Arena *arena, Clock *into, const Clock *from);
/* The same, but none of it counts as `ordered`. */
void tx_join_seen(Arena *arena, Clock *into, const Clock *from);
/* Keeps only what `other` knows as well. */
void tx_meet(Clock *into, const Clock *other);
void tx_clear_clock(Clock *clock);

static inline Progress tx_known(const Clock *clock, Agent agent) {
    return agent < clock->count ? clock->items[agent] : (Progress){0};
}

static inline void tx_observe(Arena *arena, Clock *clock, Agent agent, uint32_t time) {
    Progress *progress = tx_clock_entry(arena, clock, agent);
    progress->seen = MAX(progress->seen, time);
    progress->ordered = MAX(progress->ordered, time);
}

#endif
