/* spread.h: ways to deal a tile to threads where no instruction dictates one. */
#ifndef TX_LAYOUT_SPREAD_H
#define TX_LAYOUT_SPREAD_H

#include "layout/layout.h"

/* Dimension d is shared by ways[d] threads in turn, in runs of run[d] neighbouring elements. The
 * nearest threads lie along `lead`, and threads that are left over hold replicas.
 *
 * With runs along a second dimension, `cross`, a thread holds blocks, which it can move in vectors
 * along either. Eight threads then lie along `lead` before any crosses it, so that a warp with
 * blocks of 8 x 8 halves covers 128 bytes one way and 64 the other. */
typedef struct Deal {
    int lead, cross; /* -1 for no `cross` */
    int32_t ways[TX_MAX_RANK], run[TX_MAX_RANK];
} Deal;

typedef VEC(Deal) DealList;

Layout tx_layout_dealt(Shape shape, const Deal *deal, int threads);

/* Appends the deals with this `lead` and `cross`, and runs of up to `longest`, that take not many
 * more registers than an even split. `threads` is 1 or a multiple of 32. */
void tx_list_deals(Job *job, Shape shape, int lead, int cross, int longest, int threads,
                   DealList *deals);

#endif
