/* polls.c: follows each loop's exits back to the reads that they depend on. */
#include "passes/polls.h"

#include <string.h>

/* What a value depends on within one loop. A *node* is a variable or an on-chip buffer. */
typedef struct Sources {
    VEC(int) nodes;
    StmtList stmts;
    AccessList reads; /* of tensors and shared memory */
} Sources;

typedef enum Follow {
    FOLLOW_PROGRESS, /* data, but not through `%` or `&`, whose results come round again */
    FOLLOW_DATA,
    FOLLOW_CONTROL, /* data, and the branches and loops that it is written under */
} Follow;

typedef struct Finder {
    Kernel *kernel;
    const Uniformity *u;
    StmtList *writers; /* by node */
    AccessList writes; /* all in the kernel */
    int *node_marks, *stmt_marks, mark;
    PollList polls;

    Stmt *loop;
    bool makes_progress;
    Sources *sources; /* the search in hand */
    Follow follow;
    Stmt *stmt;
} Finder;

static int node_of(const Finder *f, const Buffer *buffer) {
    return f->kernel->var_count + buffer->id;
}

static bool is_in_memory(const Buffer *buffer) {
    return buffer->space == SPACE_GLOBAL || buffer->space == SPACE_SHARED;
}

/* Sources */

static void add_node(Finder *f, int node) {
    if (f->node_marks[node] == f->mark) return;
    f->node_marks[node] = f->mark;
    VEC_PUSH(f->kernel->job, &f->sources->nodes, node);
}

static bool add_operand(void *context, Expr *e) {
    Finder *f = context;
    if (e->op == OP_VAR) add_node(f, e->var->id);
    if (e->op == OP_VIEW && e->view->buffer->space != SPACE_GLOBAL)
        add_node(f, node_of(f, e->view->buffer));
    if (e->op == OP_VIEW && is_in_memory(e->view->buffer))
        VEC_PUSH(f->kernel->job, &f->sources->reads, (Access){f->stmt, e->view, .reads = true});
    bool wraps = e->op == OP_MOD || (e->op == OP_AND && e->type.dtype != DT_BOOL);
    return !(wraps && f->follow == FOLLOW_PROGRESS);
}

static void add_expr(Finder *f, Stmt *s, Expr *e) {
    f->stmt = s;
    tx_visit(e, add_operand, f);
}

static void add_control(Finder *f, const Stmt *s);

/* Nobody waits for the product of two tiles, so a gemm's operands are left out. */
static void add_stmt(Finder *f, Stmt *s) {
    if (s == f->loop || f->stmt_marks[s->id] == f->mark || !tx_contains(f->loop, s)) return;
    f->stmt_marks[s->id] = f->mark;
    VEC_PUSH(f->kernel->job, &f->sources->stmts, s);
    if (f->follow == FOLLOW_CONTROL) add_control(f, s);
    if (!s->value || tx_is_op(s, OP_GEMM) || tx_is_op(s, OP_GEMM_ASYNC)) return;
    if (s->kind == STMT_EVAL && tx_operand_kind(s->value->op, 0) == 'w') {
        add_node(f, node_of(f, s->value->args[0]->view->buffer));
        for (int i = 1; i < s->value->count; i++) add_expr(f, s, s->value->args[i]);
        return;
    }
    add_expr(f, s, s->start);
    add_expr(f, s, s->value);
    add_expr(f, s, s->step);
}

static void add_jumps(Finder *f, Stmt *loop) {
    TX_EACH_STMT (s, &loop->body)
        if (tx_is_jump(s) && tx_enclosing_loop(s) == loop) add_stmt(f, s);
}

static void add_control(Finder *f, const Stmt *s) {
    Stmt *parent = tx_parent(s);
    bool is_new = parent != f->loop && f->stmt_marks[parent->id] != f->mark;
    add_stmt(f, parent);
    if (is_new && tx_is_loop(parent)) add_jumps(f, parent);
}

static void begin(Finder *f, Sources *sources, Follow follow) {
    *sources = (Sources){0};
    f->sources = sources;
    f->follow = follow;
    f->mark++;
}

static void finish(Finder *f) {
    for (int i = 0; i < f->sources->nodes.count; i++) {
        StmtList writers = f->writers[f->sources->nodes.at[i]];
        for (int w = 0; w < writers.count; w++) add_stmt(f, writers.at[w]);
    }
}

static Sources sources_of(Finder *f, Stmt *s, Expr *e, Follow follow) {
    Sources sources;
    begin(f, &sources, follow);
    add_expr(f, s, e);
    finish(f);
    return sources;
}

static bool has_node(const Sources *sources, int node) {
    for (int i = 0; i < sources->nodes.count; i++)
        if (sources->nodes.at[i] == node) return true;
    return false;
}

static bool has_read_of(const Sources *sources, const Buffer *buffer) {
    for (int i = 0; i < sources->reads.count; i++)
        if (sources->reads.at[i].view->buffer == buffer) return true;
    return false;
}

/* Progress */

static bool may_continue(const Stmt *top, const Stmt *loop) {
    for (const Stmt *s = top; s; s = tx_next_under(top, s))
        if (s->kind == STMT_CONTINUE && tx_enclosing_loop(s) == loop) return true;
    return false;
}

/* Whether each way through the block that goes on to another trip runs one of the statements. */
static bool always_runs(const Finder *f, const Block *block, StmtList stmts) {
    for (const Stmt *s = block->first; s; s = s->next) {
        if (s->kind == STMT_BREAK || tx_is_listed(stmts, s)) return true;
        bool is_scope = s->kind == STMT_ONE || s->kind == STMT_EACH;
        if ((is_scope || s->kind == STMT_IF) && always_runs(f, &s->body, stmts) &&
            (is_scope || always_runs(f, &s->orelse, stmts)))
            return true;
        if (may_continue(s, f->loop)) return false;
    }
    return false;
}

/* How strictly to judge whether a loop moves on. */
typedef struct Rule {
    Follow follow;
    const Buffer
        *flags;        /* an update that takes these in may change nothing, as in `seen |= F[0]` */
    bool trusts_leaps; /* unless it adds them, as `x = Next[x]` does not */
} Rule;

static bool is_step(const Stmt *update, const Sources *sources, Rule rule) {
    return !rule.flags || !has_read_of(sources, rule.flags) ||
           (rule.trusts_leaps && update->value->op != OP_ADD);
}

/* Appends the updates by which the node's value in one trip follows from that in the trip before.
 */
static void add_steps(Finder *f, int node, Rule rule, StmtList *steps) {
    int before = steps->count;
    StmtList writers = f->writers[node];
    for (int i = 0; i < writers.count; i++) {
        Stmt *s = writers.at[i];
        if (s == f->loop || !tx_contains(f->loop, s)) continue;
        bool is_update = s->kind == STMT_SET || tx_is_op(s, OP_ASSIGN) || tx_is_op(s, OP_COPY);
        Sources sources = {0};
        if (is_update)
            sources =
                sources_of(f, s, s->kind == STMT_SET ? s->value : s->value->args[1], rule.follow);
        if (has_node(&sources, node)) {
            if (is_step(s, &sources, rule)) VEC_PUSH(f->kernel->job, steps, s);
        } else if (s->kind == STMT_LET || s->kind == STMT_DECLARE || s->parent == &f->loop->body) {
            steps->count = before; /* it starts afresh in each trip */
            return;
        }
    }
}

static bool changes_memory(const Stmt *s) {
    if (tx_is_op(s, OP_ASM)) return !strstr(s->value->args[0]->string, "ld.");
    if (!tx_is_op(s, OP_ATOMIC_ADD)) return true;
    const Expr *addend = s->value->args[1];
    if (tx_is_float(addend->type.dtype)) return addend->op != OP_CONST || addend->real != 0;
    return addend->facts.min > 0 || addend->facts.max < 0;
}

/* Whether every trip changes something that the expression depends on. */
static bool advances(Finder *f, Stmt *s, Expr *e, Rule rule) {
    Sources sources = sources_of(f, s, e, rule.follow);
    if (f->loop->kind == STMT_FOR && has_node(&sources, f->loop->var->id)) return true;
    StmtList steps = {0};
    for (int i = 0; i < sources.nodes.count; i++) add_steps(f, sources.nodes.at[i], rule, &steps);
    for (int i = 0; i < sources.stmts.count; i++) {
        Stmt *draw = sources.stmts.at[i];
        if (draw->kind == STMT_LET && tx_is_op(draw, OP_ATOMIC_ADD) && changes_memory(draw))
            VEC_PUSH(f->kernel->job, &steps, draw);
    }
    return steps.count > 0 && always_runs(f, &f->loop->body, steps);
}

static bool address_advances(Finder *f, const Access *read, Rule rule) {
    for (int d = 0; d < read->view->buffer->shape.rank; d++)
        if (advances(f, read->stmt, read->view->start[d], rule)) return true;
    return false;
}

/* The loop's own writes for which `meets(write, read)` holds. */
static StmtList own_writes(Finder *f, const Access *read,
                           bool (*meets)(Builder *, const View *, const View *)) {
    Builder b = tx_build_before(f->kernel, read->stmt);
    StmtList stmts = {0};
    for (const Access *write = f->writes.at; write != VEC_END(&f->writes); write++)
        if (write->view->buffer == read->view->buffer && tx_contains(f->loop, write->stmt) &&
            changes_memory(write->stmt) &&
            (write->view == read->view || meets(&b, write->view, read->view)))
            VEC_PUSH(b.job, &stmts, write->stmt);
    return stmts;
}

static bool surely_moves_on(Finder *f, const Access *read, Stmt *s, Expr *test) {
    const Buffer *buffer = read->view->buffer;
    bool is_table = f->loop->kind == STMT_FOR && !buffer->is_written; /* as in T[k % 8] */
    Follow follow = is_table ? FOLLOW_DATA : FOLLOW_PROGRESS;
    const Buffer *flags = tx_is_float(buffer->dtype) ? NULL : buffer;
    StmtList writes = own_writes(f, read, tx_covers);
    return address_advances(f, read, (Rule){follow, flags, true}) ||
           advances(f, s, test, (Rule){follow, flags, false}) ||
           (writes.count > 0 && always_runs(f, &f->loop->body, writes));
}

static bool may_move_on(Finder *f, const Access *read) {
    return address_advances(f, read, (Rule){.follow = FOLLOW_DATA}) ||
           own_writes(f, read, tx_may_overlap).count > 0;
}

/* Others */

static bool is_barrier(const Stmt *s) {
    return tx_is_op(s, OP_WAIT) || tx_is_op(s, OP_MEET) || tx_is_op(s, OP_SYNC) ||
           tx_is_op(s, OP_CLUSTER_SYNC);
}

/* Whether the two may run side by side: in different roles, groups, or arms of a branch. */
static bool run_beside(const Finder *f, const Stmt *loop, const Stmt *other) {
    const Stmt *inner = loop;
    for (const Stmt *outer = tx_parent(loop); outer; inner = outer, outer = tx_parent(outer)) {
        if (!tx_contains(outer, other)) {
            if (outer->kind == STMT_ROLE) return tx_enclosing(other, STMT_ROLE) != NULL;
        } else if (outer->kind == STMT_EACH) {
            return true;
        } else if (outer->kind == STMT_IF && loop->kind == STMT_WHILE &&
                   !tx_runs_together(f->u, outer) && inner->parent == &outer->body) {
            TX_EACH_STMT (s, &outer->orelse)
                if (s == other) return true;
        }
    }
    return false;
}

/* Anyone may write a tensor. In shared memory, a loop with a barrier is ordered by that. */
static bool others_may_write(const Finder *f, const View *view) {
    if (view->buffer->space == SPACE_GLOBAL) return true;
    if (tx_find_under(f->loop, is_barrier)) return false;
    if (view->peer) return true;
    for (const Access *write = f->writes.at; write != VEC_END(&f->writes); write++) {
        if (write->view->buffer != view->buffer || tx_contains(f->loop, write->stmt)) continue;
        if (write->view->peer || (tx_op_info(write->stmt->value->op)->effects & FX_ASYNC) ||
            run_beside(f, f->loop, write->stmt))
            return true;
    }
    return false;
}

/* Loops */

typedef struct Tests {
    Job *job;
    ExprList found;
} Tests;

static bool find_test(void *context, Expr *e) {
    Tests *tests = context;
    bool takes_numbers = e->count > 0 && e->args[0] && e->args[0]->type.dtype != DT_BOOL;
    if (e->type.dtype == DT_BOOL &&
        (takes_numbers || (e->op == OP_VIEW && is_in_memory(e->view->buffer))))
        VEC_PUSH(tests->job, &tests->found, e);
    return true;
}

static void examine_test(Finder *f, Stmt *s, Expr *test) {
    Sources sources = sources_of(f, s, test, FOLLOW_DATA);
    bool polls = false;
    for (const Access *read = sources.reads.at; read != VEC_END(&sources.reads); read++) {
        Buffer *buffer = read->view->buffer;
        buffer->is_volatile |= f->loop->kind == STMT_WHILE && buffer->is_written &&
                               read->view->rank == 0 && !tx_is_op(read->stmt, OP_ATOMIC_ADD);
        if (!others_may_write(f, read->view) || surely_moves_on(f, read, s, test)) continue;
        Poll poll = {f->loop, *read, test, .is_doubtful = may_move_on(f, read)};
        VEC_PUSH(f->kernel->job, &f->polls, poll);
        polls |= !poll.is_doubtful;
        f->makes_progress |= poll.is_doubtful;
    }
    f->makes_progress |= !polls && advances(f, s, test, (Rule){.follow = FOLLOW_DATA});
}

/* As when one branch waits for a flag in shared memory, and a later one is to raise it. */
static void refuse_if_stuck(Finder *f, const Sources *exits) {
    if (tx_find_under(f->loop, is_barrier)) return;
    for (int i = 0; i < exits->stmts.count; i++) {
        const Stmt *s = exits->stmts.at[i];
        if (s->kind == STMT_SET || s->kind == STMT_EVAL || tx_is_op(s, OP_ASM) ||
            tx_is_op(s, OP_ATOMIC_ADD))
            return;
    }
    tx_error(f->kernel->job, f->loop->loc,
             "nothing can change `%s` while this loop waits for it, since the threads of a scope "
             "take their lines in order; put the writer in another role, or in the `else` of a "
             "branch around the loop",
             exits->reads.at[0].view->buffer->name);
}

static void examine_stmt(Finder *f, Stmt *s) {
    Tests tests = {.job = f->kernel->job};
    tx_visit_stmt(s, find_test, &tests);
    if (s->kind == STMT_FOR) {
        VEC_PUSH(tests.job, &tests.found, s->start);
        VEC_PUSH(tests.job, &tests.found, s->value);
    }
    for (int i = 0; i < tests.found.count; i++) examine_test(f, s, tests.found.at[i]);
}

static bool has_break(const Stmt *loop) {
    TX_EACH_STMT (s, &loop->body)
        if (s->kind == STMT_BREAK && tx_enclosing_loop(s) == loop) return true;
    return false;
}

static void examine_loop(Finder *f, Stmt *loop) {
    if (loop->kind == STMT_FOR && !has_break(loop)) return;
    f->loop = loop;
    Sources exits;
    begin(f, &exits, FOLLOW_CONTROL);
    if (loop->kind == STMT_WHILE) add_expr(f, loop, loop->value);
    add_jumps(f, loop);
    finish(f);
    if (exits.reads.count == 0) return;

    int first = f->polls.count;
    f->makes_progress = loop->kind == STMT_FOR;
    if (loop->kind == STMT_WHILE) examine_stmt(f, loop);
    for (int i = 0; i < exits.stmts.count; i++) examine_stmt(f, exits.stmts.at[i]);
    if (f->polls.count == first && !f->makes_progress) refuse_if_stuck(f, &exits);
    for (int i = first; i < f->polls.count; i++) f->polls.at[i].is_endless = !f->makes_progress;
}

PollList tx_find_polls(Kernel *kernel, const Uniformity *u) {
    Job *job = kernel->job;
    int nodes = kernel->var_count + kernel->buffers.count;
    Finder f = {.kernel = kernel, .u = u, .writers = NEW_ARRAY(job, StmtList, nodes)};
    f.node_marks = NEW_ARRAY(job, int, nodes);
    f.stmt_marks = NEW_ARRAY(job, int, kernel->statement_count);
    AccessList accesses = {0};
    TX_EACH_STMT (s, &kernel->body) {
        if (s->var) VEC_PUSH(job, &f.writers[s->var->id], s);
        if (s->buffer) VEC_PUSH(job, &f.writers[node_of(&f, s->buffer)], s);
        accesses.count = 0;
        tx_stmt_accesses(job, s, &accesses);
        for (const Access *a = accesses.at; a != VEC_END(&accesses); a++) {
            if (!a->writes) continue;
            VEC_PUSH(job, &f.writers[node_of(&f, a->view->buffer)], s);
            if (is_in_memory(a->view->buffer)) VEC_PUSH(job, &f.writes, *a);
        }
    }
    TX_EACH_STMT (s, &kernel->body)
        if (tx_is_loop(s)) examine_loop(&f, s);
    return f.polls;
}
