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

/* The first under `top`, a statement of the scope that the hazards are for. With `trusts_waits`,
 * two lines count as ordered if one of the author's waits stands between them. */
Race tx_find_race(Hazards *h, Stmt *top, bool trusts_waits);
/* A wait under `top` that a later line under it may end, or NULL. If the threads took the lines in
 * order, that line would never come. */
const Stmt *tx_find_wait_for_later(Job *job, Stmt *top, PollList polls);

#endif
