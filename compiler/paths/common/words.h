/* words.h: a fragment's registers as the 32-bit words in which instructions take them. `indices`
 * numbers a word's elements within the placement, the low one first. */
#ifndef TX_PATHS_COMMON_WORDS_H
#define TX_PATHS_COMMON_WORDS_H

#include "paths/lowering.h"

/* An index of -1 gives zero bits. */
Expr *tx_gather_word(Builder *b, const View *view, const Placement *at, const int *indices);
void tx_scatter_word(Builder *b, const View *view, const Placement *at, const int *indices,
                     Expr *word);

#endif
