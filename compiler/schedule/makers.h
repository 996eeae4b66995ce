/* makers.h: the assignments that make a fragment only for it to be stored, and their chunks. */
#ifndef TX_SCHEDULE_MAKERS_H
#define TX_SCHEDULE_MAKERS_H

#include "ir/view.h"
#include "ir/walk.h"

/* A box of a store's tile. */
typedef struct Chunk {
    int start[2];
    Shape shape;
} Chunk;

/* The part of a view that, broadcast to `whole`, gives the chunk. */
View tx_chunk_of(Builder *b, const View *view, Shape whole, Chunk chunk);
/* Whether every such chunk of the view is in registers that are known, and of the same threads. */
bool tx_has_chunks(Builder *b, const View *view, Shape whole, Shape shape);
/* Those right before the store that can be done in chunks of this shape, in source order. Any of
 * `loads` may be among them. */
StmtList tx_find_makers(Kernel *kernel, Stmt *store, StmtList loads, Shape chunk_shape);
/* Emits and returns their statements for one chunk, and then the store's. */
StmtList tx_cut_makers(Builder *b, const Stmt *store, StmtList makers, Chunk chunk);
/* The chunks of a tile are counted row by row. */
Chunk tx_nth_chunk(Shape whole, Shape shape, int number);

#endif
