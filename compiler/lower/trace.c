/* trace.c: the code that times regions and waits in a traced kernel. format/trace.h has the words
 * that it writes.
 *
 *   before: ring.full[s].wait(p)
 *   after:  start = clock
 *           ring.full[s].wait(p)
 *           if count < room: events[count] = start, label, clock - start
 *           count += 1
 *
 * A track is one thread's: the elected one, which also runs `one(thread)`, of a role's first warp
 * and of every fourth after it. The others have no room, so nothing needs a barrier or an atomic.
 */
#include <string.h>

#include "format/trace.h"
#include "ir/marks.h"
#include "ir/walk.h"
#include "lower/driver.h"
#include "support/text.h"

/* 8 MiB of events, shared among the tracks of the first CTAs. */
enum { MAX_EVENTS = 1 << 19, MAX_TRACK_EVENTS = 1 << 13, MAX_CTAS = 256, WORD_BYTES = 8 };

typedef struct Tracer {
    Kernel *kernel;
    Expr *track; /* its address */
    Expr *room;  /* in events */
    Var *count;
} Tracer;

static int label_for(Kernel *kernel, Label label) {
    label.loc = tx_user_loc(label.loc);
    for (int i = 0; i < kernel->labels.count; i++) {
        const Label *old = &kernel->labels.at[i];
        if (old->kind == label.kind && old->loc.source == label.loc.source &&
            old->loc.begin == label.loc.begin && strcmp(old->name, label.name) == 0)
            return i;
    }
    VEC_PUSH(kernel->job, &kernel->labels, label);
    return kernel->labels.count - 1;
}

/* ---- Recording ---- */

static Expr *read_register(Builder *b, DType dtype, const char *name) {
    const char *text = tx_format(b->job, "mov.%s $0, %%%s;", tx_dtype_name(dtype), name);
    return tx_asm(b, text, tx_scalar_type(dtype), 0, NULL);
}

static Expr *read_clock(Builder *b) {
    return read_register(b, DT_U64, "clock64");
}

/* Predicated, since a branch between two wgmmas could make ptxas serialize them. */
static void store_pair(Builder *b, Expr *condition, Expr *address, Expr *first, Expr *second) {
    tx_void_asm(b, "@$0 st.global.v2.u64 [$1], {$2, $3};",
                TX_ARGS(condition, address, first, second));
}

static void store_in_header(const Tracer *t, Builder *b, int word, Expr *first, Expr *second) {
    Expr *address = tx_op_k(b, OP_ADD, t->track, (int64_t)word * WORD_BYTES);
    store_pair(b, tx_op_k(b, OP_NE, t->room, 0), address, first, second);
}

static void stamp(const Tracer *t, Builder *b, int word) {
    Expr *time = read_register(b, DT_U64, "globaltimer");
    store_in_header(t, b, word, read_clock(b), time);
}

static void record(const Tracer *t, Builder *b, int label, Expr *start) {
    Expr *cycles = tx_sub(b, read_clock(b), start);
    Expr *count = tx_ref(b, t->count);
    Expr *offset = tx_op_k(b, OP_MUL, tx_convert(b, DT_U64, count), TRACE_EVENT_WORDS * WORD_BYTES);
    Expr *address =
        tx_op_k(b, OP_ADD, tx_add(b, t->track, offset), TRACE_HEADER_WORDS * WORD_BYTES);
    store_pair(b, TX_OP(b, OP_LT, count, t->room), address, start,
               tx_op_k(b, OP_OR, cycles, (int64_t)label << TRACE_LABEL_SHIFT));
    tx_set(b, t->count, tx_op_k(b, OP_ADD, count, 1));
}

/* ---- Waits ---- */

static bool is_wait(Op op) {
    return op == OP_WAIT || op == OP_MEET || op == OP_SYNC || op == OP_CLUSTER_SYNC ||
           op == OP_MMA_WAIT || op == OP_COPY_WAIT;
}

Expr *tx_begin_timing(Lowering *l, const Expr *op) {
    return l->tracer && is_wait(op->op) ? read_clock(&l->b) : NULL;
}

void tx_end_timing(Lowering *l, const Expr *op, Expr *start) {
    if (!start) return;
    const char *name = tx_op_info(op->op)->spelling;
    const View *barrier = tx_view_operand(op, 0);
    if (barrier) name = tx_format(l->b.job, "%s.%s", barrier->buffer->name, name);
    record(l->tracer, &l->b,
           label_for(l->kernel, (Label){.kind = LABEL_WAIT, .name = name, .loc = l->b.loc}), start);
}

/* ---- Regions ---- */

/* A role that only shares a region's indices does no work in it. */
static bool does_work(const Stmt *first, const Stmt *end) {
    for (const Stmt *s = first; s != end; s = s->next)
        if (s->kind == STMT_EVAL || s->kind == STMT_SET ||
            (s->kind == STMT_LET && !s->value->is_stable) || does_work(s->body.first, NULL) ||
            does_work(s->orelse.first, NULL))
            return true;
    return false;
}

/* Records the region before each jump that leaves it. */
static void record_at_jumps(const Tracer *t, Stmt *first, const Stmt *end, int label, Expr *start) {
    for (Stmt *s = first; s != end; s = s->next) {
        if (s->kind == STMT_IF) {
            record_at_jumps(t, s->body.first, NULL, label, start);
            record_at_jumps(t, s->orelse.first, NULL, label, start);
        } else if (tx_is_jump(s)) {
            Builder b = tx_build_before(t->kernel, s);
            record(t, &b, label, start);
        }
    }
}

static void time_regions(const Tracer *t, Stmt *s, const Stmt *end, const Mark *open);

static void time_run(const Tracer *t, Stmt *first, MarkedRun run) {
    if (!does_work(first, run.end)) return;
    int label = label_for(
        t->kernel, (Label){.kind = LABEL_REGION, .name = run.mark->name, .loc = run.mark->loc});
    Builder b = tx_build_before(t->kernel, first);
    Expr *start = read_clock(&b);
    time_regions(t, first, run.end, run.mark);
    record_at_jumps(t, first, run.end, label, start);
    b.before = run.end;
    record(t, &b, label, start);
}

static void time_regions(const Tracer *t, Stmt *s, const Stmt *end, const Mark *open) {
    while (s != end) {
        MarkedRun run = tx_marked_run(s, end, open);
        if (run.mark) {
            time_run(t, s, run);
        } else {
            time_regions(t, s->body.first, NULL, open);
            time_regions(t, s->orelse.first, NULL, open);
        }
        s = run.end;
    }
}

/* ---- Tracks ---- */

/* NULL if the warp has no track. It may serve several roles, one after another. */
static const char *track_name(const Kernel *kernel, int warp) {
    Job *job = kernel->job;
    const char *roles = NULL;
    for (const Stmt *s = kernel->body.first; s; s = s->next) {
        int offset = warp - s->role.first_warp;
        if (s->kind != STMT_ROLE || !s->body.first || offset < 0 || offset >= s->role.warps ||
            offset % TX_WARPGROUP_WARPS != 0)
            continue;
        roles = roles ? tx_format(job, "%s, %s", roles, s->role.name) : s->role.name;
    }
    if (roles) return tx_format(job, "%s, warp %d", roles, warp);
    bool has_track = warp == 0 || (kernel->roles.count == 0 && warp % TX_WARPGROUP_WARPS == 0);
    return has_track ? tx_format(job, "warp %d", warp) : NULL;
}

/* Labels the tracks. Returns this warp's, or -1. */
static Expr *number_tracks(Lowering *l) {
    Builder *b = &l->b;
    Expr *number = tx_i32(b, -1);
    for (int warp = 0; warp < l->kernel->warps; warp++) {
        const char *name = track_name(l->kernel, warp);
        if (!name) continue;
        int label = label_for(l->kernel, (Label){.kind = LABEL_TRACK, .name = name});
        number = TX_OP(b, OP_WHERE, tx_op_k(b, OP_EQ, l->cta_warp, warp), tx_i32(b, label), number);
    }
    return tx_let(b, "track", number);
}

/* With each axis capped, no product overflows and the first CTAs keep their numbers. */
static Expr *capped(Builder *b, Expr *count) {
    return tx_op_k(b, OP_MINIMUM, count, MAX_CTAS);
}

static void open_track(Lowering *l, Tracer *t) {
    Builder *b = &l->b;
    Kernel *kernel = l->kernel;
    Expr *track = number_tracks(l);
    int tracks = kernel->labels.count;
    Expr *cta = tx_i32(b, 0), *ctas = tx_i32(b, 1);
    for (int axis = 0; axis < 3; axis++) {
        cta = tx_add(b, cta, tx_mul(b, capped(b, TX_OP(b, OP_CTA_ID, tx_i32(b, axis))), ctas));
        ctas = tx_mul(b, ctas, capped(b, tx_op_k(b, OP_MAXIMUM, kernel->grid[axis], 1)));
    }
    ctas = capped(b, ctas);
    Expr *share = TX_OP(b, OP_FLOOR_DIV, tx_i32(b, MAX_EVENTS / tracks), ctas);
    Expr *room = tx_op_k(b, OP_MINIMUM, share, MAX_TRACK_EVENTS);
    Expr *words =
        tx_op_k(b, OP_ADD, tx_op_k(b, OP_MUL, room, TRACE_EVENT_WORDS), TRACE_HEADER_WORDS);
    Buffer *trace = tx_add_workspace(kernel, "trace", b->loc, DT_U64, TRACE_RANK,
                                     (Expr *[]){ctas, tx_i32(b, tracks), words}, CONTENTS_TRACE);
    trace->is_written = true;

    cta = tx_let(b, "cta", cta);
    Expr *first = tx_mul(b, tx_add(b, tx_op_k(b, OP_MUL, cta, tracks), track), words);
    Expr *offset = tx_op_k(b, OP_MUL, tx_convert(b, DT_U64, first), WORD_BYTES);
    t->track = tx_let(b, "events", tx_add(b, tx_buffer_expr(b, trace), offset));
    Expr *has_track = tx_and(b, tx_op_k(b, OP_LT, cta, MAX_CTAS), tx_op_k(b, OP_GE, track, 0));
    Expr *records = tx_and(b, has_track, tx_elect(b));
    t->room = tx_let(
        b, "room", TX_OP(b, OP_WHERE, records, tx_convert(b, DT_U32, room), tx_int(b, DT_U32, 0)));
    t->count = tx_variable(b, "count", tx_int(b, DT_U32, 0));
    stamp(t, b, TRACE_FIRST_CLOCK);
}

static void close_track(const Tracer *t, Builder b) {
    stamp(t, &b, TRACE_LAST_CLOCK);
    Expr *sm = tx_convert(&b, DT_U64, read_register(&b, DT_U32, "smid"));
    store_in_header(t, &b, TRACE_EVENT_COUNT, tx_convert(&b, DT_U64, tx_ref(&b, t->count)), sm);
}

void tx_open_trace(Lowering *l) {
    Kernel *kernel = l->kernel;
    Tracer *t = l->tracer = NEW(kernel->job, Tracer);
    t->kernel = kernel;
    open_track(l, t);
    time_regions(t, l->b.before, NULL, NULL);
    close_track(t, tx_build_at_end(kernel, &kernel->body, kernel->launch_loc));
}
