/* mma_order.h: the order of the MMA role's loops. */
#ifndef TX_SCHEDULE_MMA_ORDER_H
#define TX_SCHEDULE_MMA_ORDER_H

#include "schedule/late_epilogues.h"
#include "schedule/order.h"

typedef struct MmaOrder {
    Schedule schedule;
    Epilogue epilogue; /* of the compute role */
    const Stmt *place; /* to which that is delayed, or NULL */
} MmaOrder;

/* The quickest that it finds for the graph of the role's loop. `original` is that loop with every
 * role's statements. Fails if the loop must keep the source's order. */
bool tx_search_mma_order(const Graph *graph, Stmt *original, MmaOrder *order);

#endif
