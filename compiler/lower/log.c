/* log.c: `print` and `abort`, as entries that threads append to the kernel's log. format/log.h has
 * the words. No thread waits for another and nothing is called, so a message may stand anywhere.
 *
 *   before: print("x ", x)
 *   after:  step += 1
 *           if thread == 0: append(message)
 *           for each register r of x: if it is shown: append(r's place, x[r]) */
#include "format/log.h"
#include "analysis/uniformity.h"
#include "ir/tiles.h"
#include "ir/walk.h"
#include "lower/driver.h"
#include "lower/tile/registers.h"
#include "paths/common/edges.h"
#include "paths/common/inline_ptx.h"

enum { WORD_BYTES = 8, ENTRY_BYTES = LOG_ENTRY_WORDS * WORD_BYTES };

/* What is decided of a message before the kernel's scopes are lowered. */
typedef struct Author {
    int threads; /* so many neighbours give one message together */
    int section;
    Var *step;
} Author;

typedef struct Logger {
    Buffer *log;
    Author *authors; /* by statement */
} Logger;

/* ---- Who writes, and in which order ---- */

/* Scalars that differ are shown by every thread. Anything else is shown once by each group whose
 * threads agree on it and reach it together. */
static int count_authors(const Uniformity *u, Scope scope, const Stmt *s) {
    Level level = tx_is_per_thread(s) ? LEVEL_THREAD : tx_control_level(u, s, NULL);
    for (int i = 0; i < s->value->count; i++) {
        Expr *piece = s->value->args[i];
        Level own = tx_level_of(u, piece);
        if (own > tx_scope_level(scope) && !tx_is_tile(piece)) return 1;
        if (own > level) level = own;
    }
    if (level <= tx_scope_level(scope)) return scope.threads;
    return scope.threads % tx_level_threads(level) == 0 ? tx_level_threads(level) : TX_WARP_THREADS;
}

/* The innermost statement around `s`, or `s` itself, that all threads of the section begin. */
static Stmt *common_statement(const Uniformity *u, Stmt *s) {
    Stmt *common = s;
    for (Stmt *outer = tx_parent(s); outer && outer->kind != STMT_ROLE; outer = tx_parent(outer))
        if (outer->kind == STMT_EACH || outer->kind == STMT_ONE || !tx_runs_together(u, outer))
            common = outer;
    return common;
}

/* Returns whether any of the messages is a print. */
static bool choose_authors(Lowering *l, Author *authors) {
    Kernel *kernel = l->kernel;
    const Uniformity *u = tx_analyze_uniformity(kernel);
    Builder start = tx_build_before(kernel, kernel->body.first);
    StmtList stmts = tx_list_stmts(kernel->job, &kernel->body);
    const Stmt *role = NULL, *counted = NULL;
    Var *step = NULL;
    int section = 0;
    for (int i = 0; i < stmts.count; i++) {
        Stmt *s = stmts.at[i];
        if (!tx_is_message(s)) continue;
        Scope scope = tx_scope_of(kernel, s);
        if (scope.role != role) role = scope.role, step = NULL, section++;
        if (!step) step = tx_variable(&start, "step", tx_int(&start, DT_U32, 0));
        authors[s->id] = (Author){count_authors(u, scope, s), section, step};
        if (s->value->op == OP_ABORT) continue;
        Stmt *common = common_statement(u, s);
        Builder b = tx_build_before(kernel, common);
        if (common != counted) tx_set(&b, step, tx_op_k(&b, OP_ADD, tx_ref(&b, step), 1));
        counted = common;
    }
    return counted != NULL;
}

void tx_open_log(Lowering *l) {
    Kernel *kernel = l->kernel;
    bool has_messages = false;
    TX_EACH_STMT (s, &kernel->body) has_messages |= tx_is_message(s);
    if (!has_messages) return;
    Logger *logger = l->logger = NEW(kernel->job, Logger);
    logger->authors = NEW_ARRAY(kernel->job, Author, kernel->statement_count);
    int prints = choose_authors(l, logger->authors) ? LOG_PRINT_ENTRIES : 0;
    Expr *words = tx_i32(&l->b, LOG_FIRST_PRINT_WORD + prints * LOG_ENTRY_WORDS);
    logger->log = tx_add_workspace(kernel, "log", l->b.loc, DT_U64, 1, &words, CONTENTS_LOG);
    logger->log->is_written = true;
}

/* ---- Entries ---- */

/* One run of a message, as one thread sees it. */
typedef struct Run {
    bool aborts;
    Expr *log, *cta, *order;
    Expr *thread; /* among its `threads` authors */
    int threads;
} Run;

typedef struct Entry {
    int label;
    Expr *place, *value;
} Entry;

static Expr *as_word(Builder *b, Expr *value) {
    DType dtype = value->type.dtype;
    if (dtype != DT_BOOL) value = tx_bitcast(b, tx_unsigned_of(tx_dtype_bytes(dtype)), value);
    return tx_convert(b, DT_U64, value);
}

static Expr *with_field(Builder *b, Expr *word, Expr *field, int shift) {
    return TX_OP(b, OP_OR, word, tx_op_k(b, OP_SHL, as_word(b, field), shift));
}

/* All of them or none. The log's address is zero in a launch that nothing will read it after. */
static void append(Builder *b, const Run *run, Expr *condition, int count, const Entry *entries) {
    if (tx_is_value(condition, false)) return;
    int room = run->aborts ? LOG_ABORT_ENTRIES : LOG_PRINT_ENTRIES;
    int counter = WORD_BYTES * (run->aborts ? LOG_ABORT_COUNT : LOG_PRINT_COUNT);
    int at = WORD_BYTES * (run->aborts ? LOG_HEADER_WORDS : LOG_FIRST_PRINT_WORD);
    InlinePtx ptx = tx_ptx_begin(b, 0);
    const char *wanted = tx_ptx_operand(&ptx, tx_convert(b, DT_U32, condition));
    const char *log = tx_ptx_operand(&ptx, run->log);
    const char *author = tx_ptx_vector(&ptx, TX_ARGS(run->cta, run->order));
    tx_append(&ptx.text,
              "{ .reg .pred p; .reg .u64 n; setp.ne.u32 p, %s, 0; setp.ne.and.u64 p, %s, 0, p;\n\t"
              "mov.u64 n, %d; @p atom.relaxed.gpu.global.add.u64 n, [%s+%d], %d;\n\t"
              "setp.lt.s64 p, n, %d; mad.lo.u64 n, n, %d, %s;",
              wanted, log, room, log, counter, count, room - count + 1, ENTRY_BYTES, log);
    for (const Entry *entry = entries; entry < entries + count; entry++, at += ENTRY_BYTES) {
        Expr *tag =
            with_field(b, as_word(b, entry->place), tx_i32(b, entry->label + 1), LOG_LABEL_SHIFT);
        const char *contents = tx_ptx_vector(&ptx, TX_ARGS(as_word(b, entry->value), tag));
        tx_append(&ptx.text, "\n\t@p st.global.v2.u64 [n+%d], %s; @p st.global.v2.u64 [n+%d], %s;",
                  at, author, at + LOG_VALUE * WORD_BYTES, contents);
    }
    tx_append(&ptx.text, " }");
    tx_ptx_emit(&ptx, DT_VOID);
}

/* ---- Tiles ---- */

static int shown_extent(Shape shape, int dim) {
    return (int)tx_shown_extent(shape.extent[dim], tx_shape_size(shape));
}

static void append_registers(Lowering *l, const Run *run, int label, const View *view) {
    Builder *b = &l->b;
    Registers tile = tx_registers(b, view);
    Share share = tx_registers_share(l, &tile);
    Shape shape = tx_view_shape(view);
    for (const Register *r = share.registers.at; r != VEC_END(&share.registers); r++) {
        if (tx_is_padding(shape, r)) continue;
        Expr *is_shown = tx_and(b, share.is_owner, tx_holds_element(b, &tile.layout, &share, r));
        Expr *place = tx_i32(b, 0);
        for (int d = 0; d < shape.rank; d++) {
            Expr *at = tx_op_k(b, OP_ADD, share.coordinate[d], r->coordinate[d]);
            int shown = shown_extent(shape, d), hidden = shape.extent[d] - shown;
            if (hidden > 0) {
                Expr *is_early = tx_op_k(b, OP_LT, at, LOG_END_ELEMENTS);
                Expr *is_late = tx_op_k(b, OP_GE, at, LOG_END_ELEMENTS + hidden);
                is_shown = tx_and(b, is_shown, TX_OP(b, OP_OR, is_early, is_late));
                at = TX_OP(b, OP_WHERE, is_early, at, tx_op_k(b, OP_SUB, at, hidden));
            }
            place = tx_add(b, tx_op_k(b, OP_MUL, place, shown), at);
        }
        Expr *value = tx_read_registers(b, &tile, r->coordinate, shape.rank, 1);
        append(b, run, is_shown, 1, &(Entry){label, place, value});
    }
}

/* The authors take turns at the elements, so a tile in memory may have any size. */
static void append_memory(Lowering *l, const Run *run, int label, const View *view) {
    Shape shape = tx_view_shape(view);
    int count = 1;
    for (int d = 0; d < shape.rank; d++) count *= shown_extent(shape, d);
    Stmt *loop =
        tx_for(&l->b, "place", run->thread, tx_i32(&l->b, count), tx_i32(&l->b, run->threads));
    Builder b = tx_build_inside(l->kernel, loop);
    Expr *place = tx_ref(&b, loop->var), *rest = place, *coordinates[TX_MAX_RANK];
    for (int d = shape.rank - 1; d >= 0; d--) {
        int shown = shown_extent(shape, d);
        Expr *at = tx_op_k(&b, OP_MOD, rest, shown);
        Expr *late = tx_op_k(&b, OP_ADD, at, shape.extent[d] - shown);
        coordinates[d] = tx_let(
            &b, "at", TX_OP(&b, OP_WHERE, tx_op_k(&b, OP_LT, at, LOG_END_ELEMENTS), at, late));
        rest = tx_op_k(&b, OP_FLOOR_DIV, rest, shown);
    }
    Var *value = tx_variable(&b, "element", tx_int(&b, view->dtype, 0));
    Window window = tx_window(&b, view, coordinates);
    Builder inside = tx_build_if(&b, tx_in_window(&b, &window, &(Register){0}, 0, 1));
    Expr *offset = tx_element_offset(&inside, view, coordinates);
    tx_set(&inside, value, tx_load(&inside, view, offset, tx_scalar_type(view->dtype)));
    append(&b, run, tx_bool(&b, true), 1, &(Entry){label, place, tx_ref(&b, value)});
}

/* ---- Messages ---- */

static Run begin_run(Lowering *l, const Stmt *s) {
    static const int cta_shifts[] = {0, LOG_Y_SHIFT, LOG_Z_SHIFT};
    Builder *b = &l->b;
    Author author = l->logger->authors[s->id];
    Run run = {.aborts = s->value->op == OP_ABORT, .threads = author.threads};
    run.log = tx_buffer_expr(b, l->logger->log);
    run.thread = tx_let(b, "author", tx_op_k(b, OP_MOD, l->thread, author.threads));
    Expr *cta = tx_int(b, DT_U64, 0);
    for (int axis = 0; axis < 3; axis++)
        cta = with_field(b, cta, TX_OP(b, OP_CTA_ID, tx_i32(b, axis)), cta_shifts[axis]);
    run.cta = tx_let(b, "cta", cta);
    Expr *order = as_word(b, tx_sub(b, l->cta_thread, run.thread));
    order = with_field(b, order, tx_ref(b, author.step), LOG_STEP_SHIFT);
    run.order =
        tx_let(b, "order", with_field(b, order, tx_i32(b, author.section), LOG_SECTION_SHIFT));
    return run;
}

/* Each label holds the text that follows it. */
static int add_labels(Kernel *kernel, const Stmt *s) {
    int first = kernel->labels.count;
    LabelKind kind = s->value->op == OP_ABORT ? LABEL_ABORT : LABEL_PRINT;
    VEC_PUSH(kernel->job, &kernel->labels, (Label){.kind = kind, .name = "", .loc = s->loc});
    for (int i = 0; i < s->value->count; i++) {
        const Expr *piece = s->value->args[i];
        Label *last = &kernel->labels.at[kernel->labels.count - 1];
        if (piece->op == OP_STRING)
            last->name = tx_format(kernel->job, "%s%s", last->name, piece->string);
        else
            VEC_PUSH(kernel->job, &kernel->labels,
                     (Label){.kind = LABEL_VALUE, .name = "", .type = piece->type});
    }
    return first;
}

/* A trap ends all threads at once, so the others first get a millisecond for their own messages. */
static const char STOP[] = "{ .reg .pred p; .reg .u32 naps; fence.sc.sys; mov.u32 naps, 0;\n\t"
                           "nap: nanosleep.u32 4000; add.u32 naps, naps, 1; "
                           "setp.lt.u32 p, naps, 256; @p bra nap; trap; }";

void tx_lower_message(Lowering *l, const Stmt *s) {
    Builder *b = &l->b;
    const Expr *op = s->value;
    Run run = begin_run(l, s);
    int label = add_labels(l->kernel, s);
    Expr *zero = tx_i32(b, 0);
    VEC(Entry) scalars = {0};
    VEC_PUSH(b->job, &scalars, (Entry){label, zero, zero});
    for (int i = 0, own = label; i < op->count; i++) {
        own += op->args[i]->op != OP_STRING;
        if (op->args[i]->op != OP_STRING && !tx_is_tile(op->args[i]))
            VEC_PUSH(b->job, &scalars, (Entry){own, zero, op->args[i]});
    }
    append(b, &run, tx_op_k(b, OP_EQ, run.thread, 0), scalars.count, scalars.at);
    for (int i = 0; i < op->count; i++) {
        label += op->args[i]->op != OP_STRING;
        if (tx_is_view_in(op->args[i], SPACE_FRAGMENT))
            append_registers(l, &run, label, op->args[i]->view);
        else if (tx_is_tile(op->args[i]))
            append_memory(l, &run, label, op->args[i]->view);
    }
    if (run.aborts) tx_void_asm(b, STOP, 0, NULL);
}
