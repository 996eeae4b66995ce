/* knowledge.h: what ranges.c knows of integers at the place that it has reached, and what it learns
 * from assignments and conditions. Every change goes on a trail, from which it can be taken back.
 */
#ifndef TX_ANALYSIS_KNOWLEDGE_H
#define TX_ANALYSIS_KNOWLEDGE_H

#include "analysis/ranges.h"

typedef struct Known {
    Facts range;
    /* What a variable was last given, and when on the clock. A condition on its operands, or on the
     * variable, then tells of the other. NULL where paths with different ones have met. */
    Expr *definition;
    int64_t defined_at;
} Known;

/* For a variable, a thread number, or a stable expression that a condition names. */
typedef struct Slot {
    Known now;
    int64_t set_at; /* the latest time on any path */
    int64_t stamp;  /* marks it during a join */
    Known other;    /* likewise */
} Slot;

typedef struct Change {
    Slot *slot;
    Known known;
} Change;

struct Ranges {
    Kernel *kernel;
    Slot *vars; /* by id */
    Slot thread, warp;
    struct Entry **buckets;
    uint32_t bucket_mask;
    VEC(Change) trail; /* what was known before */
    bool is_dead;      /* no thread gets here */
    int64_t clock;
    int64_t as_of; /* when the expression in hand was computed; a definition's is in the past */
    int steps;
};

Ranges *tx_new_ranges(Kernel *kernel);
void tx_know(Ranges *r, Slot *slot, Known known);
void tx_know_assigned(Ranges *r, Slot *slot, Facts range, Expr *definition);
void tx_forget_since(Ranges *r, int mark); /* an earlier length of the trail */
/* Takes in a condition, which may be NULL, and sets is_dead if it cannot be so. */
void tx_assume(Ranges *r, Expr *condition, bool holds);
/* Narrows a variable by what is now known of its definition's operands. In
 * `next = stage + 1; if stage == 3: next = 0`, the way around the branch bounds `next` too. */
void tx_reconsider(Ranges *r, Slot *slot);

bool tx_is_whole_number(const Expr *e); /* an integer or bool scalar */
bool tx_is_moderate(Facts x);           /* far from the ends of an i64 */
bool tx_facts_equal(Facts x, Facts y);
Facts tx_facts_meet(Facts x, Facts y); /* empty if min > max */

#endif
