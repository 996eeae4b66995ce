/* spread.c: the fragment layouts that no instruction dictates. */
#include "layout/spread.h"

#include <stdlib.h>

#include "layout/hardware.h"
#include "support/numbers.h"

enum { WARP = 32, NEAR_THREADS = 8, FEW_REGISTERS = 8 };

static Deal plain_deal(int lead, int cross) {
    return (Deal){lead, cross, {1, 1, 1, 1, 1, 1}, {1, 1, 1, 1, 1, 1}};
}

/* The dimensions from the nearest threads and lowest registers on. */
static void order_dims(const Deal *deal, int rank, int *order) {
    int count = 0;
    if (deal->lead >= 0) order[count++] = deal->lead;
    if (deal->cross >= 0) order[count++] = deal->cross;
    for (int d = rank - 1; d >= 0; d--)
        if (d != deal->lead && d != deal->cross) order[count++] = d;
}

static int64_t turns(Shape shape, const Deal *deal, int dim) {
    return tx_ceil_div64(shape.extent[dim], (int64_t)deal->ways[dim] * deal->run[dim]);
}

static int64_t registers_of(Shape shape, const Deal *deal) {
    int64_t registers = 1;
    for (int d = 0; d < shape.rank; d++) registers *= turns(shape, deal, d) * deal->run[d];
    return registers;
}

/* How many groups of the threads along `lead` come after those along `cross`. */
static int64_t far_groups(const Deal *deal) {
    bool splits = deal->cross >= 0 && deal->ways[deal->lead] % NEAR_THREADS == 0 &&
                  deal->ways[deal->cross] % (WARP / NEAR_THREADS) == 0;
    return splits ? deal->ways[deal->lead] / NEAR_THREADS : 1;
}

Layout tx_layout_dealt(Shape shape, const Deal *deal, int threads) {
    Layout layout = {.shape = shape};
    int order[TX_MAX_RANK];
    order_dims(deal, shape.rank, order);
    int64_t registers = 1, in_block = 1, used = 1, far = far_groups(deal);
    for (int d = 0; d < shape.rank; d++) registers *= deal->run[d];
    for (int i = 0; i < shape.rank; i++) {
        int d = order[i];
        IterList *iters = &layout.dims[d];
        int64_t near = d == deal->lead ? deal->ways[d] / far : deal->ways[d];
        tx_iters_push(iters, turns(shape, deal, d), registers, AXIS_M);
        if (near < deal->ways[d])
            tx_iters_push(iters, far, near * deal->ways[deal->cross], AXIS_TX);
        tx_iters_push(iters, near, used, AXIS_TX);
        tx_iters_push(iters, deal->run[d], in_block, AXIS_M);
        registers *= turns(shape, deal, d);
        in_block *= deal->run[d];
        used *= d == deal->cross ? near * far : near;
    }
    tx_iters_push(&layout.replica, threads / used, used, AXIS_TX);
    tx_layout_canonicalize(&layout);
    return layout;
}

Layout tx_layout_row_per_thread(Shape shape, int threads) {
    Deal deal = plain_deal(shape.rank - 1, -1);
    if (shape.rank > 0) {
        int dim = shape.rank == 1 ? 0 : shape.rank - 2;
        deal.ways[dim] = threads % shape.extent[dim] == 0 ? shape.extent[dim] : threads;
    }
    return tx_layout_dealt(shape, &deal, threads);
}

/* A walk over the ways to share each dimension among threads, for given runs. */
typedef struct Walk {
    Shape shape;
    int threads;
    Deal deal;
    void (*visit)(void *context, const struct Walk *walk);
    void *context;
} Walk;

static void walk_ways(Walk *w, int depth, int used) {
    if (depth == w->shape.rank) {
        w->visit(w->context, w);
        return;
    }
    int order[TX_MAX_RANK];
    order_dims(&w->deal, w->shape.rank, order);
    int dim = order[depth];
    int64_t runs = w->shape.extent[dim] / w->deal.run[dim];
    for (int ways = 1; used * ways <= w->threads && ways < 2 * runs; ways++) {
        /* Shuffles pair lanes by their bits, so a warp is only ever cut into powers of two. */
        int total = used * ways;
        if (w->threads % total != 0 || (WARP % total != 0 && total % WARP != 0)) continue;
        w->deal.ways[dim] = ways;
        walk_ways(w, depth + 1, total);
    }
}

typedef struct Best {
    int element_bytes;
    Deal deal;
    double score;
} Best;

/* A thread's runs, weighted by how badly a warp uses the 32-byte sectors that it touches. Of
 * equals, the one that gives a row to just one warp wins: it reduces by shuffles alone. */
static void keep_densest(void *context, const Walk *w) {
    Best *best = context;
    int run = w->deal.run[w->deal.lead], ways = w->deal.ways[w->deal.lead];
    int together_bytes = ways * run * best->element_bytes;
    bool is_dense =
        together_bytes >= 64 || ways >= tx_min64(w->shape.extent[w->deal.lead] / run, WARP);
    double weight = is_dense ? 1 : together_bytes >= 32 ? 1.25 : 2;
    double score =
        (double)registers_of(w->shape, &w->deal) / run * weight + abs(ways - WARP) / 1024.0;
    if (best->score == 0 || score < best->score)
        *best = (Best){best->element_bytes, w->deal, score};
}

Layout tx_layout_coalesced(Shape shape, int element_bytes, int threads) {
    int last = shape.rank - 1;
    Best best = {.element_bytes = element_bytes, .deal = plain_deal(last, -1)};
    if (shape.rank > 0) {
        Walk w = {shape, threads, best.deal, keep_densest, &best};
        int32_t run = (int32_t)tx_gcd64(shape.extent[last], 16 / element_bytes);
        while (run > 1 && tx_shape_size(shape) / run < threads) run /= 2;
        w.deal.run[last] = run;
        walk_ways(&w, 0, 1);
    }
    return tx_layout_dealt(shape, &best.deal, threads);
}

typedef struct Listing {
    Job *job;
    DealList *deals;
} Listing;

static void keep_frugal(void *context, const Walk *w) {
    Listing *listing = context;
    int64_t even = tx_ceil_div64(tx_shape_size(w->shape), w->threads);
    if (registers_of(w->shape, &w->deal) <= tx_max64(even + even / 2, FEW_REGISTERS))
        VEC_PUSH(listing->job, listing->deals, w->deal);
}

void tx_list_deals(Job *job, Shape shape, int lead, int cross, int longest, int threads,
                   DealList *deals) {
    Listing listing = {job, deals};
    Walk w = {shape, threads, plain_deal(lead, cross), keep_frugal, &listing};
    int32_t *run = w.deal.run;
    for (run[lead] = (int32_t)tx_gcd64(shape.extent[lead], longest); run[lead]; run[lead] /= 2) {
        if (cross < 0) {
            walk_ways(&w, 0, 1);
            continue;
        }
        /* Blocks are nearly square: the narrower access is the one that costs. */
        for (run[cross] = (int32_t)tx_gcd64(shape.extent[cross], longest); run[cross] > 1;
             run[cross] /= 2)
            if (run[lead] <= 4 * run[cross] && run[cross] <= 4 * run[lead]) walk_ways(&w, 0, 1);
    }
}
