/* ptx_text.h: finds the instructions in the PTX text of one kernel, inline PTX included. */
#ifndef TX_BACKEND_PTX_TEXT_H
#define TX_BACKEND_PTX_TEXT_H

#include "support/job.h"

/* Part of the text. */
typedef struct PtxSpan {
    const char *at;
    int size;
} PtxSpan;

typedef struct PtxName {
    PtxSpan text;
    int number;  /* the same wherever it stands, and below the reader's `numbers` */
    int operand; /* that it stands in */
} PtxName;

typedef struct PtxInstruction {
    PtxSpan text;          /* from the guard to the semicolon */
    PtxSpan guard;         /* `@!%p1`, or empty */
    PtxSpan opcode;        /* with its modifiers: `max.s32` */
    VEC(PtxSpan) operands; /* `%r1`, `-4`, `{%r1, %r2}` or `[%rd1+8]` */
    VEC(PtxName) names;    /* the registers and symbols in them */
} PtxInstruction;

/* Start one with `job`, `at` and `end`. Setting `at` back reads the text again. */
typedef struct PtxReader {
    Job *job;
    const char *at, *end;
    int numbers;    /* given out so far; the caller may take some too */
    PtxName *table; /* open addressing, at most half full */
    size_t table_count, table_capacity;
    PtxInstruction instruction;
} PtxReader;

/* The next instruction, which lasts until the next call, or NULL at the end. It takes any text:
 * what is malformed is left for ptxas to report. */
const PtxInstruction *tx_next_ptx(PtxReader *r);
bool tx_ptx_is(PtxSpan span, const char *text);
bool tx_ptx_starts(PtxSpan span, const char *prefix);

#endif
