/* polls.c: follows each loop's exits back to the reads that they depend on. */
#include "analysis/polls.h"

#include <string.h>

enum { MAX_WORK = 1 << 17 };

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

/* How strictly to judge whether a loop moves on. */
typedef struct Rule {
    Follow follow;
    const Buffer *flags; /* if set, an update that memory can hold still is no step */
    bool trusts_leaps;   /* though it takes in the flags, as `x = Next[x]` does */
} Rule;

/* The steps of a node in a loop, once found. */
typedef struct Steps {
    const Stmt *loop;
    Rule rule;
    StmtList stmts;
    struct Steps *next;
} Steps;

typedef struct Finder {
    Kernel *kernel;
    const Uniformity *u;
    StmtList *writers; /* by node */
    Steps **steps;     /* likewise */
    AccessList writes; /* all in the kernel */
    int *node_marks, *stmt_marks, mark;
    PollList polls;

    Stmt *loop; /* searches stay within it, unless it is NULL */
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

static bool find_address(void *context, Expr *e) {
    if (e->op == OP_ADDRESS) *(Expr **)context = e;
    return e->op != OP_VIEW;
}

static bool add_operand(void *context, Expr *e) {
    Finder *f = context;
    const Stmt *name =
        e->op == OP_VAR && tx_is_op(f->stmt, OP_ASM) ? tx_definition(f->u, e->var) : NULL;
    Expr *address = NULL;
    if (name && name->kind == STMT_LET) tx_visit(name->value, find_address, &address);
    if (address) tx_visit(address, add_operand, f);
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
    if (s == f->loop || f->stmt_marks[s->id] == f->mark || (f->loop && !tx_contains(f->loop, s)))
        return;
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

/* What a way through a block may do before it has run one of some statements; worst last. */
typedef enum Miss { MISS_NOTHING, MISS_FALLS_OUT, MISS_CONTINUES } Miss;

static Miss miss_of(const Block *block, StmtList stmts) {
    for (const Stmt *s = block->first; s; s = s->next) {
        if (s->kind == STMT_BREAK || tx_is_listed(stmts, s)) return MISS_NOTHING;
        if (s->kind == STMT_CONTINUE) return MISS_CONTINUES;
        if (s->kind != STMT_IF && s->kind != STMT_ONE && s->kind != STMT_EACH) continue;
        Miss miss = miss_of(&s->body, stmts);
        Miss other = s->kind == STMT_IF ? miss_of(&s->orelse, stmts) : MISS_NOTHING;
        if (other > miss) miss = other;
        if (miss != MISS_FALLS_OUT) return miss;
    }
    return MISS_FALLS_OUT;
}

/* Whether each way through the loop that goes on to another trip runs one of the statements. */
static bool always_runs(const Stmt *loop, StmtList stmts) {
    return miss_of(&loop->body, stmts) == MISS_NOTHING;
}

static Expr *new_value(const Stmt *s) {
    if (s->kind == STMT_SET) return s->value;
    return tx_is_op(s, OP_ASSIGN) || tx_is_op(s, OP_COPY) ? s->value->args[1] : NULL;
}

static Expr *unnamed(const Finder *f, Expr *e) {
    while (e->op == OP_VAR && e->var->kind == VAR_LET && tx_definition(f->u, e->var))
        e = tx_definition(f->u, e->var)->value;
    return e;
}

static bool depends_on(Finder *f, Stmt *s, Expr *e, int node, Follow follow) {
    Sources sources = sources_of(f, s, e, follow);
    return has_node(&sources, node);
}

/* The operand of `x = where(c, x, y)` that leaves x as it is, or 0. */
static int keeping_side(const Finder *f, const Stmt *s) {
    const Expr *value = s->kind == STMT_SET ? unnamed(f, s->value) : NULL;
    for (int side = 1; value && value->op == OP_WHERE && side <= 2; side++) {
        const Expr *kept = unnamed(f, value->args[side]);
        if (kept->op == OP_VAR && kept->var == s->var) return side;
    }
    return 0;
}

/* As the two bounds of a bisection are: where one is kept, the other moves. */
static bool is_one_of_pair(const Finder *f, const Stmt *update) {
    int side = keeping_side(f, update);
    for (const Stmt *s = update->parent->first; s && side; s = s->next)
        if (keeping_side(f, s) == 3 - side &&
            tx_expr_equal(unnamed(f, s->value)->args[0], unnamed(f, update->value)->args[0]))
            return true;
    return false;
}

/* As the result of `F[0] if c else x` may hold x. */
static bool may_hold(const Finder *f, const Var *result, const Var *var) {
    StmtList writers = f->writers[result->id];
    for (int i = 0; i < writers.count; i++) {
        const Expr *value =
            writers.at[i]->kind == STMT_SET ? unnamed(f, writers.at[i]->value) : NULL;
        if (value && value->op == OP_VAR && value->var == var) return true;
    }
    return false;
}

/* Whether some operand leaves the value as it is, as 0 does in `seen |= F[0]`. Arithmetic on floats
 * is taken for a solver's. */
static bool may_stand_still(const Finder *f, const Stmt *update) {
    const Expr *value = unnamed(f, new_value(update));
    bool is_float = tx_is_float(value->type.dtype);
    switch (value->op) {
    case OP_WHERE: return keeping_side(f, update) != 0;
    case OP_VAR: return may_hold(f, value->var, update->var);
    case OP_MAXIMUM:
    case OP_MINIMUM: return !is_float || !tx_is_tile(value);
    case OP_ADD:
    case OP_SUB:
    case OP_OR: return !is_float;
    default: return false;
    }
}

/* As `k ^= 1`, `k = 1 - k` and `k = where(k == 3, 0, k + 1)` do. */
static bool comes_round(Finder *f, Stmt *update, int node) {
    Expr *value = unnamed(f, new_value(update));
    if (tx_is_float(value->type.dtype)) return false;
    if (value->op == OP_SUB) return !depends_on(f, update, value->args[0], node, FOLLOW_DATA);
    if (value->op != OP_WHERE) return value->op == OP_XOR;
    return !depends_on(f, update, value->args[1], node, FOLLOW_DATA) ||
           !depends_on(f, update, value->args[2], node, FOLLOW_DATA);
}

static bool is_step(Finder *f, Stmt *update, int node, Rule rule) {
    if (rule.follow == FOLLOW_PROGRESS && comes_round(f, update, node)) return false;
    if (!rule.flags || is_one_of_pair(f, update)) return true;
    Sources sources;
    begin(f, &sources, FOLLOW_DATA);
    f->node_marks[node] = f->mark; /* what its other updates take in is no matter */
    add_expr(f, update, new_value(update));
    finish(f);
    if (sources.reads.count > 0 && may_stand_still(f, update)) return false;
    return rule.trusts_leaps || tx_is_float(rule.flags->dtype) ||
           !has_read_of(&sources, rule.flags);
}

/* The updates by which the node's value in one trip follows from that in the trip before. */
static StmtList find_steps(Finder *f, int node, Rule rule) {
    StmtList steps = {0};
    StmtList writers = f->writers[node];
    for (int i = 0; i < writers.count; i++) {
        Stmt *s = writers.at[i];
        if (s == f->loop || !tx_contains(f->loop, s)) continue;
        bool is_reset = rule.follow == FOLLOW_PROGRESS && s->kind == STMT_SET &&
                        !tx_is_float(s->var->type.dtype);
        if (new_value(s) && depends_on(f, s, new_value(s), node, rule.follow)) {
            if (is_step(f, s, node, rule)) VEC_PUSH(f->kernel->job, &steps, s);
        } else if (s->kind == STMT_LET || s->kind == STMT_DECLARE || s->parent == &f->loop->body ||
                   (is_reset && s->value->is_stable)) {
            return (StmtList){0}; /* it starts afresh */
        }
    }
    return steps;
}

static void add_steps(Finder *f, int node, Rule rule, StmtList *steps) {
    const Steps *known = f->steps[node];
    while (known &&
           (known->loop != f->loop || known->rule.follow != rule.follow ||
            known->rule.flags != rule.flags || known->rule.trusts_leaps != rule.trusts_leaps))
        known = known->loop == f->loop ? known->next : NULL;
    if (!known) {
        Steps *found = NEW(f->kernel->job, Steps);
        *found = (Steps){f->loop, rule, find_steps(f, node, rule), f->steps[node]};
        known = f->steps[node] = found;
    }
    for (int i = 0; i < known->stmts.count; i++)
        VEC_PUSH(f->kernel->job, steps, known->stmts.at[i]);
}

static bool changes_memory(const Stmt *s) {
    if (tx_is_op(s, OP_ASM)) return !strstr(s->value->args[0]->string, "ld.");
    if (!tx_is_op(s, OP_ATOMIC_ADD)) return true;
    const Expr *addend = s->value->args[1];
    if (tx_is_float(addend->type.dtype)) return addend->op != OP_CONST || addend->real != 0;
    return addend->facts.min > 0 || addend->facts.max < 0;
}

/* Whether the loop also takes back what the statement adds, as one that tries for a lock does. */
static bool is_undone(const Finder *f, const Stmt *s) {
    if (!tx_is_op(s, OP_ATOMIC_ADD) || tx_constant_or(s->value->args[1], 0) == 0) return false;
    TX_EACH_STMT (other, &f->loop->body)
        if (tx_is_op(other, OP_ATOMIC_ADD) &&
            tx_expr_equal(other->value->args[0], s->value->args[0]) &&
            (uint32_t)tx_constant_or(other->value->args[1], 0) ==
                -(uint32_t)s->value->args[1]->integer)
            return true;
    return false;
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
    return steps.count > 0 && always_runs(f->loop, steps);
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
    StmtList writes = own_writes(f, read, tx_covers);
    return address_advances(f, read, (Rule){follow, buffer, true}) ||
           advances(f, s, test, (Rule){follow, buffer, false}) ||
           (writes.count > 0 && always_runs(f->loop, writes));
}

/* Whether a variable of the read's address starts at a value that was loaded from another tensor.
 */
static bool starts_at_key(Finder *f, const Access *read) {
    Stmt *loop = f->loop;
    Sources sources;
    f->loop = NULL;
    begin(f, &sources, FOLLOW_DATA);
    for (int d = 0; d < read->view->buffer->shape.rank; d++)
        add_expr(f, read->stmt, read->view->start[d]);
    finish(f);
    f->loop = loop;
    for (const Access *key = sources.reads.at; key != VEC_END(&sources.reads); key++)
        if (key->view->buffer != read->view->buffer && !tx_contains(loop, key->stmt) &&
            tx_view_level(f->u, key->view) > LEVEL_CLUSTER)
            return true;
    return false;
}

static bool is_input(const Buffer *buffer) {
    return buffer->space == SPACE_GLOBAL && !buffer->is_written;
}

/* Whether the read shows that the loop computes: it looks up a key or a float in a table, or the
 * loop updates those floats, as a solver does. Its test then waits for no input. */
static bool shows_work(Finder *f, const Access *read) {
    const Buffer *buffer = read->view->buffer;
    bool is_float = tx_is_float(buffer->dtype);
    if (!is_input(buffer))
        return is_float && buffer->space == SPACE_GLOBAL &&
               own_writes(f, read, tx_may_overlap).count > 0;
    return address_advances(f, read, (Rule){FOLLOW_DATA, buffer, true}) &&
           (is_float || starts_at_key(f, read));
}

/* As Deps does in `while done[Deps[k]] == 0`. */
static bool locates(Finder *f, const Buffer *table, const Access *read) {
    for (int d = 0; d < read->view->buffer->shape.rank; d++) {
        Sources address = sources_of(f, read->stmt, read->view->start[d], FOLLOW_DATA);
        if (has_read_of(&address, table)) return true;
    }
    return false;
}

static bool locates_flags(Finder *f, const Buffer *table, AccessList reads) {
    for (int i = 0; i < reads.count; i++)
        if (!is_input(reads.at[i].view->buffer) && locates(f, table, &reads.at[i])) return true;
    return false;
}

static bool any_shows_work(Finder *f, AccessList reads) {
    for (int i = 0; i < reads.count; i++)
        if (shows_work(f, &reads.at[i])) return true;
    return false;
}

static bool may_move_on(Finder *f, const Access *read) {
    return address_advances(f, read, (Rule){FOLLOW_DATA, read->view->buffer, true}) ||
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

static bool is_asm_atomic(const Stmt *s) {
    return tx_is_op(s, OP_ASM) && strstr(s->value->args[0]->string, "atom.");
}

/* A ticket that the thread has drawn, or a swap or a trial that it repeats unchanged. */
static bool is_lock(Finder *f, const Access *read, Stmt *tester, Expr *test) {
    Stmt *s = read->stmt;
    if (is_asm_atomic(s)) {
        StmtList inputs = sources_of(f, s, s->value, FOLLOW_DATA).stmts;
        for (int i = 0; i < inputs.count; i++)
            if (inputs.at[i]->kind == STMT_SET) return false;
        const char *text = s->value->args[0]->string;
        return strstr(text, ".cas") || strstr(text, ".exch");
    }
    for (int i = 0; i < test->count && test->count == 2; i++) {
        Expr *operand = test->args[i];
        const Stmt *draw = operand->op == OP_VAR ? tx_definition(f->u, operand->var) : NULL;
        if (draw && tx_is_op(draw, OP_ATOMIC_ADD) && changes_memory(draw) &&
            !tx_contains(f->loop, draw))
            return !surely_moves_on(f, read, tester, test) && !may_move_on(f, read);
    }
    return is_undone(f, s);
}

/* The thread that wins would wait, at the next line, for those that wait for it. */
static void refuse_if_all_contend(const Finder *f, const Access *read) {
    Scope scope = tx_scope_of(f->kernel, f->loop);
    if (scope.threads == 1 || !tx_is_reached_together(f->u, f->loop) ||
        tx_runs_together(f->u, f->loop) || tx_view_level(f->u, read->view) > tx_scope_level(scope))
        return;
    for (const Stmt *s = f->loop; s; s = tx_next_under(f->loop, s))
        if (s != read->stmt && s->kind == STMT_EVAL && !tx_is_op(s, OP_ASM) && !is_undone(f, s) &&
            !tx_is_op(s, OP_FENCE))
            return; /* the winner does its work in the loop */
    tx_error(f->kernel->job, f->loop->loc,
             "all %d threads wait here for a lock that only one can hold, and none takes the next "
             "line before all have left the loop; put the lock and its work under "
             "`with one(thread):` or `with each(thread):`",
             scope.threads);
}

static void examine_test(Finder *f, Stmt *s, Expr *test) {
    Sources sources = sources_of(f, s, test, FOLLOW_DATA);
    bool polls = false;
    for (const Access *read = sources.reads.at; read != VEC_END(&sources.reads); read++) {
        Buffer *buffer = read->view->buffer;
        buffer->is_volatile |= f->loop->kind == STMT_WHILE && buffer->is_written &&
                               read->view->rank == 0 && !tx_is_op(read->stmt, OP_ATOMIC_ADD);
        if (!is_input(buffer) && is_lock(f, read, s, test)) {
            refuse_if_all_contend(f, read);
            VEC_PUSH(f->kernel->job, &f->polls, (Poll){f->loop, *read, test, .is_lock = true});
            polls = true;
            continue;
        }
        if (is_asm_atomic(read->stmt)) f->makes_progress = true;
        if (is_asm_atomic(read->stmt) || !others_may_write(f, read->view) ||
            surely_moves_on(f, read, s, test))
            continue;
        if (is_input(buffer) && locates_flags(f, buffer, sources.reads)) continue;
        if (is_input(buffer) && any_shows_work(f, sources.reads)) {
            f->makes_progress = true;
            continue;
        }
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

/* Judging each read by each test takes cubic time. This judges it by its address alone. */
static void examine_reads(Finder *f, AccessList reads) {
    Builder b = tx_build_before(f->kernel, f->loop);
    for (const Access *read = reads.at; read != VEC_END(&reads); read++) {
        if (!others_may_write(f, read->view)) continue;
        bool moves_on =
            address_advances(f, read, (Rule){FOLLOW_PROGRESS, read->view->buffer, true});
        Poll poll = {f->loop, *read, tx_bool(&b, true), .is_doubtful = may_move_on(f, read)};
        if (!moves_on) VEC_PUSH(b.job, &f->polls, poll);
    }
    f->makes_progress = true; /* for all that is known */
}

static bool has_break(const Stmt *loop) {
    TX_EACH_STMT (s, &loop->body)
        if (s->kind == STMT_BREAK && tx_enclosing_loop(s) == loop) return true;
    return false;
}

/* The branch of `for ...: if seen == 0: seen = F[0]`, which is as good as a `break`; or NULL. */
static Stmt *latch_of(Finder *f, const Stmt *loop) {
    Stmt *branch = loop->body.first;
    if (!branch || branch->next || branch->kind != STMT_IF || branch->orelse.first) return NULL;
    AccessList reads = {0};
    tx_stmt_accesses(f->kernel->job, branch, &reads);
    return reads.count == 0 ? branch : NULL;
}

static void examine_loop(Finder *f, Stmt *loop) {
    bool runs_out = loop->kind == STMT_FOR && !has_break(loop);
    Stmt *latch = runs_out ? latch_of(f, loop) : NULL;
    if (runs_out && !latch) return;
    f->loop = loop;
    Sources exits;
    begin(f, &exits, FOLLOW_CONTROL);
    if (loop->kind == STMT_WHILE) add_expr(f, loop, loop->value);
    if (latch) add_stmt(f, latch);
    add_jumps(f, loop);
    finish(f);
    if (exits.reads.count == 0) return;

    int first = f->polls.count;
    f->makes_progress = loop->kind == STMT_FOR;
    if ((int64_t)exits.stmts.count * exits.stmts.count * exits.reads.count > MAX_WORK) {
        examine_reads(f, exits.reads);
        return;
    }
    if (loop->kind == STMT_WHILE) examine_stmt(f, loop);
    for (int i = 0; i < exits.stmts.count; i++) examine_stmt(f, exits.stmts.at[i]);
    if (f->polls.count == first && !f->makes_progress) refuse_if_stuck(f, &exits);
    for (int i = first; i < f->polls.count; i++) f->polls.at[i].is_endless = !f->makes_progress;
}

/* A loop that does work of its own, as a search that ends early does, is not waiting. */
bool tx_is_wait(Job *job, const Poll *poll) {
    if (poll->is_doubtful || poll->is_endless || poll->is_lock) return !poll->is_doubtful;
    const Buffer *flags = poll->read.view->buffer;
    AccessList accesses = tx_block_accesses(job, &poll->loop->body);
    for (const Access *a = accesses.at; a != VEC_END(&accesses); a++) {
        const Buffer *buffer = a->view->buffer;
        if (buffer->space != SPACE_GLOBAL) continue;
        if (buffer == flags ? !a->reads : !a->writes && !buffer->is_polled) return false;
    }
    return true;
}

PollList tx_find_polls(Kernel *kernel, const Uniformity *u) {
    Job *job = kernel->job;
    int nodes = kernel->var_count + kernel->buffers.count;
    Finder f = {.kernel = kernel, .u = u, .writers = NEW_ARRAY(job, StmtList, nodes)};
    f.steps = NEW_ARRAY(job, Steps *, nodes);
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
