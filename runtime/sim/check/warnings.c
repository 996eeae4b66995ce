/* warnings.c: gather a launch's warnings by kind. */
#include <string.h>

#include "check/report.h"

enum { MOST_LINES_SHOWN = 8 };

/* One run of an instruction by a warp, however many bytes it concerns. */
typedef struct {
    uint64_t steps;
    uint32_t cta[3], warp;
    const Instr *instr;
} Case;

typedef struct WarningGroup {
    Warning kind;
    const char *text;
    uint64_t count;
    Case latest;
    ARRAY(const Instr *) lines; /* an instruction of each */
} WarningGroup;

static bool share_line(const Instr *a, const Instr *b) {
    if (!a->source.line && !b->source.line) return a->ptx_line == b->ptx_line;
    return a->source.file == b->source.file && a->source.line == b->source.line;
}

static void add_line(Arena *arena, WarningGroup *group, const Instr *in) {
    for (uint32_t i = 0; i < group->lines.count; i++)
        if (share_line(group->lines.items[i], in)) return;
    *PUSH(arena, group->lines) = in;
}

static WarningGroup *group_of(Launch *launch, Warning kind) {
    for (uint32_t i = 0; i < launch->warnings.count; i++)
        if (launch->warnings.items[i].kind == kind) return &launch->warnings.items[i];
    WarningGroup *group = PUSH(&launch->arena, launch->warnings);
    group->kind = kind;
    return group;
}

bool tx_first_warning(const Warp *w, const Instr *in, Warning kind) {
    WarningGroup *group = group_of(w->launch, kind);
    Case now = {w->steps, {w->cta->id[0], w->cta->id[1], w->cta->id[2]}, w->index, in};
    if (memcmp(&now, &group->latest, sizeof now) == 0) return false;
    group->latest = now;
    add_line(&w->launch->arena, group, in);
    return ++group->count == 1;
}

bool tx_has_warned(const Launch *launch, Warning kind) {
    for (uint32_t i = 0; i < launch->warnings.count; i++)
        if (launch->warnings.items[i].kind == kind) return true;
    return false;
}

void tx_keep_warning(Launch *launch) {
    Job *job = launch->job;
    launch->warnings.items[launch->warnings.count - 1].text =
        tx_copy_string(&launch->arena, job->report, job->length);
    job->length = 0;
}

void tx_warn(Launch *launch, const Instr *in, const Instr *other, const char *note,
             const char *format, ...) {
    tx_begin_line(launch, in, "warning");
    va_list arguments;
    va_start(arguments, format);
    tx_vsay(launch->job, format, arguments);
    va_end(arguments);
    tx_say(launch->job, "\n");
    if (other) tx_note(launch, other, "%s", note);
    tx_keep_warning(launch);
}

static void say_count(Launch *launch, const WarningGroup *group) {
    uint32_t lines = group->lines.count;
    tx_begin_line(launch, group->lines.items[0], "note");
    tx_say(launch->job, "this is the first of %llu cases on %u line%s\n",
           (unsigned long long)group->count, lines, lines == 1 ? "" : "s");
    for (uint32_t i = 1; i < MIN(lines, MOST_LINES_SHOWN); i++)
        tx_note(launch, group->lines.items[i], "it also happens here");
}

void tx_emit_warnings(const Launch *launch) {
    Job job = {.handler = launch->job->handler, .user = launch->job->user};
    Launch reporter = {.job = &job, .kernel = launch->kernel};
    for (uint32_t i = 0; i < launch->warnings.count; i++) {
        const WarningGroup *group = &launch->warnings.items[i];
        if (!group->text) continue; /* memory ran out */
        tx_say(&job, "%s", group->text);
        if (group->count > 1) say_count(&reporter, group);
        tx_emit(&job, TIRX_SIM_WARNING);
    }
}
