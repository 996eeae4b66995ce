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
/* Those right before the store that can be done in chunks of this shape, in source order. */
StmtList tx_find_makers(Kernel *kernel, Stmt *store, Shape chunk_shape);
/* Emits their work on one chunk, and returns that chunk of the store's source. */
Expr *tx_make_chunk(Builder *b, const Stmt *store, StmtList makers, Chunk chunk);
/* The chunks of a tile are counted row by row. */
Chunk tx_nth_chunk(Shape whole, Shape shape, int number);

#endif
