/* system.h: the files and the child process that a compilation needs. */
#ifndef TX_BACKEND_SYSTEM_H
#define TX_BACKEND_SYSTEM_H

#include "backend/stop.h"

typedef struct Bytes {
    const char *data; /* followed by a zero byte */
    size_t size;
} Bytes;

/* Each returns 0 or an errno value. None leaves a file open or a child running if the job ends. */

/* EFBIG for a file of more than `limit` bytes. */
int tx_read_bytes(Job *job, const char *path, size_t limit, Bytes *bytes);
int tx_write_bytes(const char *path, Bytes bytes);
/* Runs argv[0], without a shell, until it ends. `*exit_status` is negative for a signal.
 * Call it within an errand of `stop`, which may be NULL. */
int tx_run_program(Stop *stop, const char *const *argv, const char *log_path, int *exit_status);

const char *tx_error_text(Job *job, int error);
/* Of the file that holds this code; NULL if it is not known. */
const char *tx_library_path(Job *job);
/* An environment variable; NULL if it is unset or empty. */
const char *tx_environment(const char *name);

#endif
