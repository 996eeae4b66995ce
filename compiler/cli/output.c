/* output.c: writes beside the target and renames, which replaces a file in one step. */
#define _XOPEN_SOURCE 700 /* realpath */
#include "output.h"

#include "cli.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct Output {
    struct Output *next;
    FILE *file;
    const char *path; /* as the user gave it */
    char *resolved;   /* the same without links, if it exists: a link to it must stay a link */
    char *temporary;  /* null if the file is written directly */
} Output;

static Output *volatile pending;

void output_discard(void) {
    for (const Output *output = pending; output; output = output->next)
        if (output->temporary) unlink(output->temporary);
}

static noreturn void fail_to_write(const Output *output) {
    cli_fail(EXIT_INPUT, "cannot write %s: %s", output->path, strerror(errno));
}

static const char *target(const Output *output) {
    return output->resolved ? output->resolved : output->path;
}

static mode_t default_mode(void) {
    mode_t mask = umask(0);
    umask(mask);
    return 0666 & ~mask;
}

static FILE *open_temporary(Output *output, mode_t mode) {
    static const char name[] = ".tirxc-XXXXXX";
    output->resolved = realpath(output->path, NULL);
    const char *slash = strrchr(target(output), '/');
    size_t dir_length = slash ? (size_t)(slash + 1 - target(output)) : 0;
    output->temporary = cli_allocate(dir_length + sizeof name, 1);
    memcpy(output->temporary, target(output), dir_length);
    memcpy(output->temporary + dir_length, name, sizeof name);
    int descriptor = mkstemp(output->temporary);
    if (descriptor < 0) return NULL;
    fchmod(descriptor, mode); /* some file systems have no modes */
    return fdopen(descriptor, "wb");
}

FILE *output_open(const char *path) {
    if (strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0) return stdout;
    if (!pending) atexit(output_discard);
    Output *output = cli_allocate(1, sizeof *output);
    *output = (Output){.next = pending, .path = path};
    pending = output;
    struct stat existing;
    if (stat(path, &existing) != 0)
        output->file = errno == ENOENT && *path ? open_temporary(output, default_mode()) : NULL;
    else if (!S_ISREG(existing.st_mode))
        output->file = fopen(path, "wb");
    else if (access(path, W_OK) == 0)
        output->file = open_temporary(output, existing.st_mode & 0777);
    if (!output->file) fail_to_write(output);
    return output->file;
}

void output_commit(void) {
    for (const Output *output = pending; output; output = output->next)
        if (fflush(output->file) != 0 || ferror(output->file) || fclose(output->file) != 0)
            fail_to_write(output);
    while (pending) {
        Output *output = pending;
        if (output->temporary && rename(output->temporary, target(output)) != 0)
            fail_to_write(output);
        pending = output->next;
        free(output->resolved);
        free(output->temporary);
        free(output);
    }
}

bool output_is_same_file(const char *a, const char *b) {
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && S_ISREG(first.st_mode) &&
           first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}
