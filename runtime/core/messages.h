/* messages.h: turns the entries of format/log.h into text. */
#ifndef TX_CORE_MESSAGES_H
#define TX_CORE_MESSAGES_H

#include "error.h"
#include "format/plan.h"

/* One of a log's two lists. */
typedef struct {
    const Plan *plan;
    const uint64_t *words;
    uint64_t count, room; /* of entries */
} LogEntries;

/* Gives texts that the caller frees, each null if it has no message. `printed` has all the whole
 * prints, by CTA and then in the program's order, and a note if some are lost. `aborted` has the
 * first abort in that order, with its line and thread; one that is whole goes first. */
tirx_error *tx_read_messages(LogEntries prints, LogEntries aborts, char **printed, char **aborted);

#endif
