/* races.c: keep, for every cell, the accesses that a later one could conflict with: the last write
 * of each byte, and each agent's last read since. */
#include "check/history.h"
#include "check/report.h"

static Shadow *new_shadow(Cta *cta, uint32_t cells) {
    Arena *arena = &cta->cluster->arena;
    Shadow *shadow = NEW(arena, Shadow, 1);
    shadow->cta = cta;
    shadow->cells = NEW(arena, Cell, cells);
    RESERVE(arena, shadow->records, cells + 1);
    shadow->records.count = 1;
    return shadow;
}

static uint32_t shared_cells(const Cta *cta) {
    return (cta->cluster->launch->shared_bytes + CELL_UNITS - 1) / CELL_UNITS;
}

Shadow *tx_new_shared_shadow(Cta *cta) {
    return new_shadow(cta, shared_cells(cta));
}

Shadow *tx_new_tmem_shadow(Cta *cta) {
    Shadow *shadow = new_shadow(cta, TMEM_COLUMNS * CELLS_PER_COLUMN);
    shadow->is_tmem = true;
    return shadow;
}

#define FOR_RECORDS(record, shadow, cell)                                        \
    for (Record *record = &(shadow)->records.items[(shadow)->cells[cell].first]; \
         record != (shadow)->records.items; record = &(shadow)->records.items[record->next])

static bool is_plain_store(const Record *record) {
    return record->route == ROUTE_THREAD && (record->mode & ~MODE_SILENT) == MODE_WRITE;
}

/* Warps often store one value to one place, unordered. Such stores are twins, marked MODE_SILENT:
 * they do not race with each other, and a reader needs to follow only one of them. */
static bool find_twins(Shadow *shadow, uint32_t cell, uint16_t units, const Access *access) {
    uint16_t matched = 0;
    FOR_RECORDS (record, shadow, cell) {
        if (!(record->units & units) || !is_plain_store(record)) continue;
        if (tx_precedes(record, access->clock) && !(record->mode & MODE_SILENT)) continue;
        record->mode |= MODE_SILENT;
        matched |= record->units;
    }
    return !(units & ~matched);
}

static bool follows_twin(Shadow *shadow, uint32_t cell, uint16_t units, const Access *access) {
    FOR_RECORDS (record, shadow, cell)
        if (record->mode & MODE_SILENT && tx_precedes(record, access->clock))
            units &= (uint16_t)~record->units;
    return !units;
}

static inline void check_cell(Shadow *shadow, uint32_t cell, uint16_t units, const Access *access) {
    FOR_RECORDS (record, shadow, cell) {
        if (!(record->units & units) || !((record->mode | access->mode) & MODE_WRITE)) continue;
        if (record->mode & access->mode & MODE_STRONG) continue;
        if (record->mode & MODE_SILENT && !tx_precedes(record, access->clock) &&
            !(access->mode & MODE_WRITE) &&
            follows_twin(shadow, cell, record->units & units, access))
            continue;
        tx_judge(shadow, cell, record, access);
    }
}

static bool is_alike(const Record *record, const Access *access, Mode mode) {
    return record->agent == access->agent && record->mode == mode && record->route == access->route;
}

/* Takes from earlier records the units in which the access now stands for them. Gives its own
 * units, with those that the same operation had recorded before. */
static inline uint16_t supersede(Shadow *shadow, uint32_t cell, uint16_t units,
                                 const Access *access, Mode mode, uint32_t pc) {
    bool overwrites = mode & MODE_WRITE && !(mode & (MODE_STRONG | MODE_SILENT));
    for (uint32_t *link = &shadow->cells[cell].first; *link;) {
        uint32_t index = *link;
        Record *record = &shadow->records.items[index];
        bool alike = is_alike(record, access, mode);
        if (alike && record->time == access->time && record->pc == pc) units |= record->units;
        if (overwrites || (alike && record->time <= access->time))
            record->units &= (uint16_t)~units;
        if (record->units) {
            link = &record->next;
            continue;
        }
        *link = record->next;
        record->next = shadow->free_records;
        shadow->free_records = index;
    }
    return units;
}

static inline Record *add_record(Shadow *shadow, uint32_t cell) {
    Record *record = &shadow->records.items[shadow->free_records];
    if (shadow->free_records)
        shadow->free_records = record->next;
    else
        record = PUSH(&shadow->cta->cluster->arena, shadow->records);
    record->next = shadow->cells[cell].first;
    shadow->cells[cell].first = (uint32_t)(record - shadow->records.items);
    return record;
}

/* Whether the access only repeats the cell's latest one, and its agent keeps such accesses in
 * order. That is the way of every MMA into an accumulator but the first. */
static bool repeats(const Record *latest, uint16_t units, const Access *access) {
    return latest->units == units && is_alike(latest, access, access->mode) &&
           latest->time <= access->time &&
           (!(access->mode & MODE_WRITE) || access->route == ROUTE_TENSOR_MMA) &&
           latest->warp == tx_warp_number(access->warp);
}

/* Gives the units that had been written. */
__attribute__((always_inline)) static inline uint16_t
touch(Shadow *shadow, uint32_t cell, uint16_t units, const Access *access, uint32_t pc) {
    Mode mode = access->mode;
    uint16_t was_written = shadow->cells[cell].written & units;
    if (mode & MODE_TO_REGISTERS && was_written != units) access->warp->met_unwritten = true;

    Record *record = &shadow->records.items[shadow->cells[cell].first];
    if (!repeats(record, units, access)) {
        if (!(mode & MODE_SILENT) || !find_twins(shadow, cell, units, access)) {
            mode &= (Mode)~MODE_SILENT;
            check_cell(shadow, cell, units, access);
        }
        if (mode & MODE_NO_RECORD) return was_written;
        if (mode & MODE_WRITE) shadow->cells[cell].written |= units;
        units = supersede(shadow, cell, units, access, mode, pc);
        record = add_record(shadow, cell);
        record->agent = access->agent;
        record->units = units;
        record->warp = tx_warp_number(access->warp);
        record->mode = mode;
        record->route = (uint8_t)access->route;
    }
    record->time = access->time;
    record->pc = pc;
    return was_written;
}

void tx_touch_shared(const Access *access, Cta *cta, uint32_t offset, uint32_t bytes) {
    if (!cta->shared_shadow) return;
    uint32_t pc = tx_pc(access->warp->launch, access->warp->instr);
    bool was_written = false;
    for (uint32_t at = offset, end = offset + bytes; at < end;) {
        uint32_t count = MIN(end - at, CELL_UNITS - at % CELL_UNITS);
        uint16_t units = (uint16_t)(((1u << count) - 1) << at % CELL_UNITS);
        was_written |= touch(cta->shared_shadow, at / CELL_UNITS, units, access, pc);
        at += count;
    }
    if (tx_consumes(access->mode) && !was_written)
        tx_defer_unwritten(access->warp, (Unwritten){cta, .offset = offset});
}

bool tx_is_shared_written(const Cta *cta, uint32_t offset) {
    return cta->shared_shadow->cells[offset / CELL_UNITS].written >> offset % CELL_UNITS & 1;
}

static Unwritten unwritten_column(const Shadow *shadow, uint32_t column) {
    return (Unwritten){shadow->cta, .offset = column - shadow->first_column, .is_tmem = true};
}

void tx_check_tmem_cell(Warp *w, const Shadow *shadow, uint32_t tmem_lane, uint32_t column,
                        Operand result, uint32_t lane) {
    const Cell *cell = &shadow->cells[column * CELLS_PER_COLUMN + tmem_lane / CELL_UNITS];
    if (!(cell->written >> tmem_lane % CELL_UNITS & 1))
        tx_mark_undefined(w, result, 1u << lane, unwritten_column(shadow, column));
}

void tx_touch_tmem(const Access *access, Shadow *shadow, const LaneSet *lanes, uint32_t column,
                   uint32_t columns) {
    if (!shadow) return;
    uint32_t pc = tx_pc(access->warp->launch, access->warp->instr);
    for (uint32_t end = column + columns; column < end; column++) {
        bool was_written = false, any_lane = false;
        for (uint32_t part = 0; part < CELLS_PER_COLUMN; part++) {
            if (!lanes->bits[part]) continue;
            any_lane = true;
            was_written |=
                touch(shadow, column * CELLS_PER_COLUMN + part, lanes->bits[part], access, pc);
        }
        if (tx_consumes(access->mode) && any_lane && !was_written)
            tx_defer_unwritten(access->warp, unwritten_column(shadow, column));
    }
}

void tx_land_shared(Cta *cta, uint32_t offset, uint32_t bytes, Agent agent, uint32_t time) {
    if (!cta->shared_shadow) return;
    for (uint32_t cell = offset / CELL_UNITS; cell * CELL_UNITS < offset + bytes; cell++)
        FOR_RECORDS (record, cta->shared_shadow, cell)
            if (record->agent == agent && record->time == IN_FLIGHT) record->time = time;
}

void tx_renew_tmem(Shadow *shadow, uint32_t column, uint32_t columns) {
    if (!shadow) return;
    shadow->first_column = column;
    for (uint32_t cell = 0; cell < columns * CELLS_PER_COLUMN; cell++)
        shadow->cells[column * CELLS_PER_COLUMN + cell].written = 0;
}

void tx_check_exit(Warp *w) {
    Shadow *shadow = w->cta->shared_shadow;
    for (uint32_t cell = 0; shadow && cell < shared_cells(w->cta); cell++)
        FOR_RECORDS (record, shadow, cell)
            if (!tx_precedes(record, &w->cta->exited)) tx_judge_at_exit(shadow, cell, record);
}
