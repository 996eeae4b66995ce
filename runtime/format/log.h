/* log.h: what `print` and `abort` leave in a kernel's log workspace, a u64[words].
 *
 *     | header | LOG_ABORT_ENTRIES entries of aborts | entries of prints, as many as fit |
 *
 * The text stays in the plan's labels. Each time a message runs, one thread, its leader, appends an
 * entry for it and for each of its scalars. The threads that hold its tiles append an entry for
 * each element that is shown. Nothing orders those, but one element always comes from one thread,
 * so the n-th entry of each belongs to the message's n-th run. */
#ifndef TX_FORMAT_LOG_H
#define TX_FORMAT_LOG_H

#include <stdint.h>

/* The counts take in the entries that did not fit. */
enum { LOG_PRINT_COUNT, LOG_ABORT_COUNT, LOG_HEADER_WORDS = 4 };

enum {
    LOG_CTA,   /* x | y << LOG_Y_SHIFT | z << LOG_Z_SHIFT */
    LOG_ORDER, /* section << LOG_SECTION_SHIFT | step << LOG_STEP_SHIFT | the leader's thread */
    LOG_VALUE, /* its bits */
    LOG_TAG,   /* (label + 1) << LOG_LABEL_SHIFT | the element's place among those shown */
    LOG_ENTRY_WORDS
};

/* A section is a role, or the code between roles. A step counts the statements with a print in
 * them that its threads have begun together. */
enum { LOG_Y_SHIFT = 32, LOG_Z_SHIFT = 48, LOG_SECTION_SHIFT = 48, LOG_STEP_SHIFT = 16 };
enum { LOG_LABEL_SHIFT = 32 };

enum { LOG_ABORT_ENTRIES = 1 << 14, LOG_PRINT_ENTRIES = 1 << 19 };
enum { LOG_FIRST_PRINT_WORD = LOG_HEADER_WORDS + LOG_ABORT_ENTRIES * LOG_ENTRY_WORDS };

/* As in NumPy, a larger tile shows only the ends of each axis. */
enum { LOG_WHOLE_ELEMENTS = 1000, LOG_END_ELEMENTS = 3 };

static inline int64_t tx_shown_extent(int64_t extent, int64_t elements) {
    return elements > LOG_WHOLE_ELEMENTS && extent > 2 * LOG_END_ELEMENTS ? 2 * LOG_END_ELEMENTS
                                                                          : extent;
}

#endif
