/* tidy.c: removes what nothing observes: unused values, variables and registers, and the control
 * flow that is left with nothing to do. Shared memory, TMEM and barriers stay as declared.
 *
 *   before: for k in range(n):         after: for k in range(n):
 *               row = k * 64                      ring.wait()
 *               ring.wait() */
#include "ir/tidy.h"

#include "ir/unreachable.h"
#include "ir/walk.h"

typedef struct Node {
    Stmt *stmt;
    struct Node *parent;
    bool is_live;
} Node;

typedef struct Tidier {
    bool *var_is_live, *buffer_is_live; /* by id */
} Tidier;

static bool is_private(const Buffer *buffer) {
    return buffer->space == SPACE_FRAGMENT || buffer->space == SPACE_LOCAL;
}

static bool mark_uses(void *context, Expr *e) {
    Tidier *t = context;
    if (e->op == OP_VAR) t->var_is_live[e->var->id] = true;
    if (e->op == OP_VIEW) t->buffer_is_live[e->view->buffer->id] = true;
    return true;
}

static bool has_visible_effect(const Tidier *t, const Expr *e) {
    if (e->op != OP_ASSIGN && e->op != OP_COPY) return tx_op_info(e->op)->effects & FX_EFFECT;
    const Buffer *target = e->args[0]->view->buffer;
    return !is_private(target) || t->buffer_is_live[target->id];
}

static bool is_needed(const Tidier *t, const Node *node) {
    const Stmt *s = node->stmt;
    switch (s->kind) {
    case STMT_LET: return t->var_is_live[s->var->id] || has_visible_effect(t, s->value);
    case STMT_SET: return t->var_is_live[s->var->id];
    case STMT_EVAL: return has_visible_effect(t, s->value);
    case STMT_DECLARE: return !is_private(s->buffer) || t->buffer_is_live[s->buffer->id];
    case STMT_BREAK:
    case STMT_CONTINUE:
        while (!tx_is_loop(node->stmt)) node = node->parent;
        return node->is_live;
    case STMT_WHILE: /* it may never end */
    case STMT_ROLE: return true;
    default: return false; /* until something in it is */
    }
}

static Expr *fold_name(void *context, Builder *b, Expr *e) {
    (void)context, (void)b;
    return e->op == OP_VAR && e->var->value && e->var->value->op == OP_CONST ? e->var->value : e;
}

/* Unrolling leaves names for constants. Printed, one would be a number with no type. */
static void fold_names(Kernel *kernel) {
    bool has_any = false;
    TX_EACH_STMT (s, &kernel->body) {
        if (has_any) tx_rewrite_stmt(kernel, s, fold_name, NULL);
        has_any |= s->kind == STMT_LET && s->var->kind == VAR_LET && s->value->op == OP_CONST;
    }
}

static void sweep(Kernel *kernel, const Tidier *t, const Node *node) {
    Stmt *s = node->stmt;
    if (!node->is_live) {
        tx_remove(s);
    } else if (s->kind == STMT_LET && !t->var_is_live[s->var->id]) {
        s->kind = STMT_EVAL;
        s->var = NULL;
    } else if (s->kind == STMT_IF && !s->body.first) {
        Builder b = tx_build_inside(kernel, s);
        s->value = tx_not(&b, s->value);
        tx_move_all(&b, &s->orelse);
    }
}

void tx_tidy(Kernel *kernel) {
    Job *job = kernel->job;
    fold_names(kernel);
    tx_drop_unreachable(kernel);
    StmtList all = tx_list_stmts(job, &kernel->body);
    Node *nodes = NEW_ARRAY(job, Node, all.count);
    for (int i = 0; i < all.count; i++) {
        Node *parent = i > 0 ? &nodes[i - 1] : NULL;
        while (parent && parent->stmt != tx_parent(all.at[i])) parent = parent->parent;
        nodes[i] = (Node){.stmt = all.at[i], .parent = parent};
    }

    Tidier t;
    t.var_is_live = NEW_ARRAY(job, bool, kernel->var_count);
    t.buffer_is_live = NEW_ARRAY(job, bool, kernel->buffers.count);
    for (bool changed = true; changed;) {
        changed = false;
        for (int i = all.count - 1; i >= 0; i--) {
            if (nodes[i].is_live || !is_needed(&t, &nodes[i])) continue;
            changed = true;
            for (Node *node = &nodes[i]; node && !node->is_live; node = node->parent) {
                node->is_live = true;
                tx_visit_stmt(node->stmt, mark_uses, &t);
            }
        }
    }
    for (int i = all.count - 1; i >= 0; i--) sweep(kernel, &t, &nodes[i]);
}
