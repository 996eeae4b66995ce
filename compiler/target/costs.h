/* costs.h: what the cost model knows of each target, beyond the speeds of its engines. Times are in
 * cycles of an SM, and rates are by the cycle. */
#ifndef TX_TARGET_COSTS_H
#define TX_TARGET_COSTS_H

#include "target/target.h"

typedef struct Costs {
    /* Its largest GPU. A real one gives its own SMs and memory rate. */
    double sm_count, memory_bytes_per_second, cycles_per_second, l2_bytes;
    double clustered[TX_MAX_CLUSTER + 1]; /* the share of the SMs that clusters of a size can use */

    /* Starting. */
    double launch, crowded_launch;         /* the second is added for a grid that fills every SM */
    double cluster_launch, cluster_growth; /* added for clusters, and for each further CTA in one */
    double cta_start,
        cta_issue; /* of each further CTA on an SM: in its own time, and in the SM's */

    /* Threads. Each weight multiplies an engine's cycles at its peak rate. */
    double alu_weight, special_weight, shared_weight;
    double stall_warps; /* with so many warps, stalls take as long as the work */
    double iteration, barrier, reduction, cluster_barrier;
    double peer_rate;       /* of bytes to another CTA's shared memory */
    double meeting;         /* of a grid whose CTAs wait for each other */
    double scratch_weight;  /* of a store to a workspace, which is awaited */
    double handover_weight; /* added where one CTA reads what several have stored */

    /* Tensor cores. */
    double mma_weight, operand_weight; /* of the arithmetic, and of reading shared memory */
    double warp_mma_weight;            /* of both, for mma.sync */
    double issue_clash; /* the share of the threads' work that cannot run beside their own MMAs */
    double mma_step;    /* the least for an iteration that waits for its MMAs */

    /* One SM's loads and stores. */
    double load_rate, store_rate, copy_issue; /* the last is the least for one box */
    double latency, memory_latency;           /* the second is added for what misses L2 */
    double
        starting_row; /* for a row outside its tensor while a ring first fills: nothing hides it */
    double round_trip_weight; /* of that latency, for a load that threads wait for */
    double held_stages;       /* of a ring: those that are in use, and so not in flight */

    /* The path to L2 that a pair of SMs shares. */
    double pair_rate;
    double multicast_weight;   /* of a byte that another CTA has fetched */
    double mate_weight;        /* added for a byte of a cluster whose CTAs share no loads */
    double ragged_pair_weight; /* of a byte that L2 moves only since rows are not aligned */
    double ragged_rate;
    double missed_weight; /* added for a byte from memory */
    double outside_row,
        edge_row;        /* for a row outside its tensor: on average, and at the worst edge */
    double packing;      /* how full the busiest pair is, where a grid is not spread evenly */
    double cluster_mate; /* how often the CTAs of a cluster share a pair, though SMs are idle */

    /* L2 and memory. */
    double l2_rate, store_weight;
    double sector_weight, line_weight; /* added for a tensor whose rows start within one */
    double first_weight;    /* added for a byte that no other SM reads at the same time */
    double unmerged_weight; /* the same, for a cluster whose CTAs share no loads */
    double doubled_weight;  /* added for a byte from memory that several clusters load */
    double unsynced_weight; /* the share of those, where CTAs start a loop at different places */
    double outside_bytes; /* what a row outside its tensor counts as; with 0, no load is trimmed */
    double kept_share;    /* of L2, that holds what CTAs read twice */
    double memory_efficiency;
    double least_missed; /* the share of small tensors that is taken to come from memory */

    /* How much two jobs that run side by side slow each other, from 0 to 1: see TERM_OVERLAP. */
    double mma_overlap, cta_overlap, ring_overlap, feed_overlap, l2_overlap, gpu_overlap;
    /* The shares of the tensor cores' time and of L2's that are added, since they draw power. */
    double mma_toll, traffic_toll;
} Costs;

const Costs *tx_costs_of(const Target *target);

#endif
