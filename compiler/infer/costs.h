/* costs.h: what statements cost under the layouts that their fragments have.
 *
 * The unit is a cycle of one SM, at the rates of the target's table, with all engines added up. It
 * serves to compare layouts, and predicts no kernel's time. */
#ifndef TX_INFER_COSTS_H
#define TX_INFER_COSTS_H

#include "infer/group.h"

typedef struct Cost {
    double cycles;
    double least_cycles; /* that no layout could do without */
    int conversions;     /* through shared memory */
    bool is_strided;     /* some fragment meets memory that runs along another of its dimensions */
} Cost;

/* How often the statement is taken to run, from the loops around it. */
double tx_expected_runs(const Stmt *s);
/* Of the group's statements, over all their runs. Every member has a layout. */
Cost tx_group_cost(Group *group);

/* access_costs.c: one copy or atomic between a fragment and a tensor or shared memory. */
typedef struct Traffic {
    double cycles, least_cycles;
    int width, widest;           /* the elements in one access, and what the memory would allow */
    int used_bytes, moved_bytes; /* by one instruction of a warp, which moves whole sectors */
    bool is_strided;             /* neither a thread's elements nor its neighbour's lie together */
} Traffic;

/* `fragment` is the layout of the fragment's view. */
Traffic tx_access_traffic(Builder *b, const View *memory, const Layout *fragment, bool is_store);

#endif
