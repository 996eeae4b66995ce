/* transfer.c: moves a thread's share of a tile between memory and registers, in vectors as wide as
 * that memory allows. A vector that a tensor's edge cuts is moved by elements, under a branch that
 * few threads take. */
#include "paths/copy/transfer.h"

#include <string.h>

#include "ir/affine.h"
#include "paths/common/edges.h"
#include "paths/common/peel.h"
#include "paths/common/runs.h"
#include "support/numbers.h"

/* The vectors whose coordinates differ only along the contiguous dimension. */
typedef struct Row {
    Register start; /* those coordinates, with 0 along that dimension */
    StepList vectors;
} Row;

typedef struct Vectors {
    const Transfer *of;
    DType dtype; /* as it is stored */
    int dim;
    bool repeats; /* see Runs */
    StepList lanes;
    VEC(Row) rows;
    Locator locator;
    Window window;
} Vectors;

static Expr *exists(Builder *b, const Vectors *t, const Register *step) {
    return tx_step_exists(b, t->of->view, t->of->spread, step);
}

static void add_to_row(Job *job, Vectors *t, Register vector) {
    Register start = vector;
    if (t->dim >= 0) start.coordinate[t->dim] = 0;
    Row *row = t->rows.count ? VEC_END(&t->rows) - 1 : NULL;
    if (!row || memcmp(row->start.coordinate, start.coordinate, sizeof start.coordinate) != 0) {
        VEC_PUSH(job, &t->rows, (Row){.start = start});
        row = VEC_END(&t->rows) - 1;
    }
    VEC_PUSH(job, &row->vectors, vector);
}

static Vectors form_vectors(Builder *b, const Transfer *transfer, Runs runs) {
    const View *view = transfer->view;
    Vectors t = {transfer, tx_stored_dtype(view->dtype), .dim = runs.dim, .repeats = runs.repeats};
    int width = transfer->is_peeled ? TX_VECTOR_BYTES / tx_dtype_bytes(t.dtype) : runs.width;
    DigitList rest = tx_copy_digits(b->job, transfer->spread->held);
    t.lanes = tx_steps(b->job, tx_take_vector(b->job, &rest, t.dim, width));
    StepList all = tx_steps(b->job, rest);
    for (int i = 0; i < all.count; i++)
        if (!tx_is_value(exists(b, &t, &all.at[i]), false)) add_to_row(b->job, &t, all.at[i]);
    t.locator = tx_locator(b, view, transfer->spread);
    t.window =
        transfer->checks_edges ? tx_window(b, view, transfer->spread->first) : tx_open_window(b);
    return t;
}

static Expr *is_whole(Builder *b, const Vectors *t, const Register *vector) {
    return tx_and(b, exists(b, t, vector),
                  tx_in_window(b, &t->window, vector, t->dim, t->lanes.count));
}

/* The same vectors with the edges of one row. A row that is absent ends before its first element,
 * so that each of the many conditions of peeling is one comparison. */
static Vectors along_row(Builder *b, const Vectors *t, const Row *row) {
    Vectors own = *t;
    Window others = t->window;
    others.begin[t->dim] = others.end[t->dim] = NULL;
    own.window = (Window){.is_present = tx_in_window(b, &others, &row->start, t->dim, 1)};
    own.window.begin[t->dim] = t->window.begin[t->dim];
    if (!t->window.end[t->dim]) return own;
    own.window.end[t->dim] = tx_let(
        b, "end", TX_OP(b, OP_WHERE, own.window.is_present, t->window.end[t->dim], tx_i32(b, 0)));
    own.window.is_present = tx_bool(b, true);
    return own;
}

static int64_t ahead_bytes(const Vectors *t, const Register *vector) {
    return (int64_t)vector->coordinate[t->dim] * tx_dtype_bytes(t->dtype);
}

/* Registers */

static Expr *register_offset(Builder *b, const Vectors *t, int index) {
    return tx_op_k(b, OP_ADD, t->of->origin_bytes, (int64_t)index * tx_dtype_bytes(t->dtype));
}

/* How many of a vector's lanes at a time are an aligned run of registers. */
static int register_run(const Vectors *t, const Register *vector) {
    int run = 1;
    while (run < t->lanes.count && t->lanes.at[run].index == run) run *= 2;
    for (int lane = run; lane < t->lanes.count; lane *= 2)
        run = (int)tx_gcd64(run, t->lanes.at[lane].index);
    run = (int)tx_gcd64(run, vector->index);
    while (run > 1 && !tx_is_multiple(t->of->origin_bytes, (int64_t)run * tx_dtype_bytes(t->dtype)))
        run /= 2;
    return run;
}

static Expr *gather(Builder *b, const Vectors *t, const Register *vector) {
    Expr *parts[TX_VECTOR_BYTES];
    int run = register_run(t, vector), count = 0;
    for (int lane = 0; lane < t->lanes.count; lane += run) {
        Expr *offset = register_offset(b, t, vector->index + t->lanes.at[lane].index);
        parts[count++] = tx_read(b, t->of->registers, offset, tx_vector_type(t->dtype, run));
    }
    return tx_pack(b, count, parts);
}

static void scatter(Builder *b, const Vectors *t, const Register *vector, Expr *value) {
    int run = register_run(t, vector);
    for (int lane = 0; lane < t->lanes.count; lane += run) {
        Expr *offset = register_offset(b, t, vector->index + t->lanes.at[lane].index);
        tx_write(b, t->of->registers, offset, tx_extract(b, value, lane, run));
    }
}

static Expr *splat(Builder *b, Expr *value, int lanes) {
    Expr *parts[TX_VECTOR_BYTES];
    for (int lane = 0; lane < lanes; lane++) parts[lane] = value;
    return tx_pack(b, lanes, parts);
}

/* A vector as whole words where it fills some: narrow lanes would each take a register of their
 * own wherever branches meet. */
static Expr *as_words(Builder *b, Expr *vector) {
    int bytes = tx_dtype_bytes(vector->type.dtype);
    return tx_bitcast(b, tx_unsigned_of(bytes < 4 && bytes * vector->type.lanes >= 4 ? 4 : bytes),
                      vector);
}

/* Cut vectors */

/* The vector of a row in which an edge falls. */
typedef struct Cut {
    Expr *is_mine;  /* whether the edge cuts one, and this thread holds it; NULL if it never does */
    Expr *at;       /* its coordinate */
    int first, end; /* the lanes that may be inside */
    Var *words;     /* as it is loaded */
} Cut;

static Cut find_cut(Builder *b, const Vectors *t, const Row *row, Side side) {
    const View *view = t->of->view;
    int width = t->lanes.count;
    Expr *edge = width == 1 ? NULL : (side == SIDE_LOW ? t->window.begin : t->window.end)[t->dim];
    if (!edge || (tx_is_multiple(view->start[view->along[t->dim]], width) &&
                  tx_edges_divide(b, view, view->along[t->dim], side, width)))
        return (Cut){0};
    Cut cut = {.at = tx_let(b, "cut", tx_op_k(b, OP_AND, edge, -width)),
               .first = side == SIDE_LOW,
               .end = width - (side == SIDE_HIGH)};
    Expr *is_held = tx_bool(b, false);
    for (const Register *vector = row->vectors.at; vector != VEC_END(&row->vectors); vector++) {
        Expr *is_it = tx_op_k(b, OP_EQ, cut.at, vector->coordinate[t->dim]);
        is_held =
            tx_let(b, "is_held", TX_OP(b, OP_OR, is_held, tx_and(b, is_it, exists(b, t, vector))));
    }
    Window rows = t->window;
    rows.begin[t->dim] = rows.end[t->dim] = NULL;
    Expr *is_cut =
        tx_and(b, TX_OP(b, OP_NE, cut.at, edge), tx_in_window(b, &rows, &row->start, t->dim, 1));
    cut.is_mine = tx_let(b, "is_cut", tx_and(b, is_cut, is_held));
    return cut;
}

/* LLVM would lift the branch's many comparisons out of a loop, and each would hold a register. */
static Builder build_if_mine(Builder *b, const Cut *cut, Cut *inside) {
    Builder then = tx_build_if(b, cut->is_mine);
    *inside = *cut;
    inside->at = tx_asm(&then, "mov.b32 $0, $1;", cut->at->type, TX_ARGS(cut->at));
    return then;
}

static Builder build_if_inside(Builder *b, const Vectors *t, const Cut *cut, int lane) {
    Expr *begin = t->window.begin[t->dim], *end = t->window.end[t->dim];
    Expr *inside = tx_bool(b, true);
    if (begin) {
        begin = tx_sub(b, TX_OP(b, OP_MAXIMUM, begin, cut->at), cut->at);
        inside = tx_op_k(b, OP_LE, begin, lane);
    }
    if (end) inside = tx_and(b, inside, tx_op_k(b, OP_GT, tx_sub(b, end, cut->at), lane));
    return tx_build_if(b, inside);
}

static Expr *locate_cut(Builder *b, const Vectors *t, const Row *row, const Cut *cut) {
    Expr *ahead = tx_op_k(b, OP_MUL, tx_convert(b, DT_I64, cut->at), tx_dtype_bytes(t->dtype));
    return tx_let(b, "offset", tx_add(b, tx_locate(b, &t->locator, &row->start), ahead));
}

static void load_cut(Builder *outer, const Vectors *t, const Row *row, Cut *cut, Expr *fill) {
    int bytes = tx_dtype_bytes(t->dtype);
    fill = tx_bitcast(outer, tx_unsigned_of(bytes), fill);
    cut->words = tx_variable(outer, "cut", as_words(outer, splat(outer, fill, t->lanes.count)));
    Cut mine;
    Builder body = build_if_mine(outer, cut, &mine), *b = &body;
    cut = &mine;
    Expr *parts[TX_VECTOR_BYTES], *offset = locate_cut(b, t, row, cut);
    for (int lane = 0; lane < t->lanes.count; lane++) {
        parts[lane] = fill;
        if (lane < cut->first || lane >= cut->end) continue;
        Var *part = tx_variable(b, "element", fill);
        Builder then = build_if_inside(b, t, cut, lane);
        Expr *at = tx_op_k(b, OP_ADD, offset, (int64_t)lane * bytes);
        tx_set(&then, part, tx_load(&then, t->of->view, at, part->type));
        parts[lane] = tx_ref(b, part);
    }
    tx_set(b, cut->words, as_words(b, tx_pack(b, t->lanes.count, parts)));
}

static Expr *if_cut(Builder *b, const Vectors *t, const Cut *cut, const Register *vector,
                    Expr *words, Expr *other) {
    return TX_OP(b, OP_WHERE, tx_op_k(b, OP_EQ, cut->at, vector->coordinate[t->dim]), words, other);
}

static void store_cut(Builder *outer, const Vectors *t, const Row *row, const Cut *cut) {
    int bytes = tx_dtype_bytes(t->dtype);
    Cut mine;
    Builder body = build_if_mine(outer, cut, &mine), *b = &body;
    cut = &mine;
    Expr *words = NULL, *offset = locate_cut(b, t, row, cut);
    for (const Register *vector = row->vectors.at; vector != VEC_END(&row->vectors); vector++) {
        Expr *own = as_words(b, gather(b, t, vector));
        words = tx_let(b, "words", words ? if_cut(b, t, cut, vector, own, words) : own);
    }
    for (int lane = cut->first; lane < cut->end; lane++) {
        Builder then = build_if_inside(b, t, cut, lane);
        tx_store(&then, t->of->view, tx_op_k(b, OP_ADD, offset, (int64_t)lane * bytes),
                 tx_extract(b, tx_bitcast(b, tx_unsigned_of(bytes), words), lane, 1));
    }
}

/* Loads */

/* A row whose loads are under way. */
typedef struct Loading {
    Var **values; /* by vector */
    PeeledRow peeled;
    Pieces *pieces;
} Loading;

static Expr *load_vector(Builder *b, const Vectors *t, const Register *vector, Type words) {
    Expr *offset = tx_locate(b, &t->locator, vector);
    if (!t->repeats) return tx_load(b, t->of->view, offset, words);
    Type bits = tx_scalar_type(tx_unsigned_of(tx_dtype_bytes(t->dtype)));
    Expr *element = tx_let(b, "element", tx_load(b, t->of->view, offset, bits));
    return as_words(b, splat(b, element, t->lanes.count));
}

static Loading start_row(Builder *b, const Vectors *all, const Row *row, Expr *fill) {
    Vectors own = all->of->is_peeled ? along_row(b, all, row) : *all, *t = &own;
    const View *view = t->of->view;
    Loading loading = {.values = NEW_ARRAY(b->job, Var *, row->vectors.count)};
    if (t->of->is_peeled) {
        loading.peeled = tx_peeled_row(b, view, tx_locate(b, &t->locator, &row->start));
        loading.pieces = NEW_ARRAY(b->job, Pieces, row->vectors.count);
    }
    Expr *filled = as_words(b, splat(b, fill, t->lanes.count));
    for (int i = 0; i < row->vectors.count; i++) {
        const Register *vector = &row->vectors.at[i];
        Expr *wanted = is_whole(b, t, vector);
        if (loading.pieces) {
            loading.pieces[i] =
                tx_load_pieces(b, &loading.peeled, ahead_bytes(t, vector), wanted, fill);
            continue;
        }
        loading.values[i] = tx_variable(b, "loaded", filled);
        Builder then = tx_build_if(b, wanted);
        tx_set(&then, loading.values[i], load_vector(&then, t, vector, filled->type));
    }
    return loading;
}

/* The cut vectors' loads start before anything waits for the row's others. */
static void finish_row(Builder *b, const Vectors *t, const Row *row, Loading *loading, Expr *fill) {
    Cut cuts[] = {find_cut(b, t, row, SIDE_LOW), {0}};
    cuts[1] = find_cut(b, t, row, SIDE_HIGH);
    for (Cut *cut = cuts; cut < cuts + TX_COUNT(cuts); cut++)
        if (cut->is_mine) load_cut(b, t, row, cut, fill);
    for (int i = 0; loading->pieces && i < row->vectors.count; i++)
        loading->values[i] =
            tx_variable(b, "loaded", tx_join_pieces(b, &loading->peeled, &loading->pieces[i]));
    for (const Cut *cut = cuts; cut < cuts + TX_COUNT(cuts); cut++) {
        if (!cut->is_mine) continue;
        Cut mine;
        Builder then = build_if_mine(b, cut, &mine);
        for (int i = 0; i < row->vectors.count; i++)
            tx_set(&then, loading->values[i],
                   if_cut(b, t, &mine, &row->vectors.at[i], tx_ref(b, cut->words),
                          tx_ref(b, loading->values[i])));
    }
}

static void load_runs(Builder *b, const Transfer *transfer, Runs runs, Expr *fill) {
    Vectors t = form_vectors(b, transfer, runs);
    fill = fill ? tx_convert(b, t.dtype, fill) : tx_zero_bits(b, t.dtype);
    Loading *loadings = NEW_ARRAY(b->job, Loading, t.rows.count);
    for (int r = 0; r < t.rows.count; r++) loadings[r] = start_row(b, &t, &t.rows.at[r], fill);
    for (int r = 0; r < t.rows.count; r++) finish_row(b, &t, &t.rows.at[r], &loadings[r], fill);
    for (int r = 0; r < t.rows.count; r++) {
        const StepList *vectors = &t.rows.at[r].vectors;
        for (int i = 0; i < vectors->count; i++) {
            /* A step past the end of a sliced fragment names a register of its neighbour. */
            Builder then = tx_build_if(b, exists(b, &t, &vectors->at[i]));
            scatter(&then, &t, &vectors->at[i],
                    tx_bitcast(b, t.dtype, tx_ref(b, loadings[r].values[i])));
        }
    }
}

/* Stores */

static void store_aligned(Builder *b, const Vectors *t, const Row *row) {
    for (const Register *vector = row->vectors.at; vector != VEC_END(&row->vectors); vector++) {
        Builder then = tx_build_if(b, is_whole(b, t, vector));
        Expr *offset = tx_locate(&then, &t->locator, vector);
        tx_store(&then, t->of->view, offset, gather(&then, t, vector));
    }
}

static void store_peeled(Builder *b, const Vectors *all, const Row *row) {
    Vectors own = along_row(b, all, row), *t = &own;
    int extent = tx_view_shape(t->of->view).extent[t->dim];
    bool fills_warps = extent % (TX_WARP_THREADS * t->lanes.count) == 0;
    PeeledRow peeled = tx_peeled_row(b, t->of->view, tx_locate(b, &t->locator, &row->start));
    PeeledVector *vectors = NEW_ARRAY(b->job, PeeledVector, row->vectors.count);
    for (int i = 0; i < row->vectors.count; i++) {
        Register vector = row->vectors.at[i];
        vectors[i].words = tx_let(b, "words", as_words(b, gather(b, t, &vector)));
        vectors[i].ahead_bytes = ahead_bytes(t, &vector);
        vectors[i].is_wanted = is_whole(b, t, &vector);
        Register before = vector, after = vector;
        before.coordinate[t->dim] -= t->lanes.count;
        after.coordinate[t->dim] += t->lanes.count;
        Window low = {.is_present = tx_bool(b, true)}, high = low;
        low.begin[t->dim] = t->window.begin[t->dim];
        high.end[t->dim] = t->window.end[t->dim];
        vectors[i].is_wanted_before = tx_in_window(b, &low, &before, t->dim, t->lanes.count);
        vectors[i].is_wanted_after =
            tx_and(b, tx_in_window(b, &high, &after, t->dim, t->lanes.count),
                   fills_warps ? tx_bool(b, true) : exists(b, t, &after));
    }
    tx_store_peeled(b, &peeled, vectors, row->vectors.count);
}

static void store_runs(Builder *b, const Transfer *transfer, Runs runs) {
    Vectors t = form_vectors(b, transfer, runs);
    for (const Row *row = t.rows.at; row != VEC_END(&t.rows); row++) {
        (transfer->is_peeled ? store_peeled : store_aligned)(b, &t, row);
        for (Side side = SIDE_LOW; side <= SIDE_HIGH; side++) {
            Cut cut = find_cut(b, &t, row, side);
            if (cut.is_mine) store_cut(b, &t, row, &cut);
        }
    }
}

/* Both */

/* A place to emit a transfer, and the runs that it has there. */
typedef struct Case {
    Builder b;
    Runs runs;
} Case;

enum { MAX_CASES = 2 };

static int split_by_runs(Builder *b, const Transfer *transfer, bool is_store, Case *cases) {
    Runs runs = tx_runs(b, transfer->view, is_store);
    DigitList held = tx_copy_digits(b->job, transfer->spread->held);
    cases[0] = (Case){*b, runs};
    if (tx_is_value(runs.condition, true)) return 1;
    cases[0].runs = tx_no_runs(b);
    if (tx_take_vector(b->job, &held, runs.dim, runs.width).count == 0) return 1;
    Stmt *branch = tx_if(b, runs.condition);
    cases[0] = (Case){tx_build_inside(b->kernel, branch), runs};
    cases[1] = (Case){tx_build_else(b->kernel, branch), tx_no_runs(b)};
    return MAX_CASES;
}

void tx_load_share(Builder *b, const Transfer *transfer, Expr *fill) {
    Case cases[MAX_CASES];
    int count = split_by_runs(b, transfer, false, cases);
    for (Case *c = cases; c < cases + count; c++) load_runs(&c->b, transfer, c->runs, fill);
}

void tx_store_share(Builder *b, const Transfer *transfer) {
    Case cases[MAX_CASES];
    int count = split_by_runs(b, transfer, true, cases);
    for (Case *c = cases; c < cases + count; c++) store_runs(&c->b, transfer, c->runs);
}
