/* races.h: where threads that take different ways through a statement may need ordering in it. */
#ifndef TX_MEMORY_RACES_H
#define TX_MEMORY_RACES_H

#include "analysis/polls.h"
#include "memory/hazards.h"

/* Two lines whose order matters, and which different threads may run. */
typedef struct Race {
    const Stmt *earlier, *later; /* NULL if there is no race */
    const Buffer *buffer;
} Race;

/* The first under `top`, a statement of the scope that the hazards are for. */
Race tx_find_race(Hazards *h, Stmt *top);
/* The same, but two lines count as ordered if a signal and a wait of the author's stand between
 * them, or if both are under a lock. */
Race tx_find_open_race(Hazards *h, Stmt *top, PollList polls);
/* A wait under `top` that a later line under it may end, or NULL. If the threads took the lines in
 * order, that line would never come. */
const Stmt *tx_find_wait_for_later(Job *job, Stmt *top, PollList polls);

#endif
