/* access.h: the regions of buffers that statements read and write. */
#ifndef TX_ANALYSIS_ACCESS_H
#define TX_ANALYSIS_ACCESS_H

#include "ir/walk.h"

typedef struct Access {
    Stmt *stmt;
    const View *view;
    bool reads, writes;
} Access;

typedef VEC(Access) AccessList;

/* Appends the statement's own accesses, barriers aside. A view whose address is taken counts as
 * read and written. */
void tx_stmt_accesses(Job *job, Stmt *s, AccessList *accesses);
/* The same for the statement and everything under it, in source order. */
void tx_tree_accesses(Job *job, Stmt *s, AccessList *accesses);
/* As a new list: those of a statement and everything under it, or of a whole block. */
AccessList tx_accesses(Job *job, Stmt *s);
AccessList tx_block_accesses(Job *job, const Block *block);

/* Whether two views may share a byte, when each variable has one value in both. */
bool tx_may_overlap(Builder *b, const View *x, const View *y);
/* The same, when `x` is from an earlier iteration of `loop` than `y`. */
bool tx_may_overlap_across(Builder *b, const Stmt *loop, const View *x, const View *y);
/* Whether `outer` surely holds every element of `inner`. */
bool tx_covers(Builder *b, const View *outer, const View *inner);

/* Sets is_read, is_written and is_atomic of the kernel's tensors. */
void tx_mark_tensor_uses(Kernel *kernel);

#endif
