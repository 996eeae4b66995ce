/* grid_clock.c: trees of a fixed height, indexed by the digits of an actor's number. */
#include "check/grid_clock.h"

#include <string.h>

enum { DIGIT_BITS = 4, FAN = 1 << DIGIT_BITS, TOP = 32 / DIGIT_BITS - 1 };

typedef struct ClockNode {
    uint32_t users;      /* or the next free node */
    uint32_t slots[FAN]; /* times at height 0, and nodes above */
} ClockNode;

static uint32_t digit(uint32_t actor, int height) {
    return actor >> height * DIGIT_BITS & (FAN - 1);
}

static uint32_t hold(GridClocks *all, uint32_t node) {
    if (node) all->nodes.items[node].users++;
    return node;
}

static void drop(GridClocks *all, uint32_t node, int height) {
    if (!node || --all->nodes.items[node].users) return;
    for (int i = 0; height && i < FAN; i++) drop(all, all->nodes.items[node].slots[i], height - 1);
    all->nodes.items[node].users = all->free_nodes;
    all->free_nodes = node;
}

/* Takes over the references in `content`. */
static uint32_t add_node(GridClocks *all, ClockNode content) {
    if (!all->nodes.count) *PUSH(all->arena, all->nodes) = (ClockNode){0};
    uint32_t node = all->free_nodes;
    if (node) {
        all->free_nodes = all->nodes.items[node].users;
    } else {
        RESERVE(all->arena, all->nodes, all->nodes.count + 1);
        node = all->nodes.count++;
    }
    content.users = 1;
    all->nodes.items[node] = content;
    return node;
}

uint32_t tx_grid_time(const GridClocks *all, GridClock clock, uint32_t actor) {
    for (int height = TOP; clock && height >= 0; height--)
        clock = all->nodes.items[clock].slots[digit(actor, height)];
    return clock;
}

/* Takes over the reference to `node`, which is changed in place if nobody shares it. */
static uint32_t with_time(GridClocks *all, uint32_t node, int height, uint32_t actor,
                          uint32_t time) {
    if (!node || all->nodes.items[node].users > 1) {
        ClockNode copy = node ? all->nodes.items[node] : (ClockNode){0};
        for (int i = 0; height && i < FAN; i++) hold(all, copy.slots[i]);
        drop(all, node, height);
        node = add_node(all, copy);
    }
    uint32_t at = digit(actor, height), child = all->nodes.items[node].slots[at];
    uint32_t value = height ? with_time(all, child, height - 1, actor, time) : time;
    all->nodes.items[node].slots[at] = value;
    return node;
}

void tx_grid_observe(GridClocks *all, GridClock *clock, uint32_t actor, uint32_t time) {
    if (tx_grid_time(all, *clock, actor) < time) *clock = with_time(all, *clock, TOP, actor, time);
}

/* Gives a new reference: to one of the two if it knows all that the other does. Of two that agree
 * it is always the same one, so that equal subtrees come to be shared. */
static uint32_t joined(GridClocks *all, uint32_t a, uint32_t b, int height) {
    if (!a || !b || a == b) return hold(all, a ? a : b);
    ClockNode both = {0};
    for (int i = 0; i < FAN; i++) {
        uint32_t x = all->nodes.items[a].slots[i], y = all->nodes.items[b].slots[i];
        if (x | y) both.slots[i] = height ? joined(all, x, y, height - 1) : MAX(x, y);
    }
    uint32_t candidates[] = {MIN(a, b), MAX(a, b)};
    for (int k = 0; k < 2; k++) {
        if (memcmp(both.slots, all->nodes.items[candidates[k]].slots, sizeof both.slots) != 0)
            continue;
        for (int i = 0; height && i < FAN; i++) drop(all, both.slots[i], height - 1);
        return hold(all, candidates[k]);
    }
    return add_node(all, both);
}

void tx_grid_join(GridClocks *all, GridClock *into, GridClock from) {
    GridClock both = joined(all, *into, from, TOP);
    drop(all, *into, TOP);
    *into = both;
}

void tx_grid_forget(GridClocks *all, GridClock *clock) {
    drop(all, *clock, TOP);
    *clock = 0;
}
