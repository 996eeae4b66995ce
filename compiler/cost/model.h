/* model.h: the parts of the cost model, which follows one typical CTA through a scheduled kernel.
 */
#ifndef TX_COST_MODEL_H
#define TX_COST_MODEL_H

#include "cost/formula.h"
#include "ir/ir.h"
#include "target/costs.h"

/* How well a launch can know an integer, from best to worst. */
typedef enum Certainty {
    CERTAIN,
    GUESSED, /* it comes from a tensor, and a typical value stands in for that */
    UNKNOWN,
} Certainty;

typedef struct Quantity {
    Sum sum;
    Certainty certainty;
    uint32_t indices; /* a bit for the depth of each loop whose index it depends on */
} Quantity;

#define ON_CTA_NUMBER (UINT32_C(1) << 31) /* a further bit of `indices` */

typedef struct Binding {
    Expr *expr; /* of a name that is never assigned again; NULL for any other */
    Quantity value;
    int view; /* in which the expression has that value */
} Binding;

enum { FOLLOWED_TENSORS = 3 }; /* whose loads are counted apart */

/* What a stretch of code takes. */
typedef enum Account {
    OWN_CYCLES,    /* of the role that runs it, by itself on an SM whose memory answers at once */
    ROUND_TRIPS,   /* to memory, that this role waits for */
    ISSUED_CYCLES, /* of asynchronous MMAs, until their loop has set them against its own cycles */
    THREAD_CYCLES, /* of the SM's ALUs, special function units and shared memory */
    TENSOR_CYCLES,
    FEED_CYCLES,     /* of the SM's path to L2 */
    OUTSIDE_ROWS,    /* of TMA's boxes, that lie past a tensor's edge: on average */
    EDGE_ROWS,       /* the same, in a CTA whose tiles are all on the edge */
    FIRST_PASS_ROWS, /* the same of a trip that is not trimmed, until its loop has counted them */
    STARTING_ROWS,   /* those, over the trips that first fill the ring */
    SCRATCH_BYTES,   /* stored in workspaces */
    COLLECTED_BYTES, /* loaded from them */
    EARLY_BYTES,     /* that asynchronous copies bring */
    PAIR_BYTES,      /* on the path that it shares with a neighbour, multicast or not */
    L2_BYTES,
    UNMERGED_BYTES, /* those that no SM nearby asks for, since the cluster's CTAs differ */
    REREAD_BYTES,   /* those of tensors that an earlier loop of the CTA has read */
    UNSYNCED_BYTES, /* those of loops that each CTA starts elsewhere, so that none shares them */
    LOADED_BYTES,   /* that asynchronous copies ask for: an account for each followed tensor */
    ACCOUNT_COUNT = LOADED_BYTES + FOLLOWED_TENSORS
} Account;

typedef struct Tally {
    Sum of[ACCOUNT_COUNT];
    bool waits; /* on an mbarrier */
    Sum tail;   /* the own cycles after the last such wait, which nothing else can hide */
} Tally;

typedef struct Model {
    Kernel *kernel;
    const Costs *costs;
    Formula *f;
    Sum sm_count, resident_clusters, grid[3];
    Binding *bindings; /* by variable */
    int cluster; /* the number along x of the one that is followed; negative for the middle one */
    int rank;    /* in the cluster */
    int view;    /* counts the changes of those two and of the loops' indices */
    int steps;   /* of all walks, which are cut short if they take too many */

    double mates_differ; /* where a cluster shares no loads: the share of it beside one CTA */

    /* Found on the way. */
    Certainty certainty; /* of the trips of the loops that work */
    uint32_t bounding;   /* the indices that the bounds of such loops depend on */
    int depth;
    bool has_waited;      /* a further load would be in flight with the last */
    double *ring_bytes;   /* by buffer: how many can be in flight into it */
    const Stmt **readers; /* by buffer: the first loop of a block that has loaded tiles of it */
    double stages;        /* of the latest ring */
    const Buffer *followed[FOLLOWED_TENSORS];
    bool has_main_loop;      /* one that deals out work or multiplies: no later loop makes rounds */
    Sum rounds, mean_rounds; /* of the loop that deals out work: in the first CTA, and on average */
} Model;

/* quantity.c */

Quantity tx_quantity(Model *m, Expr *e); /* of an integer or a bool */

/* statement.c */

/* Whether the statement itself takes time that counts. */
bool tx_has_cost(const Stmt *s);
/* The copy with which a branch's other side fills the same ring in smaller boxes, or NULL. The
 * scheduler does that for tiles on an edge, and the model then follows only the first side. */
const Stmt *tx_trimmed_twin(const Stmt *branch, const Stmt *copy);
Tally tx_tally_statement(Model *m, const Stmt *s);

/* tally.c */

Tally tx_tally_block(Model *m, const Block *block); /* it passes over roles */
void tx_add_tally(Model *m, Tally *sum, const Tally *more, Sum times);

#endif
