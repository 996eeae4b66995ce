/* foresight.h: what a launch can know of a kernel's integers, line by line.
 *
 * It knows what is computed from parameters and dimensions alone, and follows that through
 * variables until a loop or a condition of the device's sets them. Walk the statements in order. */
#ifndef TX_ELABORATE_FORESIGHT_H
#define TX_ELABORATE_FORESIGHT_H

#include "ir/builder.h"

/* A name for a value that the launch knows: a LET of the kernel, or one state of a variable. */
typedef struct KnownName {
    Var *var;
    Loc loc;
} KnownName;

/* What is known of a variable. A zeroed one knows nothing. */
typedef struct Belief {
    Var *var;
    Expr *value;
    Expr *may_be[2]; /* of a bool: what must hold if it is false, or true */
    int changes;     /* how often it has been set */
} Belief;

typedef VEC(Belief) BeliefList;

typedef struct Foresight {
    Builder b;
    VEC(KnownName) names; /* each uses only those before it */
    Belief *beliefs;      /* by variable */
    BeliefList replaced;  /* the beliefs that changed, as they were before, in order */
} Foresight;

Foresight tx_begin_foresight(Kernel *kernel);

/* The value over what the launch knows, or NULL. */
Expr *tx_foreseen(Foresight *f, Expr *e);
/* What the launch knows to hold whenever `condition` is `truth`. */
Expr *tx_foreseen_if(Foresight *f, Expr *condition, bool truth);
/* `x or y` for such conditions. It gives True rather than grow large. */
Expr *tx_foreseen_either(Foresight *f, Expr *x, Expr *y);

void tx_foresee_binding(Foresight *f, const Stmt *s);     /* steps over a LET or a SET */
void tx_forget_changes(Foresight *f, const Block *block); /* of the variables that it sets */

/* The two sides of an IF. */
typedef struct Fork {
    Expr *condition, *may_be[2];
    int first_replaced;
    BeliefList if_true;
} Fork;

Fork tx_begin_fork(Foresight *f, Expr *condition);
void tx_fork_else(Foresight *f, Fork *fork);
void tx_end_fork(Foresight *f, const Fork *fork);

#endif
