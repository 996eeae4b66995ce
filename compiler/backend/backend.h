/* backend.h: lowered kernels to LLVM IR and to PTX. paths/lowering.h says what "lowered" leaves. */
#ifndef TX_BACKEND_BACKEND_H
#define TX_BACKEND_BACKEND_H

#include "ir/ir.h"

/* What LLVM holds outside the job's memory. A failure jumps past the backend, so whoever owns the
 * job owns this too: it starts zeroed, and ends with tx_machine_release. */
typedef struct Machine {
    struct LLVMOpaqueContext *context;
    struct LLVMOpaqueTargetMachine *target;
    struct LLVMOpaqueModule *module;
    struct LLVMOpaqueBuilder *builder;
    struct LLVMOpaqueDIBuilder *debug;
    struct LLVMOpaquePassBuilderOptions *pass_options;
    struct LLVMOpaqueMemoryBuffer *output;
    char *message;
    char problem[256]; /* the first error that LLVM reported */
} Machine;

void tx_machine_release(Machine *machine);

/* A parameter of the PTX entry: a tensor's address, a variable fixed at launch or, with neither,
 * the kernel's tensor map `map`. */
typedef struct Argument {
    const Buffer *tensor;
    const Var *var;
    int map;
} Argument;

/* A kernel as the driver sees it. The caller sets `kernel`, and the backend the rest. */
typedef struct Entry {
    Kernel *kernel;
    const char *symbol;
    int min_ctas; /* ptxas leaves registers for so many CTAs an SM; with 0, it chooses */
    VEC(Argument) arguments;
} Entry;

/* The text of one module that holds all the kernels, which are for one architecture. */
const char *tx_generate_llvm(Machine *machine, Entry *entries, int count);
const char *tx_generate_ptx(Machine *machine, Entry *entries, int count);

#endif
