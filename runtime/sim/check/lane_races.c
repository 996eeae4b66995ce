/* lane_races.c: races on shared memory within a warp. races.c keeps a warp's accesses as one, so
 * here each word has its last write, its last read, and the last read by another lane than that. */
#include "check/lane_races.h"

#include "check/report.h"

enum { WORD = 4, BLOCK_WORDS = 128, WRITE = 0, READ, OTHER_READ, USES };

typedef struct {
    uint32_t time, pc;
    uint16_t warp;
    uint8_t lane;
    uint8_t bytes : 4; /* a bit each */
    uint8_t is_strong : 1;
} Use;

typedef struct LaneUses {
    Use words[BLOCK_WORDS][USES];
} LaneUses;

void tx_meet_lanes(Warp *w, uint32_t lanes) {
    uint32_t now = tx_known(&w->clock, w->agent).seen;
    if (!(w->live & ~lanes))
        w->all_met = now;
    else
        FOR_BITS (lane, lanes) w->met[lane] = now;
    tx_tick(w);
}

/* An instruction that an optimiser has made from several has no line. */
bool tx_is_one_scatter(const Warp *w, uint32_t other_warp, uint32_t other_pc) {
    const Launch *launch = w->launch;
    uint32_t line = w->instr->source.line, other_line = tx_instr_at(launch, other_pc)->source.line;
    if (other_warp / launch->warps_per_cta != w->cta->rank) return false;
    for (uint32_t i = 0; i < launch->kernel->scatters.count; i++) {
        Scatter scatter = launch->kernel->scatters.items[i];
        if ((!line || line == scatter.line) && (!other_line || other_line == scatter.line) &&
            w->index / scatter.warps == other_warp % launch->warps_per_cta / scatter.warps)
            return true;
    }
    return false;
}

static _Noreturn void report(const Access *access, const Cta *cta, uint32_t offset,
                             const Use *earlier, bool wrote) {
    const Warp *w = access->warp;
    const Instr *other = tx_instr_at(w->launch, earlier->pc);
    tx_begin_line(w->launch, w->instr, "error");
    tx_say(w->launch->job, "race on %s: %s by lane %u of %s %s it\n",
           tx_name_shared(cta, offset).text, w->instr->noun, access->lane, tx_who(w).text,
           tx_verb(access->mode));
    tx_note(w->launch, other,
            "%s by lane %u %s it, and no barrier of the warp orders the two; put sync() "
            "(bar.warp.sync) between them, or use atomic_add to combine values",
            other->noun, earlier->lane, wrote ? "writes" : "reads");
    tx_fail(w->launch->job, CUDA_ERROR_LAUNCH_FAILED);
}

static bool races(const Access *access, const Use *now, const Use *earlier) {
    return earlier->bytes & now->bytes && earlier->warp == now->warp &&
           !(earlier->is_strong && now->is_strong) &&
           !tx_follows_lane(access, earlier->lane, earlier->time);
}

static void visit(const Access *access, Cta *cta, uint32_t offset, Use *uses, Use now) {
    if (!(access->mode & MODE_WRITE)) {
        if (races(access, &now, &uses[WRITE])) report(access, cta, offset, &uses[WRITE], true);
        if (uses[READ].lane != now.lane) uses[OTHER_READ] = uses[READ];
        uses[READ] = now;
        return;
    }
    /* As among warps, twins do not race, and each may read what it wrote. */
    const Use *write = &uses[WRITE];
    bool is_shared =
        races(access, &now, write) || (write->lane == WHOLE_WARP && write->warp == now.warp &&
                                       write->time > access->warp->all_met);
    if (is_shared && access->data && write->bytes & now.bytes &&
        (access->mode & MODE_SILENT || tx_is_one_scatter(access->warp, write->warp, write->pc))) {
        uses[WRITE].lane = WHOLE_WARP;
        return;
    }
    for (int i = 0; i < USES; i++)
        if (races(access, &now, &uses[i])) report(access, cta, offset, &uses[i], i == WRITE);
    uses[WRITE] = now;
}

void tx_check_lanes(const Access *access, Cta *cta, uint32_t offset, uint32_t bytes) {
    Warp *w = access->warp;
    if (!cta->lane_uses)
        cta->lane_uses =
            NEW(w->arena, LaneUses *, w->launch->shared_bytes / WORD / BLOCK_WORDS + 1);
    Use now = {access->time, tx_pc(w->launch, w->instr), tx_warp_number(w), access->lane,
               .is_strong = (access->mode & MODE_STRONG) != 0};
    now.bytes = ((1u << MIN(bytes, WORD)) - 1) << offset % WORD & 15; /* it is aligned */
    for (uint32_t word = offset / WORD; word * WORD < offset + bytes; word++) {
        LaneUses **block = &cta->lane_uses[word / BLOCK_WORDS];
        if (!*block) *block = NEW(w->arena, LaneUses, 1);
        visit(access, cta, word * WORD, (*block)->words[word % BLOCK_WORDS], now);
    }
}
