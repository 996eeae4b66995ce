/* job.h: the state of one compilation: its memory, its diagnostics and its way out.
 *
 * Everything is allocated from the job and freed with it, so a failure may jump out of any depth
 * without leaking. Never jump across LLVM's frames or a caller's. */
#ifndef TX_SUPPORT_JOB_H
#define TX_SUPPORT_JOB_H

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TX_PRINTF(string, first) __attribute__((format(printf, string, first)))
#define TX_COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

/* A growable array in the job's memory. A zeroed one is empty. */
#define VEC(T)        \
    struct {          \
        T *at;        \
        int count;    \
        int capacity; \
    }
#define VEC_PUSH(job, vec, ...)                                                                  \
    do {                                                                                         \
        (vec)->at = tx_grow(job, (vec)->at, (vec)->count, &(vec)->capacity, sizeof(*(vec)->at)); \
        (vec)->at[(vec)->count] = (__VA_ARGS__);                                                 \
        (vec)->count++;                                                                          \
    } while (0)
/* An empty one has no memory, and C11 lets nothing be added to a null pointer, not even 0. */
#define VEC_END(vec) ((vec)->count ? (vec)->at + (vec)->count : (vec)->at)

#define NEW(job, T) ((T *)tx_alloc(job, sizeof(T)))
#define NEW_ARRAY(job, T, count) ((T *)tx_alloc(job, sizeof(T) * (size_t)(count)))

typedef struct Source {
    const char *path; /* as diagnostics show it */
    const char *text;
    uint32_t size;
    bool is_stdlib;
    VEC(uint32_t) line_starts;
} Source;

/* A byte range of a source, the inlined call that led there, and the `with region(...)` that it ran
 * in (ir/marks.h). A zeroed Loc is nowhere. */
typedef struct Loc {
    const Source *source;
    uint32_t begin, end;
    const struct Loc *caller;
    const struct Mark *mark;
} Loc;

typedef enum { SEVERITY_ERROR, SEVERITY_WARNING, SEVERITY_REMARK } Severity;

typedef struct Diagnostic {
    Severity severity;
    Loc loc;
    const char *message; /* may have several lines */
} Diagnostic;

typedef enum {
    JOB_OK,
    JOB_SOURCE_ERROR,
    JOB_TOO_LARGE,
    JOB_OUT_OF_MEMORY,
    JOB_INTERNAL_ERROR
} JobStatus;

typedef struct Job {
    struct Chunk *chunks;
    size_t allocated_bytes;
    jmp_buf *escape;
    JobStatus status;
    VEC(Diagnostic) diagnostics;
    bool explain; /* keep remarks */
    Loc subject;  /* the kernel being worked on, which is blamed for passing the memory limit */
} Job;

/* Jobs start zeroed. */
void tx_job_free(Job *job);

/* Calls `work`, and returns false if it ended in tx_fail. Tries nest; an inner one passes running
 * out of memory and internal errors on to the outermost. */
bool tx_try(Job *job, void (*work)(void *), void *context);

void *tx_alloc(Job *job, size_t bytes); /* zeroed */
void *tx_grow(Job *job, void *items, int count, int *capacity, size_t item_bytes);

const Source *tx_source(Job *job, const char *path, const char *text, size_t size, bool is_stdlib);
/* Both count from 1; a column counts characters. */
void tx_loc_position(Loc loc, int *line, int *column);
/* The innermost place on the chain of calls that is outside the stdlib. */
Loc tx_user_loc(Loc loc);
/* That place as "FILE:LINE:COLUMN", or NULL if it is nowhere. */
const char *tx_loc_text(Job *job, Loc loc);

/* A repeat of an earlier diagnostic, as from an unrolled loop, is dropped. */
void tx_error(Job *job, Loc loc, const char *format, ...) TX_PRINTF(3, 4);
void tx_warning(Job *job, Loc loc, const char *format, ...) TX_PRINTF(3, 4);
/* A decision of the compiler's, shown under --explain. */
void tx_remark(Job *job, Loc loc, const char *format, ...) TX_PRINTF(3, 4);
/* A remark that the author asked for, which is always kept. */
void tx_tell(Job *job, Loc loc, const char *message);

/* Reports an error and leaves the innermost tx_try. */
_Noreturn void tx_fail(Job *job, Loc loc, const char *format, ...) TX_PRINTF(3, 4);
/* Leaves the innermost tx_try because of an error that was already reported. */
_Noreturn void tx_abandon(Job *job);
/* A broken invariant: the compiler is at fault. */
_Noreturn void tx_internal(Job *job, Loc loc, const char *format, ...) TX_PRINTF(3, 4);

#define TX_ASSERT(job, condition) \
    ((condition) ? (void)0 : tx_internal(job, (Loc){0}, "%s: `%s` failed", __func__, #condition))

/* "FILE:LINE:COLUMN: error: ...", the source line, a caret, and the chain of inlined calls. */
const char *tx_render_diagnostic(Job *job, const Diagnostic *diagnostic);

#endif
