/* output.h: a command's output files appear whole and together, or not at all. */
#ifndef TIRXC_OUTPUT_H
#define TIRXC_OUTPUT_H

#include <stdbool.h>
#include <stdio.h>

/* Opens a temporary file that will become `path`. "-" is standard output, and a device or a pipe
 * is written directly. If the command exits before output_commit, the temporary is removed. */
FILE *output_open(const char *path);

/* Checks that every write succeeded, then gives the files their names. */
void output_commit(void);

/* Removes what has not been committed. A signal handler may call it. */
void output_discard(void);

/* Whether both paths name one existing regular file. */
bool output_is_same_file(const char *a, const char *b);

#endif
