/* shadows.c: what a thread cannot find in its own registers, it finds in a copy in shared memory.
 *
 *   before: with one(thread): Y[i] = sums[j]
 *   after:  sums_shared = shared(f32[64]); copy(sums_shared, sums)
 *           with one(thread): Y[i] = sums_shared[j]
 *
 * That serves a fragment's elements, its uses in a narrower scope, and slices that start at a
 * run-time place, cut across its layout or pass its edge; likewise for TMEM. The copy is made where
 * the whole declaring scope passes, outside loops where it can be, and is copied back if it was
 * written. */
#include "analysis/uniformity.h"
#include "legalize/steps.h"

/* A copy that stays valid throughout `anchor`. */
typedef struct Shadow {
    const Stmt *anchor;
    const Buffer *buffer;
    Buffer *copy;
} Shadow;

typedef struct Shadower {
    Kernel *kernel;
    Stmt **declarations;
    const Uniformity *uniformity;
    VEC(Shadow) shadows;
} Shadower;

static bool is_uniform(const Shadower *sh, const Stmt *s, const Stmt *declaration) {
    Level needed = tx_scope_level(tx_scope_of(sh->kernel, declaration));
    return tx_control_level(sh->uniformity, s, tx_parent(declaration)) <= needed;
}

static bool has_same_threads(const Shadower *sh, const Stmt *s, const Stmt *declaration) {
    Scope here = tx_scope_of(sh->kernel, s), home = tx_scope_of(sh->kernel, declaration);
    return here.role == home.role && here.threads == home.threads;
}

static bool has_write(const AccessList *accesses, const Buffer *buffer) {
    for (int i = 0; i < accesses->count; i++)
        if (accesses->at[i].writes && accesses->at[i].view->buffer == buffer) return true;
    return false;
}

/* Whether a copy before `anchor` must serve all that is under it, and not just its own operands. */
static bool spans_tree(const Stmt *anchor, const Stmt *s) {
    return anchor != s || s->kind == STMT_WHILE;
}

static bool writes(Job *job, Stmt *s, bool whole_tree, const Buffer *buffer) {
    AccessList accesses = {0};
    (whole_tree ? tx_tree_accesses : tx_stmt_accesses)(job, s, &accesses);
    return has_write(&accesses, buffer);
}

static Stmt *find_anchor(const Shadower *sh, Stmt *s, const Buffer *buffer) {
    Job *job = sh->kernel->job;
    const Stmt *declaration = sh->declarations[buffer->id];
    if (tx_enclosing(s, STMT_ROLE) != tx_enclosing(declaration, STMT_ROLE))
        tx_fail(job, s->loc,
                buffer->space == SPACE_TMEM
                    ? "a role reads and writes the TMEM of `%s` by tiles: copy one to a fragment"
                    : "`%s` is in the registers of the scope that declares it: declare it inside "
                      "this role, or pass it through shared memory",
                buffer->name);
    Stmt *anchor = s;
    while (!has_same_threads(sh, anchor, declaration) || !is_uniform(sh, anchor, declaration))
        anchor = tx_parent(anchor);
    for (Stmt *outer = tx_parent(anchor); outer != tx_parent(declaration);
         outer = tx_parent(outer)) {
        if (writes(job, outer, true, buffer)) break;
        if (tx_is_loop(outer)) anchor = outer;
    }
    return anchor;
}

static Expr *redirect(void *context, Builder *b, Expr *e) {
    const Shadow *shadow = context;
    if (e->op != OP_VIEW || e->view->buffer != shadow->buffer) return e;
    View view = *e->view;
    view.buffer = shadow->copy;
    return tx_view_expr(b, &view);
}

static Shadow make_shadow(Shadower *sh, Stmt *anchor, Buffer *buffer, Loc loc) {
    Builder b = tx_build_before(sh->kernel, anchor);
    b.loc = loc;
    Expr *whole = tx_whole(&b, buffer);
    Expr *copy = tx_temporary(&b, tx_name_after(b.job, whole, "shared"), SPACE_SHARED, whole->type);
    TX_EMIT(&b, OP_COPY, copy, whole);
    tx_remark(b.job, loc, "`%s` is reached through a copy in shared memory", buffer->name);
    return (Shadow){anchor, buffer, copy->view->buffer};
}

static void shadow_for_reading(Shadower *sh, Stmt *s, Stmt *anchor, Buffer *buffer) {
    int i = 0;
    while (i < sh->shadows.count &&
           (sh->shadows.at[i].anchor != anchor || sh->shadows.at[i].buffer != buffer))
        i++;
    if (i == sh->shadows.count) {
        Shadow shadow = make_shadow(sh, anchor, buffer, s->loc);
        VEC_PUSH(sh->kernel->job, &sh->shadows, shadow);
    }
    tx_rewrite_stmt(sh->kernel, s, redirect, &sh->shadows.at[i]);
}

static void use_shadow(Shadower *sh, Stmt *s, Buffer *buffer) {
    Kernel *kernel = sh->kernel;
    Stmt *anchor = find_anchor(sh, s, buffer);
    if (!writes(kernel->job, anchor, spans_tree(anchor, s), buffer)) {
        shadow_for_reading(sh, s, anchor, buffer);
        return;
    }
    Shadow shadow = make_shadow(sh, anchor, buffer, s->loc);
    tx_rewrite_stmt(kernel, anchor, redirect, &shadow);
    TX_EACH_STMT (inner, &anchor->body) tx_rewrite_stmt(kernel, inner, redirect, &shadow);
    TX_EACH_STMT (inner, &anchor->orelse) tx_rewrite_stmt(kernel, inner, redirect, &shadow);
    Builder b = tx_build_after(kernel, anchor);
    TX_EMIT(&b, OP_COPY, tx_whole(&b, buffer), tx_whole(&b, shadow.copy));
}

typedef bool (*ViewTest)(const Shadower *sh, Stmt *s, const View *view);

static Buffer *find_needy(const Shadower *sh, Stmt *s, ViewTest needs_shadow) {
    AccessList accesses = {0};
    tx_stmt_accesses(sh->kernel->job, s, &accesses);
    for (int i = 0; i < accesses.count; i++) {
        const View *view = accesses.at[i].view;
        Space space = view->buffer->space;
        if ((space == SPACE_FRAGMENT || space == SPACE_TMEM) && needs_shadow(sh, s, view))
            return view->buffer;
    }
    return NULL;
}

static bool shadow_all(Kernel *kernel, ViewTest needs_shadow) {
    Shadower sh = {.kernel = kernel, .declarations = tx_declarations(kernel)};
    StmtList stmts = tx_list_stmts(kernel->job, &kernel->body);
    for (int i = 0; i < stmts.count; i++) {
        Stmt *s = stmts.at[i];
        /* An asynchronous op outlives any copy; its path says what it needs. */
        if (s->value && (tx_op_info(s->value->op)->effects & FX_ASYNC)) continue;
        for (Buffer *buffer; (buffer = find_needy(&sh, s, needs_shadow));) {
            if (!sh.uniformity) sh.uniformity = tx_analyze_uniformity(kernel);
            use_shadow(&sh, s, buffer);
        }
    }
    return sh.uniformity != NULL;
}

static bool is_unreachable(const Shadower *sh, Stmt *s, const View *view) {
    if (view->rank == 0 || view->is_clipped || tx_is_per_thread(s)) return true;
    if (view->buffer->space == SPACE_TMEM) return false;
    for (int d = 0; d < view->buffer->shape.rank; d++)
        if (!tx_is_constant(view->start[d], NULL)) return true;
    return !has_same_threads(sh, s, sh->declarations[view->buffer->id]);
}

/* `t[i] = x`, where all threads agree on i and x, is t[:] = where(arange(n) == i, x, t). Through
 * memory, every thread would write the one element. */
static void widen_element_writes(Kernel *kernel) {
    Shadower sh = {.kernel = kernel, .declarations = tx_declarations(kernel)};
    TX_EACH_STMT (s, &kernel->body) {
        const View *view = tx_is_op(s, OP_ASSIGN) ? s->value->args[0]->view : NULL;
        if (!view || view->rank > 0 || view->dtype != view->buffer->dtype) continue;
        if (view->buffer->space != SPACE_FRAGMENT && view->buffer->space != SPACE_TMEM) continue;
        if (!sh.uniformity) sh.uniformity = tx_analyze_uniformity(kernel);
        const Stmt *declaration = sh.declarations[view->buffer->id];
        Level needed = tx_scope_level(tx_scope_of(kernel, s));
        if (!has_same_threads(&sh, s, declaration) || !is_uniform(&sh, s, declaration) ||
            tx_level_of(sh.uniformity, s->value) > needed)
            continue;
        Builder b = tx_build_before(kernel, s);
        tx_note_element(&b, view);
        Expr *whole = tx_whole(&b, view->buffer), *is_it = NULL;
        for (int d = 0; d < whole->type.shape.rank; d++) {
            Expr *matches =
                TX_OP(&b, OP_EQ, tx_coordinates(&b, whole->type.shape, d), view->start[d]);
            is_it = is_it ? tx_and(&b, is_it, matches) : matches;
        }
        s->value =
            TX_OP(&b, OP_ASSIGN, whole, TX_OP(&b, OP_WHERE, is_it, s->value->args[1], whole));
    }
}

void tx_shadow_unreachable(Kernel *kernel) {
    widen_element_writes(kernel);
    shadow_all(kernel, is_unreachable);
}

static bool is_unplaced(const Shadower *sh, Stmt *s, const View *view) {
    Builder b = tx_build_before(sh->kernel, s);
    Layout layout;
    if (view->buffer->space == SPACE_FRAGMENT) return !tx_view_fixed_layout(&b, view, &layout);
    /* Other roles may be at work on the rest of the buffer, and a whole one gains nothing. */
    const Stmt *declaration = sh->declarations[view->buffer->id];
    if (tx_tmem_operand(s) < 0 ||
        tx_enclosing(s, STMT_ROLE) != tx_enclosing(declaration, STMT_ROLE) ||
        (tx_view_is_whole(view) && has_same_threads(sh, s, declaration)))
        return false;
    return !tx_tmem_transfer_layout(sh->kernel, s, &layout);
}

bool tx_shadow_unplaced(Kernel *kernel) {
    return shadow_all(kernel, is_unplaced);
}
