/* unwritten.c: follow undefined values through a warp's registers. */
#include "check/unwritten.h"

#include "check/report.h"
#include "machine/lanes.h"

/* Of one row. */
typedef struct Undefined {
    uint32_t lanes;
    const Instr *load;
    Unwritten place;
} Undefined;

static Phrase name_of(Unwritten place) {
    if (place.region)
        return tx_phrase("byte %zu of a global allocation of %zu bytes", place.offset,
                         place.region->bytes);
    return (place.is_tmem ? tx_name_tmem : tx_name_shared)(place.cta, (uint32_t)place.offset);
}

static void defer(Warp *w, const Instr *read, Unwritten place) {
    Launch *launch = w->launch;
    Job *job = launch->job;
    if (launch->deferred_report) return;
    tx_begin_line(launch, read, "error");
    tx_say(job, "uninitialised read: %s by %s reads %s, which nothing wrote\n", read->noun,
           tx_who(w).text, name_of(place).text);
    if (read != w->instr) tx_note(launch, w->instr, "the value is used here");
    launch->deferred_report = tx_copy_string(&launch->arena, job->report, job->length);
    job->length = 0;
}

void tx_defer_unwritten(Warp *w, Unwritten place) {
    defer(w, w->instr, place);
}

void tx_fail_if_deferred(Launch *launch) {
    if (!launch->deferred_report) return;
    tx_say(launch->job, "%s", launch->deferred_report);
    tx_fail(launch->job, CUDA_ERROR_LAUNCH_FAILED);
}

static void set_row(Warp *w, uint32_t row, uint32_t written_lanes, Undefined value) {
    uint32_t kept = w->undefined[row].lanes & ~written_lanes;
    if (value.lanes & written_lanes) w->undefined[row] = value;
    w->undefined[row].lanes = kept | (value.lanes & written_lanes);
}

void tx_mark_undefined(Warp *w, Operand result, uint32_t lanes, Unwritten place) {
    if (!w->undefined) w->undefined = NEW(w->arena, Undefined, w->launch->kernel->rows);
    for (unsigned word = 0; word < tx_words(result.type); word++)
        set_row(w, result.row + word, lanes, (Undefined){lanes, w->instr, place});
}

static void add_source(const Warp *w, Undefined *sum, Operand source, uint32_t lanes) {
    for (unsigned word = 0; word < tx_words(source.type); word++) {
        const Undefined *row = &w->undefined[source.row + word];
        if (row->lanes & lanes)
            *sum = (Undefined){sum->lanes | (row->lanes & lanes), row->load, row->place};
    }
}

static void follow_move(Warp *w, const Instr *in) {
    uint32_t from[4], to[4];
    Undefined moved[4];
    unsigned count = tx_moved_rows(in, from, to);
    for (unsigned i = 0; i < count; i++) moved[i] = w->undefined[from[i]];
    for (unsigned i = 0; i < count; i++) set_row(w, to[i], w->active, moved[i]);
}

void tx_follow_undefined(Warp *w, const Instr *in) {
    Undefined used = {0}, passed = {0};
    if (in->guard.words && !(in->flags & FLAG_SHORTCUT))
        add_source(w, &used, in->guard, w->path->lanes);
    bool has_result = in->operand_count && in->operands[0].written;
    bool consumes = in->flags & FLAG_ADDRESSES ? in->space != SPACE_LOCAL : !has_result;
    for (uint32_t i = 0; i < in->operand_count; i++) {
        uint32_t lanes = w->active;
        if (in->flags & FLAG_SELECTS && (i == 1 || i == 2))
            lanes &= tx_true_lanes(w, in->operands[3]) ^ (i == 1 ? 0 : ALL_LANES);
        if (!in->operands[i].written)
            add_source(w, consumes ? &used : &passed, in->operands[i], lanes);
    }
    if (used.lanes) defer(w, used.load, used.place);
    if (in->flags & FLAG_RENAME) {
        follow_move(w, in);
        return;
    }
    if (passed.lanes && in->gather) passed.lanes = ALL_LANES; /* lanes may exchange it */
    for (const Operand *result = in->operands; result < in->operands + in->operand_count; result++)
        for (unsigned word = 0; result->written && word < result->words; word++)
            if (passed.lanes || !(in->flags & FLAG_WGMMA))
                set_row(w, result->row + word, w->active, passed);
}
