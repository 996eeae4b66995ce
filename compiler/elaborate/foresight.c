/* foresight.c: what a launch can know of a kernel's integers, line by line. */
#include "elaborate/foresight.h"

#include "ir/walk.h"

/* Past these, less is known, which keeps the launch short. */
enum { MAX_CONDITION_DEPTH = 64, MAX_CHANGES = 32 };

Foresight tx_begin_foresight(Kernel *kernel) {
    return (Foresight){.b = tx_build_at_end(kernel, &kernel->body, kernel->loc),
                       .beliefs = NEW_ARRAY(kernel->job, Belief, kernel->var_count)};
}

Expr *tx_foreseen(Foresight *f, Expr *e) {
    if (e->lineage != LINEAGE_DEVICE) return e;
    if (e->op == OP_VAR) return f->beliefs[e->var->id].value;
    if (!(tx_op_info(e->op)->effects & FX_ELEMENTWISE) || tx_is_tile(e) ||
        tx_is_float(e->type.dtype))
        return NULL;
    Expr *args[3];
    for (int i = 0; i < e->count; i++)
        if (!(args[i] = tx_foreseen(f, e->args[i]))) return NULL;
    return tx_rebuild(&f->b, e, args);
}

static Expr *kept_small(Foresight *f, Expr *condition) {
    return condition->depth > MAX_CONDITION_DEPTH ? tx_bool(&f->b, true) : condition;
}

Expr *tx_foreseen_either(Foresight *f, Expr *x, Expr *y) {
    return tx_expr_equal(x, y) ? x : kept_small(f, TX_OP(&f->b, OP_OR, x, y));
}

Expr *tx_foreseen_if(Foresight *f, Expr *condition, bool truth) {
    Builder *b = &f->b;
    Expr *known = tx_foreseen(f, condition);
    if (known) return truth ? known : tx_not(b, known);
    if (condition->op == OP_NOT) return tx_foreseen_if(f, condition->args[0], !truth);
    if (condition->op == OP_VAR && f->beliefs[condition->var->id].may_be[truth])
        return f->beliefs[condition->var->id].may_be[truth];
    if (condition->op != OP_AND && condition->op != OP_OR) return tx_bool(b, true);
    Expr *x = tx_foreseen_if(f, condition->args[0], truth);
    Expr *y = tx_foreseen_if(f, condition->args[1], truth);
    return (condition->op == OP_AND) == truth ? tx_and(b, x, y) : tx_foreseen_either(f, x, y);
}

static void believe(Foresight *f, Belief belief) {
    Belief *old = &f->beliefs[belief.var->id];
    old->var = belief.var;
    VEC_PUSH(f->b.job, &f->replaced, *old);
    *old = belief;
}

static Expr *named(Foresight *f, const Var *like, Expr *value) {
    if (value->op == OP_CONST || value->op == OP_VAR) return value;
    Var *var = tx_new_var(f->b.kernel, like->name, VAR_LET, like->type);
    var->value = value;
    var->facts = value->facts;
    VEC_PUSH(f->b.job, &f->names, (KnownName){var, f->b.loc});
    return tx_ref(&f->b, var);
}

void tx_foresee_binding(Foresight *f, const Stmt *s) {
    Var *var = s->var;
    if (var->value && var->value->lineage != LINEAGE_DEVICE) {
        VEC_PUSH(f->b.job, &f->names, (KnownName){var, s->loc});
        return;
    }
    Belief belief = {var, .changes = f->beliefs[var->id].changes + 1};
    Expr *value = belief.changes <= MAX_CHANGES ? tx_foreseen(f, s->value) : NULL;
    f->b.loc = s->loc;
    if (value) belief.value = named(f, var, value);
    for (int truth = 0; truth < 2 && var->type.dtype == DT_BOOL; truth++)
        belief.may_be[truth] = kept_small(f, tx_foreseen_if(f, s->value, truth));
    believe(f, belief);
}

void tx_forget_changes(Foresight *f, const Block *block) {
    TX_EACH_STMT (s, block) {
        const Belief *old = s->kind == STMT_SET ? &f->beliefs[s->var->id] : NULL;
        if (old && (old->value || old->may_be[0])) believe(f, (Belief){.var = s->var});
    }
}

Fork tx_begin_fork(Foresight *f, Expr *condition) {
    return (Fork){
        .condition = tx_foreseen(f, condition),
        .may_be = {tx_foreseen_if(f, condition, false), tx_foreseen_if(f, condition, true)},
        .first_replaced = f->replaced.count};
}

/* Goes back to the fork, and gives what the side made of each mutable variable that it set. */
static BeliefList undo(Foresight *f, const Fork *fork) {
    BeliefList made = {0};
    for (int i = fork->first_replaced; i < f->replaced.count; i++) {
        Belief *now = &f->beliefs[f->replaced.at[i].var->id];
        if (now->var && now->var->kind == VAR_MUTABLE) VEC_PUSH(f->b.job, &made, *now);
        now->var = NULL; /* it is listed */
    }
    while (f->replaced.count > fork->first_replaced) {
        Belief old = f->replaced.at[--f->replaced.count];
        f->beliefs[old.var->id] = old;
    }
    return made;
}

void tx_fork_else(Foresight *f, Fork *fork) {
    fork->if_true = undo(f, fork);
}

static Belief merged(Foresight *f, const Fork *fork, Belief yes, Belief no) {
    Builder *b = &f->b;
    Belief belief = {yes.var, .changes = yes.changes > no.changes ? yes.changes : no.changes};
    if (fork->condition && yes.value && no.value)
        belief.value = named(f, yes.var, TX_OP(b, OP_WHERE, fork->condition, yes.value, no.value));
    for (int truth = 0; truth < 2 && yes.may_be[0] && no.may_be[0]; truth++)
        belief.may_be[truth] =
            tx_foreseen_either(f, tx_and(b, fork->may_be[true], yes.may_be[truth]),
                               tx_and(b, fork->may_be[false], no.may_be[truth]));
    return belief;
}

void tx_end_fork(Foresight *f, const Fork *fork) {
    /* Both lists get every variable that either side has set, in one order. */
    for (int i = 0; i < fork->if_true.count; i++)
        believe(f, f->beliefs[fork->if_true.at[i].var->id]);
    BeliefList if_false = undo(f, fork), if_true = {0};
    for (int i = 0; i < fork->if_true.count; i++) believe(f, fork->if_true.at[i]);
    for (int i = 0; i < if_false.count; i++)
        VEC_PUSH(f->b.job, &if_true, f->beliefs[if_false.at[i].var->id]);
    undo(f, fork);
    for (int i = 0; i < if_false.count; i++)
        believe(f, merged(f, fork, if_true.at[i], if_false.at[i]));
}
