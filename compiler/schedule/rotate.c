/* rotate.c: make each iteration's tail follow the next iteration's head.
 *
 *   before:  for k in range(n):       after:  if n > 0:
 *                head(k)                          for k in range(n):
 *                middle(k)                            head(k)
 *                tail(k)                              if k != 0: tail(k - 1)
 *                                                     middle(k)
 *                                                 tail(n - 1)
 *
 * The tail sees the variables of its own iteration, which are kept for it. Peeling the first
 * iteration would spare the test, but ptxas's time goes by the number of wgmmas. */
#include "schedule/rotate.h"

#include "analysis/dependence.h"
#include "schedule/overlap.h"
#include "schedule/trips.h"
#include "support/text.h"

typedef struct Rotator {
    const Rotation *r;
    VEC(Var *) passed; /* what the tail takes from the rest of its iteration */
    VEC(Var *) kept;   /* by those: where it waits for the tail */
} Rotator;

static bool part_mentions(StmtList part, const Var *var) {
    for (int i = 0; i < part.count; i++)
        if (tx_mentions_var(part.at[i], var)) return true;
    return false;
}

static bool is_in_tail(const Rotation *r, const Stmt *s) {
    while (tx_parent(s) != r->loop) s = tx_parent(s);
    return tx_is_listed(r->tail, s);
}

static bool pass(Rotator *rotator, Var *var) {
    if (!part_mentions(rotator->r->tail, var)) return true;
    for (int i = 0; i < rotator->passed.count; i++)
        if (rotator->passed.at[i] == var) return true;
    VEC_PUSH(rotator->r->plan->job, &rotator->passed, var);
    /* A variable forgets what its value is a multiple of, and a descriptor may need to know. */
    return !tx_is_integer(var->type.dtype) || var->facts.divisor == 1;
}

static bool find_passed(Rotator *rotator) {
    const Rotation *r = rotator->r;
    TX_EACH_STMT (s, &r->loop->body) {
        if (!s->var) continue;
        bool is_fine = is_in_tail(r, s)
                           ? !part_mentions(r->head, s->var) && !part_mentions(r->middle, s->var)
                           : pass(rotator, s->var);
        if (!is_fine) return false;
    }
    return pass(rotator, r->loop->var);
}

/* One of the two stretches that replace the loop, built apart from the kernel. */
typedef struct Piece {
    Builder b;
    Substitution map;
    StmtList wgmmas, tail;
} Piece;

static Piece start_piece(const Rotation *r, Expr *index) {
    Block *block = NEW(r->plan->job, Block);
    block->owner = r->loop;
    Piece piece = {.b = tx_build_at_end(r->plan->kernel, block, r->loop->loc)};
    tx_map_var(r->plan->job, &piece.map, r->loop->var, index);
    return piece;
}

static void finish_piece(const Rotation *r, Piece *piece, Builder *into) {
    if (piece->wgmmas.count > 0) tx_overlap_block(r->plan, piece->b.block, piece->wgmmas);
    tx_move_all(into, piece->b.block);
}

static void emit_part(const Rotation *r, Piece *piece, StmtList part, Substitution *map) {
    for (int i = 0; i < part.count; i++) {
        Stmt *copy = tx_clone(&piece->b, part.at[i], map);
        if (tx_is_listed(r->wgmmas, part.at[i])) VEC_PUSH(r->plan->job, &piece->wgmmas, copy);
        if (part.at == r->tail.at) VEC_PUSH(r->plan->job, &piece->tail, copy);
    }
}

static void emit_tail(const Rotator *rotator, Piece *piece) {
    Builder *b = &piece->b;
    Substitution map = {0};
    for (int i = 0; i < rotator->passed.count; i++) {
        const Var *var = rotator->passed.at[i];
        tx_map_var(b->job, &map, var, tx_let(b, var->name, tx_ref(b, rotator->kept.at[i])));
    }
    emit_part(rotator->r, piece, rotator->r->tail, &map);
}

static void emit_middle(const Rotator *rotator, Piece *piece) {
    Builder *b = &piece->b;
    emit_part(rotator->r, piece, rotator->r->middle, &piece->map);
    for (int i = 0; i < rotator->passed.count; i++)
        tx_set(b, rotator->kept.at[i],
               tx_substitute(b, tx_ref(b, rotator->passed.at[i]), &piece->map));
}

/* Puts each run of the tail's statements, which overlapping has moved apart, under a test. */
static void skip_first_tail(Kernel *kernel, Stmt *loop, const Piece *body) {
    for (Stmt *s = loop->body.first; s;) {
        if (!tx_is_listed(body->tail, s)) {
            s = s->next;
            continue;
        }
        Builder b = tx_build_before(kernel, s);
        Stmt *branch = tx_if(&b, TX_OP(&b, OP_NE, tx_ref(&b, loop->var), loop->start));
        Builder later = tx_build_inside(kernel, branch), first = tx_build_else(kernel, branch);
        for (; s && tx_is_listed(body->tail, s); s = branch->next) {
            tx_move(&later, s);
            if (!tx_is_listed(body->wgmmas, s)) continue;
            tx_move(&later, branch->next);               /* its commit */
            TX_EMIT(&first, OP_MMA_WAIT, tx_i32(&b, 0)); /* later waits count on this batch */
        }
    }
}

bool tx_rotate(Rotation *r) {
    Kernel *kernel = r->plan->kernel;
    Stmt *loop = r->loop;
    Rotator rotator = {.r = r};
    if (loop->kind != STMT_FOR || !find_passed(&rotator)) return false;
    tx_bind_bounds(kernel, loop);
    Builder outside = tx_build_before(kernel, loop);
    Builder b = tx_build_if(&outside, tx_has_trips(&outside, loop));
    for (int i = 0; i < r->declarations.count; i++) tx_move(&b, r->declarations.at[i]);
    for (int i = 0; i < rotator.passed.count; i++) {
        const Var *var = rotator.passed.at[i];
        const char *name = tx_format(b.job, "%s_before", var->name);
        VEC_PUSH(b.job, &rotator.kept, tx_variable(&b, name, tx_int(&b, var->type.dtype, 0)));
    }

    Stmt *steady = tx_for(&b, loop->var->name, loop->start, loop->value, loop->step);
    Piece body = start_piece(r, tx_ref(&b, steady->var));
    emit_part(r, &body, r->head, &body.map);
    emit_tail(&rotator, &body);
    emit_middle(&rotator, &body);
    Builder inside = tx_build_inside(kernel, steady);
    finish_piece(r, &body, &inside);
    if (body.wgmmas.count > 0) tx_stagger(r->plan, steady, body.wgmmas);
    skip_first_tail(kernel, steady, &body);

    Piece closing = start_piece(r, NULL);
    emit_tail(&rotator, &closing);
    finish_piece(r, &closing, &b);
    tx_remove(loop);
    return true;
}
