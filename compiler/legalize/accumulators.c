/* accumulators.c: settles where each accumulator lives.
 *
 *   before: acc = accumulator(f32[128, 256])
 *   after:  acc = tmem(f32[128, 256]); acc[:] = 0         or the same with fragment(...)
 *
 * One goes to TMEM if tcgen05 can serve its gemms and the allocator finds room for it. An MMA of 64
 * rows uses only 16 of each warp's 32 lanes. Where room is short, such an accumulator is *folded*:
 * the right half of its columns goes into the other 16 lanes, so f32[64, 512] takes 256 columns. */
#include "analysis/dependence.h"
#include "ir/storage.h"
#include "layout/hardware.h"
#include "legalize/steps.h"
#include "memory/allocator.h"

static bool is_tmem_layout(const Layout *layout) {
    return tx_layout_uses(layout, AXIS_TLANE) || tx_layout_uses(layout, AXIS_TCOL);
}

/* Whether some gemm accumulates in the buffer, and tcgen05 can serve all that do. If so, gives the
 * layout that the first wants. */
static bool suits_tcgen05(Kernel *kernel, const Stmt *declaration, Layout *wanted) {
    Buffer *buffer = declaration->buffer;
    Space declared = buffer->space;
    int gemms = 0, served = 0;
    buffer->space = SPACE_ACCUMULATOR;
    TX_EACH_STMT (s, declaration->parent) {
        if (!tx_is_gemm(s) || tx_operand_buffer(s, GEMM_ACC) != buffer) continue;
        Site site = tx_site(kernel, s);
        Layout layout;
        served += tx_mma_unit(&site) == MMA_TCGEN05 &&
                  !tx_mma_operand_layout(&site, GEMM_ACC, SPACE_TMEM, gemms ? &layout : wanted);
        gemms++;
    }
    buffer->space = declared;
    return gemms > 0 && served == gemms;
}

/* An A operand in TMEM would have to be in both halves of the lanes. An f32 tile may go there. */
static bool takes_a_from_tmem(const Stmt *gemm) {
    const Expr *a = gemm->value->args[GEMM_A];
    return tx_is_view_in(a, SPACE_TMEM) || tx_is_view_in(a, SPACE_ACCUMULATOR) ||
           (tx_is_view_in(a, SPACE_FRAGMENT) && a->view->buffer->dtype == DT_F32);
}

/* No MMA and no copy can reach across the fold, so the uses must be whole, and cut only there. */
static bool can_fold(Kernel *kernel, const Stmt *declaration) {
    enum { ROWS = 64, COLUMN_STEP = 16 };
    const Buffer *buffer = declaration->buffer;
    int half = buffer->shape.extent[1] / 2;
    if (buffer->shape.rank != 2 || buffer->shape.extent[0] != ROWS ||
        buffer->shape.extent[1] % (2 * COLUMN_STEP) != 0 ||
        (half > TX_CHUNK_COLUMNS && half % TX_CHUNK_COLUMNS != 0))
        return false;
    AccessList accesses = tx_block_accesses(kernel->job, declaration->parent);
    for (const Access *a = accesses.at; a != VEC_END(&accesses); a++) {
        if (a->view->buffer != buffer) continue;
        if (!tx_view_is_whole(a->view) || a->view->dtype != buffer->dtype) return false;
        if (tx_is_op(a->stmt, OP_GEMM_ASYNC) ||
            (tx_is_op(a->stmt, OP_GEMM) && takes_a_from_tmem(a->stmt)))
            return false;
    }
    return true;
}

/* An accumulator that this pass has put in TMEM. */
typedef struct Placed {
    const Stmt *declaration;
    Stmt *zeroing; /* NULL for one that was declared as a fragment */
    const Layout *unfolded;
    bool is_tried; /* for folding */
} Placed;

typedef struct Placer {
    Kernel *kernel;
    VEC(Placed) placed;
} Placer;

static Placed *widest_untried(const Placer *p) {
    Placed *widest = NULL;
    for (Placed *placed = p->placed.at; placed != VEC_END(&p->placed); placed++)
        if (!placed->is_tried && (!widest || tx_storage_size(placed->declaration->buffer) >
                                                 tx_storage_size(widest->declaration->buffer)))
            widest = placed;
    return widest;
}

/* Moves its zeroing down to its first use, so that it takes no room until then. */
static void zero_late(Kernel *kernel, const Placed *placed) {
    if (!placed->zeroing) return;
    Stmt *s = placed->zeroing->next;
    while (s && s->next && s->kind != STMT_ROLE && tx_exits(kernel->job, s).count == 0 &&
           !tx_mentions(s, placed->declaration->buffer))
        s = s->next;
    if (!s) return;
    Builder b = tx_build_before(kernel, s);
    tx_move(&b, placed->zeroing);
}

/* Folds the widest first, until all fit. If they never do, it leaves them as they were. */
static bool make_room(Placer *p) {
    if (tx_fits(p->kernel, SPACE_TMEM, (Forecast){0})) return true;
    for (const Placed *placed = p->placed.at; placed != VEC_END(&p->placed); placed++)
        zero_late(p->kernel, placed);
    VEC(Placed *) folded = {0};
    bool fits = tx_fits(p->kernel, SPACE_TMEM, (Forecast){0});
    for (Placed *placed; !fits && (placed = widest_untried(p));) {
        placed->is_tried = true;
        if (!can_fold(p->kernel, placed->declaration)) continue;
        Buffer *buffer = placed->declaration->buffer;
        Layout layout = tx_layout_tmem_folded(buffer->shape.extent[1]);
        tx_set_layout(p->kernel, buffer, &layout);
        VEC_PUSH(p->kernel->job, &folded, placed);
        fits = tx_fits(p->kernel, SPACE_TMEM, (Forecast){0});
    }
    for (int i = 0; i < folded.count && !fits; i++) {
        folded.at[i]->declaration->buffer->layout = folded.at[i]->unfolded;
        folded.at[i]->is_tried = false;
    }
    return fits;
}

static void place(Placer *p, const Stmt *declaration, Stmt *zeroing) {
    Kernel *kernel = p->kernel;
    Buffer *buffer = declaration->buffer;
    Layout layout;
    bool is_written = buffer->layout && buffer->space == SPACE_ACCUMULATOR;
    if (is_written && is_tmem_layout(buffer->layout)) {
        if (!kernel->target->has_tmem)
            tx_fail(kernel->job, declaration->loc, "`%s` has a TMEM layout, but %s has no TMEM",
                    buffer->name, kernel->target->name);
        buffer->space = SPACE_TMEM;
        return;
    }
    buffer->space = SPACE_FRAGMENT;
    if (buffer->layout || !kernel->target->has_tmem ||
        tx_scope_of(kernel, declaration).threads < TX_WARPGROUP_THREADS ||
        !suits_tcgen05(kernel, declaration, &layout))
        return;
    buffer->space = SPACE_TMEM;
    tx_set_layout(kernel, buffer, &layout);
    VEC_PUSH(kernel->job, &p->placed, (Placed){declaration, zeroing, buffer->layout, false});
    if (make_room(p)) return;
    p->placed.count--;
    buffer->space = SPACE_FRAGMENT;
    buffer->layout = NULL;
}

/* What a gemm overwrites may be undefined, so it is not read. */
static void start_sums(Builder *b, Expr *sums, Expr *memory, Expr *accumulate) {
    if (!accumulate || accumulate->op == OP_CONST) {
        if (!accumulate || accumulate->integer) TX_EMIT(b, OP_COPY, sums, memory);
        return;
    }
    Stmt *branch = tx_if(b, accumulate);
    Builder adds = tx_build_inside(b->kernel, branch), starts = tx_build_else(b->kernel, branch);
    TX_EMIT(&adds, OP_COPY, sums, memory);
    TX_EMIT(&starts, OP_ASSIGN, sums, tx_int(b, sums->type.dtype, 0));
}

void tx_accumulate_apart(Kernel *kernel, Stmt *gemm, const char *suffix) {
    Expr *memory = gemm->value->args[GEMM_ACC];
    Builder b = tx_build_before(kernel, gemm);
    Expr *sums =
        tx_temporary(&b, tx_name_after(b.job, memory, suffix), SPACE_FRAGMENT, memory->type);
    start_sums(&b, sums, memory, gemm->value->args[GEMM_ACCUMULATE]);
    gemm->value = tx_with_operand(&b, gemm->value, GEMM_ACC, sums);
    b = tx_build_after(kernel, gemm);
    TX_EMIT(&b, OP_COPY, memory, sums);
}

/* Where a pair of CTAs uses tcgen05, no single one may. */
static bool has_paired_gemm(const Kernel *kernel) {
    TX_EACH_STMT (s, &kernel->body)
        if (tx_is_op(s, OP_GEMM_ASYNC) && tx_constant_or(s->value->args[GEMM_PAIR], 0)) return true;
    return false;
}

/* A fragment that gemms accumulate in moves to TMEM too: on sm_100a that is where they are fast. */
void tx_place_accumulators(Kernel *kernel) {
    TX_EACH_STMT (s, &kernel->body)
        if (kernel->target->has_tmem && tx_is_op(s, OP_GEMM) &&
            (tx_is_view_in(s->value->args[GEMM_ACC], SPACE_SHARED) ||
             tx_is_view_in(s->value->args[GEMM_ACC], SPACE_GLOBAL)))
            tx_accumulate_apart(kernel, s, "sums");
    Placer p = {.kernel = kernel};
    bool moves_fragments = !has_paired_gemm(kernel);
    TX_EACH_STMT (s, &kernel->body) {
        if (s->kind != STMT_DECLARE) continue;
        Buffer *buffer = s->buffer;
        if (buffer->space == SPACE_ACCUMULATOR) {
            Builder b = tx_build_after(kernel, s);
            TX_EMIT(&b, OP_ASSIGN, tx_whole(&b, buffer), tx_int(&b, buffer->dtype, 0));
            place(&p, s, s->next);
            tx_remark(kernel->job, s->loc, "`%s` lives in %s", buffer->name,
                      buffer->space == SPACE_TMEM ? "TMEM" : "registers");
        } else if (buffer->space == SPACE_FRAGMENT && moves_fragments) {
            place(&p, s, NULL);
        }
    }
    for (const Placed *placed = p.placed.at; placed != VEC_END(&p.placed); placed++) {
        const Buffer *buffer = placed->declaration->buffer;
        if (buffer->layout != placed->unfolded)
            tx_remark(kernel->job, placed->declaration->loc,
                      "the two halves of `%s` lie side by side in TMEM, in %d columns",
                      buffer->name, (int)tx_storage_size(buffer));
    }
}
