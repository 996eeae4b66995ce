/* report.c: locations, names, and the common forms of a report. */
#include "check/report.h"

static const Note *next_note(const Kernel *kernel, const Note *after, NoteKind kind, uint32_t at) {
    for (uint32_t i = after ? (uint32_t)(after - kernel->notes.items) + 1 : 0;
         i < kernel->notes.count; i++) {
        const Note *note = &kernel->notes.items[i];
        if (note->kind == kind && at - note->first < note->size) return note;
    }
    return NULL;
}

static uint32_t slice_of(const Note *note, uint32_t at) {
    return (at - note->first) / (note->size / note->slices);
}

Phrase tx_name_cta(const Cta *cta) {
    const uint32_t *grid = cta->cluster->launch->request->grid, *id = cta->id;
    if (grid[1] == 1 && grid[2] == 1) return tx_phrase("CTA %u", id[0]);
    return tx_phrase("CTA (%u, %u, %u)", id[0], id[1], id[2]);
}

Phrase tx_name_warps(const Cta *cta, uint32_t warps) {
    const Kernel *kernel = cta->cluster->launch->kernel;
    Phrase list = tx_phrase("warp%s", warps & (warps - 1) ? "s" : "");
    const Note *role = next_note(kernel, NULL, NOTE_ROLE, (uint32_t)__builtin_ctz(warps));
    for (const char *separator = ""; warps; separator = ",") {
        uint32_t first = (uint32_t)__builtin_ctz(warps), last = first;
        while (last < 31 && warps >> (last + 1) & 1) last++;
        if (role && last - role->first >= role->size) role = NULL;
        list = first == last ? tx_phrase("%s%s %u", list.text, separator, first)
                             : tx_phrase("%s%s %u-%u", list.text, separator, first, last);
        warps &= ~(uint32_t)tx_low_mask(last + 1);
    }
    list = tx_phrase("%s of %s", list.text, tx_name_cta(cta).text);
    return role ? tx_phrase("role %s (%s)", role->name, list.text) : list;
}

Phrase tx_who(const Warp *w) {
    return tx_name_warps(w->cta, 1u << w->index);
}

/* Buffers whose lifetimes differ may share memory, so a place can have several names. */
static Phrase name_buffers(const Kernel *kernel, NoteKind kind, uint32_t at) {
    Phrase names = {""};
    for (const Note *note = NULL; (note = next_note(kernel, note, kind, at));) {
        names = tx_phrase("%s%s%s", names.text, names.text[0] ? " or " : "", note->name);
        if (note->slices > 1) names = tx_phrase("%s, stage %u", names.text, slice_of(note, at));
    }
    return names;
}

static const Note *barrier_note(const Cta *cta, uint32_t offset) {
    const Launch *launch = cta->cluster->launch;
    return next_note(launch->kernel, NULL, NOTE_BARRIER, offset - launch->dynamic_shared_offset);
}

Phrase tx_name_mbarrier(const Cta *cta, uint32_t offset) {
    const Note *note = barrier_note(cta, offset);
    if (!note) return tx_phrase("the mbarrier at shared byte %u", offset);
    if (note->slices == 1) return tx_phrase("barrier %s", note->name);
    return tx_phrase("barrier %s[%u]", note->name,
                     slice_of(note, offset - cta->cluster->launch->dynamic_shared_offset));
}

Phrase tx_name_shared(const Cta *cta, uint32_t offset) {
    const Launch *launch = cta->cluster->launch;
    if (barrier_note(cta, offset)) return tx_name_mbarrier(cta, offset);
    Phrase names =
        name_buffers(launch->kernel, NOTE_SHARED, offset - launch->dynamic_shared_offset);
    if (names.text[0]) return tx_phrase("shared buffer %s", names.text);
    return tx_phrase("shared memory at byte %u", offset);
}

Phrase tx_name_tmem(const Cta *cta, uint32_t column) {
    Phrase names = name_buffers(cta->cluster->launch->kernel, NOTE_TMEM, column);
    if (names.text[0]) return tx_phrase("TMEM buffer %s", names.text);
    return tx_phrase("TMEM at column %u", column);
}

void tx_begin_line(Launch *launch, const Instr *in, const char *level) {
    const char *file = tx_source_file(launch->kernel->module, in);
    if (file)
        tx_say(launch->job, "%s:%u:%u: %s: ", file, in->source.line, MAX(in->source.column, 1),
               level);
    else
        tx_say(launch->job, "%s.ptx:%u:1: %s: ", launch->kernel->name, in->ptx_line, level);
}

void tx_note(Launch *launch, const Instr *in, const char *format, ...) {
    tx_begin_line(launch, in, "note");
    va_list arguments;
    va_start(arguments, format);
    tx_vsay(launch->job, format, arguments);
    va_end(arguments);
    tx_say(launch->job, "\n");
}

static void begin_fault(Warp *w, const char *format, va_list arguments) {
    tx_fail_if_deferred(w->launch);
    tx_begin_line(w->launch, w->instr, "error");
    tx_vsay(w->launch->job, format, arguments);
    tx_say(w->launch->job, "; in %s\n", tx_who(w).text);
}

void tx_begin_fault(Warp *w, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    begin_fault(w, format, arguments);
    va_end(arguments);
}

void tx_fault(Warp *w, CUresult status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    begin_fault(w, format, arguments);
    va_end(arguments);
    tx_fail(w->launch->job, status);
}

static void warn_of_late_arrival(const Cta *cta, const Warp *user, const Instr *in) {
    if (!user->launch->settings->check || !tx_first_warning(user, in, WARN_LATE_ARRIVAL)) return;
    tx_warn(user->launch, in, cta->last_exit,
            tx_phrase("%s exits here, without having waited for that", tx_name_cta(cta).text).text,
            "late arrival: %s by %s may reach a barrier of %s after that CTA has exited", in->noun,
            tx_who(user).text, tx_name_cta(cta).text);
}

void tx_report_early_exit(const Cta *cta, const Warp *user, const Instr *in) {
    Launch *launch = user->launch;
    if (in->only_arrives) {
        warn_of_late_arrival(cta, user, in);
        return;
    }
    tx_fail_if_deferred(launch);
    tx_begin_line(launch, in, "error");
    tx_say(launch->job,
           "%s exits while its peer still needs it: %s by %s reaches its shared memory\n",
           tx_name_cta(cta).text, in->noun, tx_who(user).text);
    tx_note(launch, cta->last_exit, "%s exits here, without having waited for that",
            tx_name_cta(cta).text);
    tx_fail(launch->job, CUDA_ERROR_LAUNCH_FAILED);
}
