/* late_epilogues.h: the end of an iteration of the compute role, which may run in the next.
 *
 * An iteration's *epilogue* begins with its last wait for an accumulator. In attention backward:
 *
 *     source:    wait s;  softmax;  publish dS;  wait dq;  add dq
 *     schedule:  wait s;  softmax;  publish dS;  wait dq';  add dq'                 ' is delayed
 *
 * So the threads do not stand idle while the MMA role works on what they have published. */
#ifndef TX_SCHEDULE_LATE_EPILOGUES_H
#define TX_SCHEDULE_LATE_EPILOGUES_H

#include "schedule/timeline.h"

typedef struct Epilogue {
    Stmt *loop;      /* with every role's statements */
    Stmt *first;     /* of the epilogue */
    StmtList places; /* its data and barriers let it run after any of these in the next iteration */
} Epilogue;

Epilogue tx_find_epilogue(const Timeline *timeline, Stmt *loop);
/* The compute role's events, with the epilogue delayed to after `place`, or with NULL in place. */
TurnList tx_compute_order(const Timeline *timeline, const Epilogue *epilogue, const Stmt *place);
void tx_delay_epilogue(Plan *plan, const Epilogue *epilogue, const Stmt *place);

#endif
