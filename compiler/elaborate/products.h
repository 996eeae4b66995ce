/* products.h: fuses a sum with a product that is written in it. */
#ifndef TX_ELABORATE_PRODUCTS_H
#define TX_ELABORATE_PRODUCTS_H

#include "elaborate/elaborator.h"

/* `node` is `left op right` or `left op= value`, and `result` what tx_binary made of it. */
Value tx_fuse_written_product(Elaborator *el, const Node *node, Value result);

#endif
