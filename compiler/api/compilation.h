/* compilation.h: one run of the compiler, from source text to the output that was asked for. */
#ifndef TX_API_COMPILATION_H
#define TX_API_COMPILATION_H

#include "api/options.h"
#include "backend/ptxas.h"

enum { TX_MAX_SOURCE_BYTES = 16 << 20 };

typedef struct Compilation {
    Job job;
    const tirx_options *options;
    Stop *stop; /* NULL unless the caller can stop it */
    const Source *source;
    Assembler assembler; /* empty for an output that needs none */

    Bytes output;
    VEC(const Source *) imports;
    StringList absent_files; /* where an import was looked for in vain */
    bool lacks_cubin;
    tirx_status failure; /* where the fault is not the program's or the compiler's */

    /* Outside the job's memory. */
    Machine machine;
    void *module_file;
} Compilation;

/* Reports an error that has no place in the source, and leaves the job. */
_Noreturn void tx_give_up(Compilation *c, tirx_status failure, const char *message);
void tx_check_options(Compilation *c);
void tx_compile(Compilation *c);
/* The kernels without their bodies, for the first architecture. */
Program tx_elaborate_constants(Compilation *c);
void tx_show_layout(Compilation *c, const tirx_layout_query *query);
void tx_compilation_free(Compilation *c);

#endif
