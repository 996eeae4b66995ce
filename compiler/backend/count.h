/* count.h: counting a kernel's code as it is generated, against the limit of ir/size.h. */
#ifndef TX_BACKEND_COUNT_H
#define TX_BACKEND_COUNT_H

#include "backend/codegen.h"

/* A zeroed one has counted nothing. */
typedef struct CodeSize {
    int size;
    LLVMBasicBlockRef block; /* how far the count has come */
    LLVMValueRef last;
} CodeSize;

/* Adds what has been generated since the last call, which ends with `s`. Fails past the limit. */
void tx_count_code(Codegen *g, CodeSize *code, const Stmt *s);

#endif
