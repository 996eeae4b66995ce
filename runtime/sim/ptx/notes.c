/* notes.c: the comments in which a compiler names a kernel's roles, buffers and barriers.
 * docs/simulator.md gives their form. A comment that does not have it is only a comment. */
#include <stdlib.h>

#include "ptx/parser.h"

enum { MOST_FIELDS = 5 };

static int split(char *text, const char *fields[MOST_FIELDS]) {
    int count = 0;
    char *rest;
    for (char *field = strtok_r(text, " \t\r", &rest); field && count < MOST_FIELDS;
         field = strtok_r(NULL, " \t\r", &rest))
        fields[count++] = field;
    return count;
}

static uint32_t number(const char *text) {
    return (uint32_t)strtoul(text, NULL, 10);
}

static void add_note(Arena *arena, Kernel *kernel, const char *fields[], int count) {
    static const char *const kinds[] = {"role", "shared", "barrier", "tmem"};
    for (NoteKind kind = 0; kind < COUNT_OF(kinds); kind++) {
        if (strcmp(fields[0], kinds[kind]) != 0) continue;
        Note note = {kind, tx_copy_string(arena, fields[1], strlen(fields[1])), number(fields[2]),
                     number(fields[3]), count > 4 ? number(fields[4]) : 1};
        if (kind == NOTE_BARRIER) note.slices = note.size, note.size *= 8;
        if (note.slices && note.size >= note.slices) *PUSH(arena, kernel->notes) = note;
    }
}

void tx_attach_notes(Parser *p) {
    Kernel *kernel = NULL;
    for (uint32_t i = 0; i < p->notes.count; i++) {
        const char *fields[MOST_FIELDS], *text = p->notes.items[i].text;
        int count = split(tx_copy_string(p->scratch, text, strlen(text)), fields);
        if (count == 2 && strcmp(fields[0], "kernel") == 0)
            kernel = tx_find_kernel(p->module, fields[1]);
        else if (kernel && count == 3 && strcmp(fields[0], "scatter") == 0 && number(fields[2]))
            *PUSH(&p->module->arena, kernel->scatters) =
                (Scatter){number(fields[1]), number(fields[2])};
        else if (kernel && count >= 4)
            add_note(&p->module->arena, kernel, fields, count);
    }
}
