/* dependence.h: the order that a sequential kernel's statements must keep. */
#ifndef TX_ANALYSIS_DEPENDENCE_H
#define TX_ANALYSIS_DEPENDENCE_H

#include "analysis/access.h"

/* Of a COPY, or of an ATOMIC_ADD of a tile. */
static inline const View *tx_dst_of(const Stmt *s) {
    return tx_view_operand(s->value, COPY_DST);
}

static inline const View *tx_src_of(const Stmt *s) {
    return tx_view_operand(s->value, COPY_SRC);
}

/* The buffer that an operand of the statement's op is a view of. */
static inline Buffer *tx_operand_buffer(const Stmt *s, int operand) {
    return tx_view_operand(s->value, operand)->buffer;
}

bool tx_mentions_here(const Stmt *s, const Buffer *buffer); /* not in its blocks */

/* The rest look at whole statements, with the blocks under them. */

/* Whether `a` ends before `b` begins, in source order. */
bool tx_precedes(const Stmt *a, const Stmt *b);
/* The breaks and continues that leave the statement, itself included. */
StmtList tx_exits(Job *job, Stmt *s);
bool tx_has_op(const Stmt *s, Op op);

bool tx_mentions(Stmt *s, const Buffer *buffer);
bool tx_mentions_var(const Stmt *s, const Var *var);
bool tx_writes(Job *job, Stmt *s, const Buffer *buffer);
/* Whether one writes or declares a buffer or a variable that the other uses. */
bool tx_depends(Job *job, Stmt *a, Stmt *b);

/* Whether what an on-chip buffer holds at that point may still be read. */
bool tx_is_live_before(Kernel *kernel, Stmt *s, const Buffer *buffer);
bool tx_is_live_after(Kernel *kernel, Stmt *s, const Buffer *buffer);

/* Whether, by this statement alone, the CTA may order its accesses to tensors with another CTA's.
 * Without such a signal, no tile that this CTA reads is written by another. */
bool tx_is_signal(Job *job, Stmt *s);
const Stmt *tx_find_signal(Job *job, const Block *block); /* or NULL */
/* A write under `root` (NULL: the kernel) that may run before `reader` and change what it reads. */
const Stmt *tx_find_earlier_write(Kernel *kernel, const Stmt *root, Stmt *reader, const View *view);
/* A statement that takes the buffer's address, after which no analysis sees its accesses. */
const Stmt *tx_find_address(const Kernel *kernel, const Buffer *buffer);

int tx_line_of(const Stmt *s); /* for diagnostics */

#endif
