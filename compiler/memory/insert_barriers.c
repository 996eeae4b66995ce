/* insert_barriers.c: makes each synchronous op done, for its whole scope, before anything can tell
 * that it is not. Needs allocation, because buffers may share memory, and lock step.
 *
 *   before: copy(a, A.tile(64, 64)[i, k])     after: copy(a, A.tile(64, 64)[i, k])
 *           gemm(acc, a, b)                          fence("async")
 *                                                    sync()
 *                                                    gemm(acc, a, b)
 *
 * It walks each scope with the touches made since the last barrier. What the scope's threads do not
 * run together (a narrower scope, a branch on which they differ) counts as one step. Asynchronous
 * ops wait for earlier synchronous ones, but their fences and whatever follows are the author's. */
#include <string.h>

#include "memory/hazards.h"
#include "memory/memory.h"

typedef struct State {
    TouchList unordered; /* since the last barrier */
    TouchList unfenced;  /* by threads, since the last proxy fence */
    bool is_behind;      /* the enclosing scope has unordered touches */
} State;

typedef struct Loop {
    const Stmt *stmt;
    State next, exit; /* at its back edge, and at its breaks */
} Loop;

typedef struct Inserter {
    Kernel *kernel;
    Hazards hazards;
    VEC(Loop *) loops;
} Inserter;

static void walk_block(Inserter *in, Block *block, State *state);

static void merge_touches(Inserter *in, TouchList *into, TouchList from, const Stmt *across) {
    for (int i = 0; i < from.count; i++) {
        Touch touch = from.at[i];
        if (across && !(touch.across && tx_contains(touch.across, across))) touch.across = across;
        tx_remember(&in->hazards, into, touch);
    }
}

static void merge(Inserter *in, State *into, const State *from, const Stmt *across) {
    merge_touches(in, &into->unordered, from->unordered, across);
    merge_touches(in, &into->unfenced, from->unfenced, across);
    into->is_behind |= from->is_behind;
}

static State copy_of(Inserter *in, const State *state) {
    State copy = {0};
    merge(in, &copy, state, NULL);
    return copy;
}

static void pass_barrier(State *state) {
    state->unordered = (TouchList){0};
    state->is_behind = false;
}

/* What an acquire brings from other CTAs is in tensors. */
static bool is_in_tensors(const Touch *touch) {
    return !touch->view || touch->view->buffer->space == SPACE_GLOBAL;
}

static bool needs_fence(Inserter *in, const State *state, const Touch *touch) {
    for (int i = 0; i < state->unfenced.count && touch->agent == BY_ENGINE; i++) {
        const Touch *earlier = &state->unfenced.at[i];
        if (is_in_tensors(earlier) == is_in_tensors(touch) &&
            tx_conflict(&in->hazards, earlier, touch))
            return true;
    }
    return false;
}

/* A fence covers only its own thread's accesses, so a barrier must follow it. */
static void pass_fence(Inserter *in, State *state, bool is_global) {
    TouchList rest = {0};
    for (int i = 0; i < state->unfenced.count; i++) {
        Touch touch = state->unfenced.at[i];
        bool is_covered = is_in_tensors(&touch) == is_global;
        tx_remember(&in->hazards, is_covered ? &state->unordered : &rest, touch);
    }
    state->unfenced = rest;
}

static void put_barrier(Inserter *in, Stmt *before, State *state) {
    Builder b = tx_build_before(in->kernel, before);
    if (in->hazards.scope.threads > 1) tx_emit_bare(&b, OP_SYNC);
    pass_barrier(state);
}

/* Puts what `touches` need before the statement. */
static void order(Inserter *in, Stmt *before, TouchList touches, State *state) {
    Builder b = tx_build_before(in->kernel, before);
    for (int i = 0; i < touches.count; i++) {
        const Touch *touch = &touches.at[i];
        if (!needs_fence(in, state, touch)) continue;
        bool is_global = is_in_tensors(touch);
        tx_emit_fence(&b, is_global ? "async_global" : "async");
        pass_fence(in, state, is_global);
    }
    for (int i = 0; i < touches.count; i++)
        if (tx_any_conflict(&in->hazards, state->unordered, &touches.at[i]))
            put_barrier(in, before, state);
}

static void record(Inserter *in, TouchList touches, State *state) {
    for (int i = 0; i < touches.count; i++) {
        Touch touch = touches.at[i];
        if (touch.agent == BY_ASYNC_OP || touch.agent == BY_RELEASE) continue;
        tx_remember(&in->hazards, &state->unordered, touch);
        if (touch.agent == BY_THREADS || touch.agent == BY_ATOMICS || touch.agent == BY_ACQUIRE)
            tx_remember(&in->hazards, &state->unfenced, touch);
    }
}

static bool is_proxy_fence(const Stmt *s) {
    return tx_is_op(s, OP_FENCE) && !tx_is_memory_fence(s);
}

/* Whether it tells another role or CTA that the scope has got so far. */
static bool signals(const Stmt *s) {
    return tx_is_op(s, OP_ARRIVE);
}

static bool narrows(const Stmt *s) {
    return s->kind == STMT_EACH || s->kind == STMT_ONE;
}

static void walk_narrower(Inserter *in, Stmt *s, State state) {
    /* A group that does not enter whole cannot meet; had it needed to, it would be in lock step. */
    if (s->kind == STMT_EACH && tx_control_level(in->hazards.uniformity, s, NULL) > s->level)
        return;
    Scope outer = in->hazards.scope;
    in->hazards.scope = tx_scope_in(in->kernel, &s->body);
    walk_block(in, &s->body, &state);
    in->hazards.scope = outer;
}

/* Nothing orders the narrower scopes of a step from outside, so each starts with all that the step
 * may have done before it: in `for i in range(warp_id(), n, 4): with each(warp): ...`, its own last
 * iteration. */
static void walk_within_step(Inserter *in, Stmt *s, State *earlier) {
    if (narrows(s)) walk_narrower(in, s, copy_of(in, earlier));
    if (tx_is_loop(s)) {
        State carried = {0};
        record(in, tx_touches(&in->hazards, s, true), &carried);
        merge(in, earlier, &carried, s);
    }
    record(in, tx_touches(&in->hazards, s, narrows(s)), earlier);
    if (narrows(s)) return;
    State otherwise = s->orelse.first ? copy_of(in, earlier) : (State){0};
    for (Stmt *inner = s->body.first; inner; inner = inner->next)
        walk_within_step(in, inner, earlier);
    for (Stmt *inner = s->orelse.first; inner; inner = inner->next)
        walk_within_step(in, inner, &otherwise);
    merge(in, earlier, &otherwise, NULL);
}

/* Whether it is an each(warp) whose threads meet before they touch anything. */
static bool opens_with_warp_meeting(const Inserter *in, const Stmt *s) {
    if (s->kind != STMT_EACH || s->level != LEVEL_WARP ||
        !tx_runs_together(in->hazards.uniformity, s))
        return false;
    const Stmt *first = s->body.first;
    while (first && tx_is_op(first, OP_COPY_WAIT)) first = first->next;
    return first && tx_is_op(first, OP_SYNC);
}

/* The scope cannot meet inside `s`, though narrower scopes in there can. */
static void walk_step(Inserter *in, Stmt *s, State *state) {
    if (opens_with_warp_meeting(in, s))
        for (int i = 0; i < state->unordered.count; i++) state->unordered.at[i].has_warp_met = true;
    TouchList touches = tx_touches(&in->hazards, s, true);
    order(in, s, touches, state);
    bool is_behind = state->is_behind || state->unordered.count > 0;
    if (is_behind && s->kind != STMT_EACH && tx_find_under(s, signals)) {
        put_barrier(in, s, state);
        is_behind = false;
    }
    State inside = {.is_behind = is_behind};
    if (narrows(s))
        walk_narrower(in, s, inside);
    else if (tx_find_under(s, narrows))
        walk_within_step(in, s, &inside);
    record(in, touches, state);
}

/* Returns the last of the neighbouring roles. */
static Stmt *walk_roles(Inserter *in, Stmt *first, State *state) {
    Stmt *last = first;
    for (Stmt *role = first; role && role->kind == STMT_ROLE; role = role->next) {
        order(in, first, tx_touches(&in->hazards, role, true), state);
        last = role;
    }
    for (Stmt *role = first; role != last->next; role = role->next) {
        walk_narrower(in, role, (State){0});
        record(in, tx_touches(&in->hazards, role, true), state);
    }
    if (last->next) put_barrier(in, last->next, state);
    return last;
}

static Loop *find_loop(const Inserter *in, const Stmt *s) {
    for (int i = in->loops.count - 1; i >= 0; i--)
        if (in->loops.at[i]->stmt == s) return in->loops.at[i];
    return NULL;
}

/* Barriers only shrink what reaches the back edge, so one walk finds it for good, and each later
 * walk can start from it. */
static void walk_loop(Inserter *in, Stmt *s, State *state) {
    order(in, s, tx_touches(&in->hazards, s, true), state); /* once, not in every iteration */
    record(in, tx_touches(&in->hazards, s, false), state);
    Loop *loop = find_loop(in, s);
    int walks = loop ? 1 : 2;
    if (!loop) {
        loop = NEW(in->kernel->job, Loop);
        loop->stmt = s;
        VEC_PUSH(in->kernel->job, &in->loops, loop);
    }
    for (; walks > 0; walks--) {
        State inside = copy_of(in, state);
        merge(in, &inside, &loop->next, s);
        loop->next = loop->exit = (State){0};
        walk_block(in, &s->body, &inside);
        merge(in, &loop->next, &inside, NULL);
    }
    merge(in, state, &loop->next, NULL);
    merge(in, state, &loop->exit, NULL);
}

static void walk_simple(Inserter *in, Stmt *s, State *state) {
    TouchList touches = tx_touches(&in->hazards, s, false);
    order(in, s, touches, state);
    record(in, touches, state);
    if (tx_is_op(s, OP_SYNC) || tx_is_op(s, OP_CLUSTER_SYNC) || tx_is_op(s, OP_VOTE))
        pass_barrier(state);
    if (is_proxy_fence(s))
        pass_fence(in, state, strcmp(s->value->args[0]->string, "async_global") == 0);
}

static void walk_block(Inserter *in, Block *block, State *state) {
    for (Stmt *s = block->first; s; s = s->next) {
        if (s->kind == STMT_ROLE) {
            s = walk_roles(in, s, state);
        } else if (narrows(s) || !tx_runs_together(in->hazards.uniformity, s)) {
            walk_step(in, s, state);
        } else if (tx_is_loop(s)) {
            walk_loop(in, s, state);
        } else if (s->kind == STMT_IF) {
            walk_simple(in, s, state);
            State otherwise = copy_of(in, state);
            walk_block(in, &s->body, state);
            walk_block(in, &s->orelse, &otherwise);
            merge(in, state, &otherwise, NULL);
        } else if (tx_is_jump(s)) {
            Loop *loop = find_loop(in, tx_enclosing_loop(s));
            if (loop) merge(in, s->kind == STMT_BREAK ? &loop->exit : &loop->next, state, NULL);
            *state = (State){0};
        } else {
            walk_simple(in, s, state);
        }
    }
}

void tx_insert_barriers(Kernel *kernel) {
    Inserter in = {.kernel = kernel, .hazards = tx_hazards(kernel)};
    walk_block(&in, &kernel->body, &(State){0});
}
