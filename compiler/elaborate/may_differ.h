/* may_differ.h: `@tune(may_differ="Y")` names the outputs in which right candidates differ. */
#ifndef TX_ELABORATE_MAY_DIFFER_H
#define TX_ELABORATE_MAY_DIFFER_H

#include "elaborate/elaborator.h"

/* Whether a keyword argument of `@tune` is that one. */
bool tx_is_may_differ(const Node *definition, const Node *argument);
/* Marks those tensors, once the kernel has its parameters. */
void tx_mark_may_differ(Elaborator *el, const Node *definition);

#endif
