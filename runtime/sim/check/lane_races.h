/* lane_races.h: order among the lanes of one warp.
 *
 * The lanes share a clock, so each also remembers when it last met the others: at a barrier of any
 * kind, or by acquiring what its own warp released. Shuffles and votes order no memory. */
#ifndef SIM_LANE_RACES_H
#define SIM_LANE_RACES_H

#include "check/races.h"

/* Whether the access comes after what a lane of its own warp did at that time. */
static inline bool tx_follows_lane(const Access *access, uint32_t lane, uint32_t time) {
    const Warp *w = access->warp;
    return w->all_met >= time || lane == access->lane || lane == WHOLE_WARP ||
           access->lane == WHOLE_WARP || MIN(w->met[lane], w->met[access->lane]) >= time;
}

void tx_meet_lanes(Warp *w, uint32_t lanes);

/* Checks one lane's access to shared memory against the other lanes', and records it. */
void tx_check_lanes(const Access *access, Cta *cta, uint32_t offset, uint32_t bytes);

/* Whether the compiler's notes say that the warp's running store, and the one at `other_pc` by the
 * warp of that number in its cluster, may meet, and either win. */
bool tx_is_one_scatter(const Warp *w, uint32_t other_warp, uint32_t other_pc);

#endif
