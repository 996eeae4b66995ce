/* tensor_map.h: how TMA sees a copy between a tensor and shared memory: a tensor map, the boxes
 * that make up the tile, and what the map cannot say about the tensor's edges. */
#ifndef TX_PATHS_COPY_TENSOR_MAP_H
#define TX_PATHS_COPY_TENSOR_MAP_H

#include "paths/lowering.h"

/* A load from this far before a map's start gives only zeros. */
enum { TX_NOWHERE = -(1 << 24) };

typedef struct BoxPlan {
    TensorMap map;
    int32_t box[TX_MAX_RANK];      /* by dimension of the views; divides their extents */
    Expr *corner[TX_MAX_MAP_RANK]; /* the first box's coordinates in the map */
    int64_t most[TX_MAX_MAP_RANK]; /* a bound on each of them */
    int view_dim[TX_MAX_MAP_RANK]; /* the dimension that each of them follows, or -1 */
    Expr *is_present;              /* false: the tile is wholly outside the tensor */
    Expr *is_cut; /* true: an edge runs through the tile, and the map does not know it */
} BoxPlan;

/* Returns NULL, or the rule that the views break. Emits nothing. */
const char *tx_plan_boxes(Builder *b, const View *tensor, const View *shared, bool is_store,
                          BoxPlan *plan);
/* The index of the map among the kernel's, which it joins if it is new. */
int tx_intern_tensor_map(Kernel *kernel, const TensorMap *map);

#endif
