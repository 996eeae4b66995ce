/* order.h: the schedule of one role's loop, as data, and the steps that find and use it.
 *
 * A *delayed* step runs in the next iteration's turn, and once more after the loop. In attention,
 * with a prime on the delayed steps:
 *
 *     source:    wait k;  Q Kᵀ;  release k;  softmax;  wait v;  P V;  release v
 *     schedule:  wait k;  Q Kᵀ;  wait v';  P V';  release k;  softmax;  release v'
 *
 * The waits for wgmmas are no part of it: each goes before the first step that needs it. */
#ifndef TX_SCHEDULE_ORDER_H
#define TX_SCHEDULE_ORDER_H

#include "schedule/graph.h"

typedef struct Schedule {
    const Graph *graph;
    int *order;       /* the numbers of all the steps */
    bool *is_delayed; /* by step */
    bool carries;     /* an iteration's wgmmas are one batch, which runs on into the next */
    bool is_ping_pong;
} Schedule;

typedef struct Estimate {
    double cycles; /* an iteration */
    int registers; /* the most that a thread's fragments take at once */
} Estimate;

static inline const Step *tx_step_at(const Schedule *schedule, int place) {
    return &schedule->graph->steps.at[schedule->order[place]];
}

/* Deciding. These change nothing. */

/* The source's order, with a batch carried if nothing needs it sooner. */
Schedule tx_keep_order(const Graph *graph);
/* The quickest that it finds for threads with so many `registers` (0: as many as can be). */
Schedule tx_search_order(const Graph *graph, int registers);
bool tx_delays_gemm(const Schedule *schedule);
Estimate tx_estimate(const Schedule *schedule);

/* Rewriting. These decide nothing. */

void tx_expand(const Schedule *schedule);
/* Makes the warpgroups take turns at a loop's statements from `first` to `last`. */
void tx_play_ping_pong(Plan *plan, Stmt *first, Stmt *last);

/* loops.c: all of the above, for one loop. */

/* Keeps the source's order. Returns whether a batch runs on into the next iteration. */
bool tx_overlap_in_place(Plan *plan, Stmt *loop);
void tx_schedule_compute_loops(Plan *plan);
/* Goes only as far as the graphs of those loops, and remarks on each step's edges. */
void tx_show_graphs(Plan *plan);
/* The MMA role's copy of a loop; the original still has every role's statements, and the compute
 * role's epilogue in it may be delayed. */
void tx_schedule_mma_loop(Plan *plan, Stmt *original, Stmt *loop);

#endif
