/* global_history.h: what a launch remembers of its accesses to global memory.
 *
 * Its size follows the data that is touched, however often that is. Memory is cut into cells that
 * are as wide as the accesses to their page allow, from 16 bytes down to one. A cell has up to four
 * marks of 4 bytes: its last plain write, and three of the reads and atomics since. All the cells
 * of one instruction share a stamp, which is freed with its last mark. */
#ifndef SIM_GLOBAL_HISTORY_H
#define SIM_GLOBAL_HISTORY_H

#include "check/grid_clock.h"
#include "check/races.h"

/* An agent of the grid. */
typedef struct {
    uint64_t cluster;
    Agent agent;
} Actor;

typedef struct {
    uint32_t actor, time, pc;
    uint16_t warp; /* counted over the cluster */
    Mode mode;
    uint8_t scope;             /* of a strong access */
    uint32_t next_proxy_fence; /* the number of the first that can follow it; 0 if it needs none */
    uint32_t users;            /* or the next free stamp */
} Stamp;

/* How far apart two accesses are made. */
typedef enum { APART_NOT, APART_LANES, APART_WARPS, APART_CLUSTERS } Apart;

enum { STAMP_BITS = 24, SEVERAL_LANES = WHOLE_WARP + 1 };

typedef struct {
    uint32_t stamp : STAMP_BITS; /* 0: none */
    uint32_t lane : 6;
    uint32_t twins : 2; /* of a write: how far Apart the farthest of its twins is */
} Mark;

enum { PAGE_BYTES = 4096, MARKS = 4 };

typedef struct {
    Region memory;       /* with the bytes that the launch has written */
    uint32_t cell_shift; /* a cell has 1 << this bytes */
    Mark *marks[MARKS];  /* each by cell, and null until it is needed; [0] has the writes */
    GridClock *flags;    /* by 4 bytes; null until something is released here */
} Page;

typedef struct GlobalHistory {
    Arena *arena;
    const Region *regions;
    bool *is_constant; /* by region: nothing can write its bytes */
    Page **pages, *recent_page;
    size_t page_count, page_slots; /* of a hash table */
    ARRAY(Actor) actors;
    ARRAY(Stamp) stamps;
    uint32_t free_stamps, recent_stamp;
    GridClocks clocks;
    uint32_t proxy_fences; /* that cover global memory, run by any warp */
} GlobalHistory;

GlobalHistory *tx_new_history(Launch *launch);
uint32_t tx_add_actor(GlobalHistory *history, Actor actor);

/* Null if the launch has not touched it. */
Page *tx_find_page(GlobalHistory *history, const uint8_t *memory);
/* The page, with cells small enough that these bytes of it are whole ones. */
Page *tx_page_for(GlobalHistory *history, uint8_t *memory, uint32_t bytes);

/* The number of a stamp like this one, which lasts until the next call. 0 if there are too many. */
uint32_t tx_stamp(GlobalHistory *history, Stamp stamp);
void tx_set_mark(GlobalHistory *history, Page *page, int which, uint32_t cell, Mark mark);

static inline Mark tx_mark(const Page *page, int which, uint32_t cell) {
    return page->marks[which] ? page->marks[which][cell] : (Mark){0};
}

/* What has been released to the GPU through the flag at this address. */
GridClock tx_flag_clock(GlobalHistory *history, const uint8_t *memory);
void tx_add_to_flag(GlobalHistory *history, const uint8_t *memory, GridClock gift);

#endif
