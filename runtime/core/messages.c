/* messages.c: gathers a log's entries into runs of messages, and writes those. A faulty kernel may
 * have written anything over its log, so no entry is trusted. */
#include "messages.h"

#include "array_text.h"
#include "format/log.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct {
    const uint64_t *words;
    uint32_t message, label; /* the first label of its message, and its own */
    uint64_t run;            /* how many like it came before */
} Entry;

/* Its entries are in the order of their tags, so the message's own is the first. */
typedef struct {
    const Entry *entries;
    size_t count;
} Run;

typedef struct {
    const Plan *plan;
    uint64_t count, room; /* as the log has them */
    Entry *entries;
    Run *runs;
    uint64_t *bits; /* room for one value's elements */
    size_t entry_count, run_count;
} Reader;

/* ---- Gathering ---- */

#define COMPARE(x, y) \
    if ((x) != (y)) return (x) < (y) ? -1 : 1

static int by_author(const Entry *x, const Entry *y) {
    COMPARE(x->words[LOG_CTA], y->words[LOG_CTA]);
    COMPARE(x->words[LOG_ORDER], y->words[LOG_ORDER]);
    return 0;
}

static int by_element(const void *left, const void *right) {
    const Entry *x = left, *y = right;
    COMPARE(by_author(x, y), 0);
    COMPARE(x->words[LOG_TAG], y->words[LOG_TAG]);
    COMPARE(x->words, y->words);
    return 0;
}

static int by_run(const void *left, const void *right) {
    const Entry *x = left, *y = right;
    COMPARE(by_author(x, y), 0);
    COMPARE(x->message, y->message);
    COMPARE(x->run, y->run);
    COMPARE(x->words[LOG_TAG], y->words[LOG_TAG]);
    return 0;
}

static int by_time(const void *left, const void *right) {
    const Entry *x = ((const Run *)left)->entries, *y = ((const Run *)right)->entries;
    COMPARE(by_author(x, y), 0);
    COMPARE(x->words, y->words);
    return 0;
}

static void collect_entries(Reader *r, const uint64_t *words, size_t count) {
    for (; count-- > 0; words += LOG_ENTRY_WORDS) {
        uint32_t label = (uint32_t)(words[LOG_TAG] >> LOG_LABEL_SHIFT) - 1, message = label;
        if (label >= r->plan->label_count) continue; /* as is one that was never written */
        while (message > 0 && r->plan->labels[message].kind == PLAN_LABEL_VALUE) message--;
        r->entries[r->entry_count++] = (Entry){words, message, label, 0};
    }
}

static void find_runs(Reader *r) {
    Entry *end = r->entries + r->entry_count;
    qsort(r->entries, r->entry_count, sizeof(Entry), by_element);
    for (Entry *e = r->entries + 1; e < end; e++)
        if (by_author(e, e - 1) == 0 && e->words[LOG_TAG] == e[-1].words[LOG_TAG])
            e->run = e[-1].run + 1;
    qsort(r->entries, r->entry_count, sizeof(Entry), by_run);
    for (const Entry *e = r->entries, *first; (first = e) < end;) {
        while (e < end && by_author(e, first) == 0 && e->message == first->message &&
               e->run == first->run)
            e++;
        if (first->label == first->message) r->runs[r->run_count++] = (Run){first, e - first};
    }
    qsort(r->runs, r->run_count, sizeof(Run), by_time);
}

/* By CTA, and then by the fields of LOG_ORDER from `shift` up. */
static int by_fields(Run x, Run y, int shift) {
    COMPARE(x.entries->words[LOG_CTA], y.entries->words[LOG_CTA]);
    COMPARE(x.entries->words[LOG_ORDER] >> shift, y.entries->words[LOG_ORDER] >> shift);
    return 0;
}

/* A thread that aborts does not stop the others at once, but the program is over for them too. */
static void drop_late_prints(Reader *prints, const Reader *aborts) {
    size_t kept = 0, next = 0;
    for (size_t i = 0; i < prints->run_count; i++) {
        Run print = prints->runs[i];
        while (next < aborts->run_count &&
               by_fields(aborts->runs[next], print, LOG_SECTION_SHIFT) < 0)
            next++;
        if (next == aborts->run_count || by_fields(aborts->runs[next], print, LOG_STEP_SHIFT) >= 0)
            prints->runs[kept++] = print;
    }
    prints->run_count = kept;
}

/* ---- Writing ---- */

static bool is_value(const Reader *r, uint32_t label) {
    return label < r->plan->label_count && r->plan->labels[label].kind == PLAN_LABEL_VALUE;
}

/* Copies the value's elements to `bits`, and says whether it has them all. The entries before
 * `*next` are those of earlier values. */
static bool take_value(const Reader *r, Run run, uint32_t label, size_t *next) {
    size_t count = 0;
    for (; *next < run.count && run.entries[*next].label <= label; ++*next)
        if (run.entries[*next].label == label)
            r->bits[count++] = run.entries[*next].words[LOG_VALUE];
    return count == tx_shown_elements(&r->plan->labels[label]);
}

static bool is_whole(const Reader *r, Run run) {
    size_t next = 0;
    for (uint32_t label = run.entries->message + 1; is_value(r, label); label++)
        if (!take_value(r, run, label, &next)) return false;
    return true;
}

static void write_run(const Reader *r, Run run, FILE *out) {
    const PlanLabel *labels = r->plan->labels;
    size_t next = 0;
    fputs(labels[run.entries->message].name, out);
    for (uint32_t label = run.entries->message + 1; is_value(r, label); label++) {
        if (take_value(r, run, label, &next))
            tx_write_value(out, &labels[label], r->bits);
        else
            fputs("(not recorded)", out);
        fputs(labels[label].name, out);
    }
}

static void write_prints(const Reader *r, FILE *out) {
    for (size_t i = 0; i < r->run_count; i++)
        if (is_whole(r, r->runs[i])) write_run(r, r->runs[i], out);
    if (r->count > r->room)
        fprintf(out,
                "note: %s printed more than a launch can hold, so messages are missing above; "
                "they and their numbers come to %" PRIu64 ", and the limit is %" PRIu64 "\n",
                r->plan->name, r->count, r->room);
}

static void write_abort(const Reader *r, FILE *out) {
    size_t index = 0;
    while (index < r->run_count && !is_whole(r, r->runs[index])) index++;
    Run run = r->runs[index < r->run_count ? index : 0];
    const char *location = r->plan->labels[run.entries->message].location;
    uint64_t cta = run.entries->words[LOG_CTA];
    fprintf(out, "%s: error: ", location);
    write_run(r, run, out);
    fprintf(out, "\n%s: note: in thread %u of CTA ", location,
            (uint16_t)run.entries->words[LOG_ORDER]);
    if (cta >> LOG_Y_SHIFT)
        fprintf(out, "(%u, %u, %u)", (uint32_t)cta, (uint16_t)(cta >> LOG_Y_SHIFT),
                (uint16_t)(cta >> LOG_Z_SHIFT));
    else
        fprintf(out, "%u", (uint32_t)cta);
}

static bool write_text(void (*writer)(const Reader *, FILE *), const Reader *r, char **text) {
    if (r->run_count == 0) return true;
    size_t size;
    FILE *out = open_memstream(text, &size);
    if (!out) return false;
    writer(r, out);
    bool failed = ferror(out);
    return fclose(out) == 0 && !failed;
}

static bool open_reader(Reader *r, LogEntries log) {
    size_t count = log.count < log.room ? log.count : log.room;
    *r = (Reader){.plan = log.plan, .count = log.count, .room = log.room};
    if (count == 0) return true;
    r->entries = calloc(count, sizeof(Entry));
    r->runs = calloc(count, sizeof(Run));
    r->bits = calloc(count, sizeof(uint64_t));
    if (!r->entries || !r->runs || !r->bits) return false;
    collect_entries(r, log.words, count);
    find_runs(r);
    return true;
}

static void close_reader(Reader *r) {
    free(r->entries);
    free(r->runs);
    free(r->bits);
}

tirx_error *tx_read_messages(LogEntries prints, LogEntries aborts, char **printed, char **aborted) {
    Reader of_prints = {0}, of_aborts = {0};
    *printed = *aborted = NULL;
    bool has_memory = open_reader(&of_prints, prints) && open_reader(&of_aborts, aborts);
    if (has_memory) drop_late_prints(&of_prints, &of_aborts);
    has_memory = has_memory && write_text(write_prints, &of_prints, printed) &&
                 write_text(write_abort, &of_aborts, aborted);
    close_reader(&of_prints);
    close_reader(&of_aborts);
    return has_memory ? NULL : tx_fail_no_memory();
}
