/* path.h: choosing the hardware path that serves a tile op. */
#ifndef TX_PATHS_PATH_H
#define TX_PATHS_PATH_H

#include "ir/builder.h"
#include "ir/scope.h"

typedef struct Lowering Lowering;

/* A tile op in its scope. It need not be in the kernel yet, so a pass can ask "would this work?".
 */
typedef struct Site {
    Kernel *kernel;
    Scope scope;
    Expr *op; /* COPY, COPY_ASYNC, GEMM or GEMM_ASYNC, on views whose buffers have layouts */
    Loc loc;
} Site;

typedef struct Path {
    const char *name; /* as `dispatch=` spells it */
    /* Whether it works through the async proxy, which sees ordinary writes only after a fence. */
    bool uses_async_proxy;
    /* NULL if the path can serve the site, else the rule that the site breaks, and what would
     * work. Changes nothing. */
    const char *(*refusal)(const Site *site);
    /* Emits the op at the lowering's builder, for all threads of the scope to run. A synchronous
     * op is then done for each thread; tx_insert_barriers has seen to the order between threads. */
    void (*emit)(Lowering *l, const Site *site);
} Path;

Site tx_site(Kernel *kernel, const Stmt *s);
/* The path that `dispatch=` names, or else the first that serves; NULL if there is none. */
const Path *tx_find_path(const Site *site);
/* The same, but fails with each path tried and the rule that it broke. */
const Path *tx_select_path(const Site *site);

/* Emits what makes the simulator fault if the element is outside its edges. */
void tx_note_element(Builder *b, const View *element);
void tx_check_edges(Kernel *kernel); /* before anything is lowered */

#endif
