/* polls.h: the loops that wait for memory to change.
 *
 * A read is a *poll* if it helps to decide whether a loop ends, in a test that the loop does not
 * move towards another answer: only somebody else's write can do that.
 *
 *   while Flag[0] == 0 and tries < 9: tries += 1     a poll: `tries` is no part of the flag's test
 *   while k < Ends[row]: k += 1                      none: each trip changes the test
 *   while X[k] < v: k += 1                           none: each trip reads another element
 *
 * To take a read for a poll wrongly costs only time, so a doubtful one counts. */
#ifndef TX_ANALYSIS_POLLS_H
#define TX_ANALYSIS_POLLS_H

#include "analysis/access.h"
#include "analysis/uniformity.h"

typedef struct Poll {
    Stmt *loop;
    Access read;
    Expr *test;       /* a comparison that the read feeds */
    bool is_doubtful; /* the loop may well move on, as one that probes a hash table does */
    bool is_lock;     /* it lets one thread through at a time */
    bool is_endless;  /* the loop has no other way to end */
} Poll;

typedef VEC(Poll) PollList;

/* Needs staged operands. Also makes volatile each written tensor on which a `while` depends. */
PollList tx_find_polls(Kernel *kernel, const Uniformity *u);
/* Whether its loop is there to wait, with a time limit or without. Needs marked flags. */
bool tx_is_wait(Job *job, const Poll *poll);
/* Whether a poll may wait for a CTA that has not started. */
bool tx_needs_residency(Kernel *kernel, const Uniformity *u, PollList polls);

#endif
