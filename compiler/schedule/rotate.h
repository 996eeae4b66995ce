/* rotate.h: delaying the end of each iteration into the next. */
#ifndef TX_SCHEDULE_ROTATE_H
#define TX_SCHEDULE_ROTATE_H

#include "schedule/plan.h"

/* A loop without jumps, and its body's statements sorted into parts. */
typedef struct Rotation {
    Plan *plan;
    Stmt *loop;
    StmtList declarations; /* of buffers that the tail uses: these move before the loop */
    StmtList head, middle, tail;
    StmtList wgmmas; /* among them, to be made asynchronous */
} Rotation;

/* Replaces the loop, and staggers its wgmmas. Returns false, having changed nothing, if variables
 * forbid it; buffers and hand-overs are the caller's to check. */
bool tx_rotate(Rotation *rotation);

/* Each of these finds the parts for one kind of loop, and rotates it if it can. */

/* A loop of the compute role, whose threads have so many `registers` (0: as many as can be). */
bool tx_delay_wgmma(Plan *plan, Stmt *loop, StmtList gemms, int registers);
/* The MMA role's copy of a loop; the original still has every role's statements. */
void tx_delay_lent_mmas(Plan *plan, const Stmt *original, Stmt *loop);

/* Makes the warpgroups take turns to issue the loop's gemms, which follow each other. */
void tx_stagger(Plan *plan, Stmt *loop, StmtList gemms);

#endif
