/* scope.h: which threads run a statement, and which of them agree on a value. */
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
/* Whether all threads of the scope must reach the statement together. */
bool tx_is_collective(const Stmt *s);

/* A snapshot: analyse again after adding variables. A load from a uniform address is uniform over
 * the CTA, or over the group of an `each` that declares the buffer; from a tensor that the kernel
 * does not write, over the grid. */
typedef struct Uniformity Uniformity;
const Uniformity *tx_analyze_uniformity(Kernel *kernel);
/* The LET, FOR or EACH that binds a variable; NULL for one that is fixed at launch, or newer. */
Stmt *tx_definition(const Uniformity *u, const Var *var);
Level tx_level_of(const Uniformity *u, Expr *e); /* of a view of a tile: of its indices */
Level tx_view_level(const Uniformity *u, const View *view); /* of its indices and edges */
/* The threads of a group at this level either all reach the statement or all miss it. Looks at
 * the branches, loops and jumps inside `within`, or in the whole kernel if that is NULL. Entering
 * a role or a `one` does not count. */
Level tx_control_level(const Uniformity *u, const Stmt *s, const Stmt *within);
/* The threads of a group at this level that reach a branch or a loop take one way through it. */
Level tx_way_level(const Uniformity *u, const Stmt *s);
/* Whether those of its scope do. */
bool tx_runs_together(const Uniformity *u, const Stmt *s);
/* Whether the threads of the statement's scope either all reach it or all miss it. */
bool tx_is_reached_together(const Uniformity *u, const Stmt *s);

#endif
