/* uniformity.h: which threads agree on a value, and on reaching a statement. */
#ifndef TX_ANALYSIS_UNIFORMITY_H
#define TX_ANALYSIS_UNIFORMITY_H

#include "ir/scope.h"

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
