/* job.c: report text, failure and arenas. */
#include "support/job.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CHUNK_BYTES = 32768, ALIGNMENT = 32 };

struct Chunk {
    struct Chunk *previous;
};

void tx_vsay(Job *job, const char *format, va_list arguments) {
    size_t room = sizeof job->report - job->length;
    int length = vsnprintf(job->report + job->length, room, format, arguments);
    if (length > 0) job->length += MIN((size_t)length, room - 1);
}

void tx_say(Job *job, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    tx_vsay(job, format, arguments);
    va_end(arguments);
}

void tx_emit(Job *job, tirx_sim_severity severity) {
    if (job->length) job->report[job->length - 1] = '\n'; /* even if it was cut short */
    if (job->handler)
        job->handler(job->user, severity, job->report);
    else
        fputs(job->report, stderr);
    job->length = 0;
}

void tx_fail(Job *job, CUresult status) {
    job->status = status;
    longjmp(job->escape, 1);
}

CUresult tx_end_job(Job *job) {
    if (job->status) tx_emit(job, TIRX_SIM_ERROR);
    return job->status;
}

Phrase tx_phrase(const char *format, ...) {
    Phrase phrase;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(phrase.text, sizeof phrase.text, format, arguments);
    va_end(arguments);
    return phrase;
}

static char *add_chunk(Arena *arena, size_t bytes) {
    struct Chunk *chunk = calloc(1, sizeof *chunk + ALIGNMENT + bytes);
    if (!chunk) {
        arena->job->length = 0;
        tx_say(arena->job, "error: the simulator ran out of memory\n");
        tx_fail(arena->job, CUDA_ERROR_OUT_OF_MEMORY);
    }
    chunk->previous = arena->chunks;
    arena->chunks = chunk;
    char *start = (char *)(chunk + 1);
    return start + -(uintptr_t)start % ALIGNMENT;
}

void *tx_allocate(Arena *arena, size_t bytes) {
    bytes = ROUND_UP(MAX(bytes, 1), ALIGNMENT);
    if (bytes > CHUNK_BYTES / 4) return add_chunk(arena, bytes);
    if (bytes > arena->left) {
        arena->next = add_chunk(arena, CHUNK_BYTES);
        arena->left = CHUNK_BYTES;
    }
    arena->next += bytes;
    arena->left -= bytes;
    return arena->next - bytes;
}

char *tx_copy_string(Arena *arena, const char *text, size_t length) {
    return memcpy(tx_allocate(arena, length + 1), text, length);
}

void *tx_reserve(Arena *arena, void *items, uint32_t wanted, uint32_t *capacity,
                 size_t item_bytes) {
    if (wanted <= *capacity) return items;
    uint32_t grown = MAX(wanted, MAX(4, 2 * *capacity));
    void *moved = tx_allocate(arena, grown * item_bytes);
    if (items) memcpy(moved, items, *capacity * item_bytes);
    *capacity = grown;
    return moved;
}

void tx_free_arena(Arena *arena) {
    struct Chunk *chunk = arena->chunks; /* the arena may itself live in one of them */
    *arena = (Arena){.job = arena->job};
    while (chunk) {
        struct Chunk *previous = chunk->previous;
        free(chunk);
        chunk = previous;
    }
}
