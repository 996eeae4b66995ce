/* messages.h: text with values in it, as `print`, `abort` and a run-time `assert` give. */
#ifndef TX_ELABORATE_MESSAGES_H
#define TX_ELABORATE_MESSAGES_H

#include "elaborate/elaborator.h"

/* Start one as `Message m = {.text = {.job = job}}`. */
typedef struct Message {
    Text text;       /* what follows the last of the pieces */
    ExprList pieces; /* strings and run-time values */
    bool is_static;  /* run-time values are described, and all is text */
} Message;

/* As Python's str() gives it. */
void tx_add_to_message(Elaborator *el, Message *m, Value v);
/* Emits a PRINT or an ABORT. */
void tx_emit_message(Elaborator *el, Message *m, Op op);

/* failures.c */

/* On one line, as a message shows it. */
const char *tx_source_text(Elaborator *el, const Node *node);
/* `sides` are what the test compares, and `remark` is its message; each may be ABSENT. */
void tx_assert_at_run_time(Elaborator *el, const Node *test, Expr *condition, const Value *sides,
                           Value remark);

#endif
