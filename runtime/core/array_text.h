/* array_text.h: a printed value, as str() gives a NumPy array or scalar under default options. */
#ifndef TX_CORE_ARRAY_TEXT_H
#define TX_CORE_ARRAY_TEXT_H

#include "format/plan.h"

#include <stdio.h>

/* How many of the value's elements are shown. */
size_t tx_shown_elements(const PlanLabel *value);

/* `bits` has a word for each of those, in row-major order. */
void tx_write_value(FILE *out, const PlanLabel *value, const uint64_t *bits);

#endif
