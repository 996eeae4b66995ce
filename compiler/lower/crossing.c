/* crossing.c: whether what threads write to a tensor may reach another CTA through an mbarrier.
 *
 * Only then do a kernel's mbarriers need the scope of the cluster, which costs a memory fence at
 * each arrival. The barriers of a multicast pipeline order shared memory alone, and must stay
 * cheap.
 */
#include "analysis/access.h"
#include "lower/driver.h"

typedef struct Use {
    bool is_read, is_overwritten;
    const Stmt *writer; /* the first by threads */
    bool has_several_writers;
} Use;

typedef struct Search {
    const bool *is_own; /* by variable */
    bool found;
} Search;

static bool find_own_number(void *context, Expr *e) {
    Search *search = context;
    search->found |= e->op == OP_CTA_ID || e->op == OP_CLUSTER_RANK ||
                     (e->op == OP_VAR && search->is_own[e->var->id]);
    return !search->found;
}

/* By variable: whether it is computed from the CTA's own number. */
static bool *find_own_variables(const Kernel *kernel) {
    bool *is_own = NEW_ARRAY(kernel->job, bool, kernel->var_count);
    TX_EACH_STMT (s, &kernel->body) {
        Search search = {is_own, false};
        if (s->var) tx_visit_stmt(s, find_own_number, &search);
        if (search.found) is_own[s->var->id] = true;
    }
    return is_own;
}

static bool is_own_part(const bool *is_own, const View *view) {
    Search search = {is_own, false};
    for (int d = 0; d < view->buffer->shape.rank; d++)
        tx_visit(view->start[d], find_own_number, &search);
    return search.found;
}

static bool is_at_one_place(const Stmt *x, const Stmt *y) {
    return x->loc.source == y->loc.source && x->loc.begin == y->loc.begin;
}

/* By buffer. What an engine writes is no matter here, since no barrier orders it. */
static Use *list_uses(const Kernel *kernel, AccessList accesses) {
    const bool *is_own = find_own_variables(kernel);
    Use *uses = NEW_ARRAY(kernel->job, Use, kernel->buffers.count);
    for (const Access *a = accesses.at; a != VEC_END(&accesses); a++) {
        Use *use = &uses[a->view->buffer->id];
        bool only_adds = a->writes && a->stmt->kind == STMT_EVAL &&
                         (tx_is_op(a->stmt, OP_ATOMIC_ADD) || tx_is_reducing_copy(a->stmt->value));
        use->is_read |= a->reads && !only_adds;
        if (!a->writes || tx_is_op(a->stmt, OP_COPY_ASYNC)) continue;
        use->is_overwritten |= !only_adds;
        use->has_several_writers |= (use->writer && !is_at_one_place(use->writer, a->stmt)) ||
                                    !is_own_part(is_own, a->view);
        if (!use->writer) use->writer = a->stmt;
    }
    return uses;
}

static bool is_signal(const Stmt *s) {
    return tx_is_op(s, OP_ARRIVE) || tx_is_op(s, OP_MEET);
}

/* Whether a thread that runs the statement may go on to signal a barrier. */
static bool precedes_signal(const Kernel *kernel, const Stmt *s) {
    const Stmt *role = tx_enclosing(s, STMT_ROLE);
    while (tx_enclosing_loop(s)) s = tx_enclosing_loop(s);
    while (s && !is_signal(s)) {
        bool is_other_role = role && s->kind == STMT_ROLE;
        s = (is_other_role ? tx_skip_stmt : tx_next_stmt)(&kernel->body, s);
    }
    return s != NULL;
}

bool tx_tensors_cross_barriers(Kernel *kernel) {
    AccessList accesses = tx_block_accesses(kernel->job, &kernel->body);
    const Use *uses = list_uses(kernel, accesses);
    for (const Access *a = accesses.at; a != VEC_END(&accesses); a++) {
        const Buffer *tensor = a->view->buffer;
        Use use = uses[tensor->id];
        bool is_shared = (use.is_read && tx_may_change(tensor)) ||
                         (use.is_overwritten && use.has_several_writers);
        if (tensor->space == SPACE_GLOBAL && is_shared && precedes_signal(kernel, a->stmt))
            return true;
    }
    return false;
}
