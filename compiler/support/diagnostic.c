/* diagnostic.c: source positions, and recording and rendering what went wrong there. */
#include <string.h>

#include "support/job.h"
#include "support/text.h"

enum {
    MAX_DIAGNOSTICS = 200,
    MAX_SHOWN_CALLS = 8,
    MAX_SHOWN_BYTES = 160, /* of a source line, on either side of the caret */
};

const Source *tx_source(Job *job, const char *path, const char *text, size_t size, bool is_stdlib) {
    Source *source = NEW(job, Source);
    source->path = tx_format(job, "%s", path);
    source->text = tx_substring(job, text, size);
    source->size = (uint32_t)size;
    source->is_stdlib = is_stdlib;
    bool has_mark = size >= 3 && memcmp(text, "\xEF\xBB\xBF", 3) == 0;
    VEC_PUSH(job, &source->line_starts, has_mark ? 3 : 0);
    for (uint32_t i = 0; i < size; i++)
        if (text[i] == '\n' || (text[i] == '\r' && source->text[i + 1] != '\n'))
            VEC_PUSH(job, &source->line_starts, i + 1);
    return source;
}

static bool starts_character(char byte) {
    return ((unsigned char)byte & 0xC0) != 0x80;
}

void tx_loc_position(Loc loc, int *line, int *column) {
    *line = *column = 1;
    if (!loc.source) return;
    const uint32_t *starts = loc.source->line_starts.at;
    int low = 0;
    for (int high = loc.source->line_starts.count; high - low > 1;) {
        int middle = (low + high) / 2;
        *(starts[middle] <= loc.begin ? &low : &high) = middle;
    }
    *line = low + 1;
    for (uint32_t i = starts[low]; i < loc.begin && i < loc.source->size; i++)
        *column += starts_character(loc.source->text[i]);
}

Loc tx_user_loc(Loc loc) {
    while (loc.source && loc.source->is_stdlib && loc.caller) loc = *loc.caller;
    return loc;
}

const char *tx_loc_text(Job *job, Loc loc) {
    loc = tx_user_loc(loc);
    int line, column;
    tx_loc_position(loc, &line, &column);
    return loc.source ? tx_format(job, "%s:%d:%d", loc.source->path, line, column) : NULL;
}

static bool repeats(const Job *job, Severity severity, Loc loc, const char *message) {
    for (int i = 0; i < job->diagnostics.count; i++) {
        const Diagnostic *earlier = &job->diagnostics.at[i];
        Loc x = tx_user_loc(earlier->loc);
        Loc y = tx_user_loc(loc);
        if (earlier->severity == severity && x.source == y.source && x.begin == y.begin &&
            strcmp(earlier->message, message) == 0)
            return true;
    }
    return false;
}

static void record(Job *job, Severity severity, Loc loc, const char *message) {
    bool is_first_error = severity == SEVERITY_ERROR && job->status == JOB_OK;
    if (is_first_error) job->status = JOB_SOURCE_ERROR;
    if (job->diagnostics.count >= MAX_DIAGNOSTICS && !is_first_error) return;
    if (repeats(job, severity, loc, message)) return;
    VEC_PUSH(job, &job->diagnostics, (Diagnostic){severity, loc, message});
}

/* Formats the arguments of the variadic function that it stands in. */
#define FORMATTED(message, job, format)                  \
    va_list args;                                        \
    va_start(args, format);                              \
    const char *message = tx_vformat(job, format, args); \
    va_end(args)

void tx_error(Job *job, Loc loc, const char *format, ...) {
    FORMATTED(message, job, format);
    record(job, SEVERITY_ERROR, loc, message);
}

void tx_warning(Job *job, Loc loc, const char *format, ...) {
    FORMATTED(message, job, format);
    record(job, SEVERITY_WARNING, loc, message);
}

void tx_remark(Job *job, Loc loc, const char *format, ...) {
    if (!job->explain) return;
    FORMATTED(message, job, format);
    record(job, SEVERITY_REMARK, loc, message);
}

void tx_tell(Job *job, Loc loc, const char *message) {
    record(job, SEVERITY_REMARK, loc, message);
}

void tx_fail(Job *job, Loc loc, const char *format, ...) {
    FORMATTED(message, job, format);
    record(job, SEVERITY_ERROR, loc, message);
    tx_abandon(job);
}

void tx_internal(Job *job, Loc loc, const char *format, ...) {
    FORMATTED(message, job, format);
    record(job, SEVERITY_ERROR, loc, tx_format(job, "internal error: %s", message));
    job->status = JOB_INTERNAL_ERROR;
    tx_abandon(job);
}

static void append_position(Text *text, Loc loc) {
    int line, column;
    tx_loc_position(loc, &line, &column);
    if (loc.source)
        tx_append(text, "%s:%d:%d: ", loc.source->path, line, column);
    else
        tx_append(text, "tirxc: ");
}

static void append_excerpt(Text *text, Loc loc) {
    if (!loc.source) return;
    int line, column;
    tx_loc_position(loc, &line, &column);
    const char *source = loc.source->text;
    uint32_t caret = loc.begin < loc.source->size ? loc.begin : loc.source->size;
    uint32_t begin = loc.source->line_starts.at[line - 1];
    if (caret > begin + MAX_SHOWN_BYTES) begin = caret - MAX_SHOWN_BYTES;
    while (!starts_character(source[begin])) begin++;
    uint32_t end = begin + (uint32_t)strcspn(source + begin, "\r\n");
    if (end > caret + MAX_SHOWN_BYTES) end = caret + MAX_SHOWN_BYTES;
    while (end > begin && !starts_character(source[end])) end--;

    tx_append(text, "%5d | ", line);
    for (uint32_t i = begin; i < end;) /* control characters could drive a terminal */
        i += (uint32_t)tx_append_character(text, (unsigned char)source[i] < ' ' ? " " : source + i);
    tx_append(text, "\n      | ");
    for (uint32_t i = begin; i < caret; i++)
        if (starts_character(source[i])) tx_append(text, " ");
    tx_append(text, "^");
    for (uint32_t i = caret + 1; i < loc.end && i < end; i++)
        if (starts_character(source[i])) tx_append(text, "~");
    tx_append(text, "\n");
}

const char *tx_render_diagnostic(Job *job, const Diagnostic *diagnostic) {
    static const char *const labels[] = {"error", "warning", "remark"};
    Text text = {.job = job};
    /* The user's own line leads; where the stdlib was at the time follows as a note. */
    Loc user = tx_user_loc(diagnostic->loc);
    append_position(&text, user);
    tx_append(&text, "%s: %s\n", labels[diagnostic->severity], diagnostic->message);
    append_excerpt(&text, user);
    if (diagnostic->severity == SEVERITY_REMARK) return tx_text(&text);
    if (user.source != diagnostic->loc.source) {
        append_position(&text, diagnostic->loc);
        tx_append(&text, "note: in the standard library, here\n");
        append_excerpt(&text, diagnostic->loc);
    }
    int depth = 0;
    for (const Loc *call = user.caller; call; call = call->caller) {
        if (++depth >= MAX_SHOWN_CALLS && call->caller) continue;
        append_position(&text, *call);
        if (depth > MAX_SHOWN_CALLS)
            tx_append(&text, "note: inlined from here, through %d more calls\n",
                      depth - MAX_SHOWN_CALLS);
        else
            tx_append(&text, "note: inlined from here\n");
        append_excerpt(&text, *call);
    }
    return tx_text(&text);
}
