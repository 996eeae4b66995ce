/* limits.c: the bounds on compile-time work. Passing one ends the whole elaboration. */
#include <string.h>

#include "elaborate/elaborator.h"

void tx_check_limit(Elaborator *el, int64_t amount, int limit, const char *what) {
    if (amount <= limit) return;
    el->is_stopped = true;
    FAIL(el, "this passes the limit of %d %s", limit, what);
}

void tx_spend(Elaborator *el, int64_t steps) {
    el->steps += steps;
    tx_check_limit(el, el->steps, TX_MAX_STEPS,
                   "compile-time steps: does a loop never end, or unroll where `range` would do?");
    tx_check_limit(
        el, (int64_t)((el->job->allocated_bytes - el->bytes_at_start) >> 20), TX_MAX_WORK_MIB,
        "MiB of compile-time memory: does a loop never end, or unroll where `range` would do?");
}

size_t tx_measure_string(Elaborator *el, const char *string) {
    size_t size = strlen(string);
    tx_spend(el, (int64_t)size / 16);
    return size;
}

void tx_descend(Elaborator *el) {
    tx_spend(el, 1);
    tx_check_limit(el, ++el->at.depth, TX_MAX_EVALUATION_DEPTH,
                   "levels of expressions, statements and inlined calls inside each other");
}

void tx_ascend(Elaborator *el) {
    el->at.depth--;
}
