/* job.h: one load or launch. It composes reports, and an error leaves it by a long jump, so all
 * that a job allocates comes from arenas that the catching side frees. */
#ifndef SIM_JOB_H
#define SIM_JOB_H

#include <cuda.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "tirx/sim.h"

#define PRINTF(format_index) __attribute__((format(printf, format_index, format_index + 1)))
#define COUNT_OF(array) (sizeof(array) / sizeof *(array))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define ROUND_UP(value, unit) (((value) + (unit)-1) / (unit) * (unit))

typedef struct {
    jmp_buf escape;
    CUresult status;
    tirx_sim_report_handler *handler;
    void *user;
    char report[16384];
    size_t length;
} Job;

/* Appends to the report. Text that does not fit is dropped. */
PRINTF(2) void tx_say(Job *job, const char *format, ...);
void tx_vsay(Job *job, const char *format, va_list arguments);
void tx_emit(Job *job, tirx_sim_severity severity);
/* Leaves the job, with the report as its error. */
_Noreturn void tx_fail(Job *job, CUresult status);
/* Emits the error, if the job failed, and gives its status. */
CUresult tx_end_job(Job *job);

/* A few words that are returned by value, for use as an argument: `tx_who(warp).text`. */
typedef struct {
    char text[256];
} Phrase;

PRINTF(1) Phrase tx_phrase(const char *format, ...);

typedef struct {
    Job *job; /* fails when memory runs out */
    struct Chunk *chunks;
    char *next;
    size_t left;
} Arena;

/* Zeroed memory that lives as long as the arena. */
void *tx_allocate(Arena *arena, size_t bytes);
char *tx_copy_string(Arena *arena, const char *text, size_t length);
void *tx_reserve(Arena *arena, void *items, uint32_t wanted, uint32_t *capacity, size_t item_bytes);
void tx_free_arena(Arena *arena);

#define NEW(arena, type, count) ((type *)tx_allocate(arena, sizeof(type) * (size_t)(count)))

#define ARRAY(type)               \
    struct {                      \
        type *items;              \
        uint32_t count, capacity; \
    }

#define RESERVE(arena, array, wanted) \
    ((array).items =                  \
         tx_reserve(arena, (array).items, wanted, &(array).capacity, sizeof *(array).items))

/* Grows the array by one item and gives that item's address. */
#define PUSH(arena, array) \
    (RESERVE(arena, array, (array).count + 1), &(array).items[(array).count++])

#endif
