/* scope.h: which threads run a statement. */
#ifndef TX_IR_SCOPE_H
#define TX_IR_SCOPE_H

#include "ir/ir.h"

typedef struct Scope {
    const Stmt *owner; /* the innermost ROLE, EACH or ONE; NULL for the whole CTA */
    const Stmt *role;  /* NULL outside any */
    int threads;
    int instances; /* how many groups of that size run it side by side */
} Scope;

Scope tx_scope_in(const Kernel *kernel, const Block *block);
Scope tx_scope_of(const Kernel *kernel, const Stmt *s); /* of the block that holds it */
/* The threads of the role, or of the CTA outside any: what thread_id() counts. */
int tx_role_threads(const Kernel *kernel, Scope scope);
/* A value at this level or a wider one is the same in all threads of the scope. */
Level tx_scope_level(Scope scope);
int tx_level_threads(Level level); /* of a warpgroup, a warp or a thread */
const char *tx_level_name(Level level);

/* Whether a local array stands in the statement as a tile: each thread then runs it alone. */
bool tx_is_per_thread(const Stmt *s);
bool tx_is_message(const Stmt *s); /* a PRINT or an ABORT */
/* Whether each thread can read all of a tile by itself. */
bool tx_is_addressable(const Expr *tile);
/* Whether all threads of the scope must reach the statement together. */
bool tx_is_collective(const Stmt *s);

#endif
