/* errata.h: keeps PTX clear of what some versions of ptxas compile wrongly. */
#ifndef TX_BACKEND_ERRATA_H
#define TX_BACKEND_ERRATA_H

#include "support/text.h"

/* Appends the text of one kernel, with the same meaning. */
void tx_append_safe_ptx(Text *out, const char *text, const char *end);

#endif
