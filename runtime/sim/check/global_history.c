/* global_history.c: pages, their marks, and the stamps that those share. */
#include "check/global_history.h"

#include <string.h>

enum { WIDEST_CELL_SHIFT = 4, FLAG_BYTES = 4, FIRST_PAGE_SLOTS = 64 };

static bool is_constant(const LaunchRequest *request, const Region *region) {
    if (!region->read_only) return false;
    for (const Region *other = request->regions; other < request->regions + request->region_count;
         other++)
        if (!other->read_only && (tx_region_holds(other, (uintptr_t)region->base, 1) ||
                                  tx_region_holds(region, (uintptr_t)other->base, 1)))
            return false;
    return true;
}

GlobalHistory *tx_new_history(Launch *launch) {
    const LaunchRequest *request = launch->request;
    Arena *arena = &launch->arena;
    GlobalHistory *history = NEW(arena, GlobalHistory, 1);
    history->arena = history->clocks.arena = arena;
    history->regions = request->regions;
    history->is_constant = NEW(arena, bool, request->region_count);
    for (size_t i = 0; i < request->region_count; i++)
        history->is_constant[i] = is_constant(request, &request->regions[i]);
    history->page_slots = FIRST_PAGE_SLOTS;
    history->pages = NEW(arena, Page *, history->page_slots);
    *PUSH(arena, history->actors) = (Actor){0};
    *PUSH(arena, history->stamps) = (Stamp){0};
    return history;
}

uint32_t tx_add_actor(GlobalHistory *history, Actor actor) {
    *PUSH(history->arena, history->actors) = actor;
    return history->actors.count - 1;
}

/* ---- Stamps ---- */

static void hold(GlobalHistory *history, uint32_t stamp) {
    if (stamp) history->stamps.items[stamp].users++;
}

static void drop(GlobalHistory *history, uint32_t stamp) {
    if (!stamp || --history->stamps.items[stamp].users) return;
    history->stamps.items[stamp].users = history->free_stamps;
    history->free_stamps = stamp;
}

uint32_t tx_stamp(GlobalHistory *history, Stamp stamp) {
    if (memcmp(&history->stamps.items[history->recent_stamp], &stamp, offsetof(Stamp, users)) == 0)
        return history->recent_stamp;
    drop(history, history->recent_stamp);
    uint32_t number = history->free_stamps;
    if (number) {
        history->free_stamps = history->stamps.items[number].users;
    } else if (history->stamps.count < 1u << STAMP_BITS) {
        RESERVE(history->arena, history->stamps, history->stamps.count + 1);
        number = history->stamps.count++;
    }
    stamp.users = 1;
    if (number) history->stamps.items[number] = stamp;
    return history->recent_stamp = number;
}

void tx_set_mark(GlobalHistory *history, Page *page, int which, uint32_t cell, Mark mark) {
    if (!page->marks[which])
        page->marks[which] = NEW(history->arena, Mark, PAGE_BYTES >> page->cell_shift);
    hold(history, mark.stamp);
    drop(history, page->marks[which][cell].stamp);
    page->marks[which][cell] = mark;
}

/* ---- Pages ---- */

static Page **slot_of(const GlobalHistory *history, const uint8_t *memory) {
    uint64_t number = (uintptr_t)memory / PAGE_BYTES;
    for (size_t at = number * UINT64_C(0x9E3779B97F4A7C15) >> 32;; at++) {
        Page **slot = &history->pages[at & (history->page_slots - 1)];
        if (!*slot || (uintptr_t)(*slot)->memory.base / PAGE_BYTES == number) return slot;
    }
}

Page *tx_find_page(GlobalHistory *history, const uint8_t *memory) {
    Page *page = history->recent_page;
    if (page && (uintptr_t)memory - (uintptr_t)page->memory.base < PAGE_BYTES) return page;
    return history->recent_page = *slot_of(history, memory);
}

static Page *add_page(GlobalHistory *history, const uint8_t *memory) {
    if (2 * ++history->page_count > history->page_slots) {
        Page **old = history->pages, **end = old + history->page_slots;
        history->pages = NEW(history->arena, Page *, history->page_slots *= 2);
        for (; old < end; old++)
            if (*old) *slot_of(history, (*old)->memory.base) = *old;
    }
    Page *page = NEW(history->arena, Page, 1);
    page->memory = (Region){(uint8_t *)((uintptr_t)memory / PAGE_BYTES * PAGE_BYTES), PAGE_BYTES,
                            .written = NEW(history->arena, uint8_t, PAGE_BYTES / 8)};
    page->cell_shift = WIDEST_CELL_SHIFT;
    return *slot_of(history, memory) = page;
}

static void split_cells(GlobalHistory *history, Page *page, uint32_t shift) {
    uint32_t split = page->cell_shift - shift;
    for (int which = 0; which < MARKS; which++) {
        const Mark *old = page->marks[which];
        if (!old) continue;
        page->marks[which] = NEW(history->arena, Mark, PAGE_BYTES >> shift);
        for (uint32_t cell = 0; cell < (uint32_t)PAGE_BYTES >> shift; cell++) {
            page->marks[which][cell] = old[cell >> split];
            if (cell % (1u << split)) hold(history, old[cell >> split].stamp);
        }
    }
    page->cell_shift = shift;
}

Page *tx_page_for(GlobalHistory *history, uint8_t *memory, uint32_t bytes) {
    Page *page = tx_find_page(history, memory);
    if (!page) page = add_page(history, memory);
    uint32_t shift = (uint32_t)__builtin_ctzll((uintptr_t)memory | bytes);
    if (shift < page->cell_shift) split_cells(history, page, shift);
    return page;
}

GridClock tx_flag_clock(GlobalHistory *history, const uint8_t *memory) {
    const Page *page = tx_find_page(history, memory);
    return page && page->flags ? page->flags[(uintptr_t)memory % PAGE_BYTES / FLAG_BYTES] : 0;
}

void tx_add_to_flag(GlobalHistory *history, const uint8_t *memory, GridClock gift) {
    Page *page = tx_find_page(history, memory); /* the write itself has made it */
    if (!page->flags) page->flags = NEW(history->arena, GridClock, PAGE_BYTES / FLAG_BYTES);
    tx_grid_join(&history->clocks, &page->flags[(uintptr_t)memory % PAGE_BYTES / FLAG_BYTES], gift);
}
