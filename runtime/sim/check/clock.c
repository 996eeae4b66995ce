/* clock.c: vector clocks that grow as a cluster gains agents. */
#include "check/clock.h"

#include <string.h>

static void widen(Arena *arena, Clock *clock, uint32_t count) {
    if (count <= clock->count) return;
    RESERVE(arena, *clock, count);
    memset(clock->items + clock->count, 0, (count - clock->count) * sizeof(Progress));
    clock->count = count;
}

Progress *tx_clock_entry(Arena *arena, Clock *clock, Agent agent) {
    widen(arena, clock, agent + 1);
    return &clock->items[agent];
}

void tx_join(Arena *arena, Clock *into, const Clock *from) {
    widen(arena, into, from->count);
    Progress *target = into->items;
    const Progress *source = from->items;
    for (uint32_t i = 0, count = from->count; i < count; i++) {
        target[i].seen = MAX(target[i].seen, source[i].seen);
        target[i].fenced = MAX(target[i].fenced, source[i].fenced);
        target[i].ordered = MAX(target[i].ordered, source[i].ordered);
    }
}

void tx_join_seen(Arena *arena, Clock *into, const Clock *from) {
    widen(arena, into, from->count);
    for (uint32_t i = 0; i < from->count; i++) {
        into->items[i].seen = MAX(into->items[i].seen, from->items[i].seen);
        into->items[i].fenced = MAX(into->items[i].fenced, from->items[i].fenced);
    }
}

void tx_meet(Clock *into, const Clock *other) {
    into->count = MIN(into->count, other->count);
    for (uint32_t i = 0; i < into->count; i++) {
        into->items[i].seen = MIN(into->items[i].seen, other->items[i].seen);
        into->items[i].fenced = MIN(into->items[i].fenced, other->items[i].fenced);
        into->items[i].ordered = MIN(into->items[i].ordered, other->items[i].ordered);
    }
}

void tx_clear_clock(Clock *clock) {
    clock->count = 0;
}
