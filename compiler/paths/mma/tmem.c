/* tmem.c: copies between a fragment and TMEM.
 *
 *   copy(t, acc[:, 0:64])  ->  tcgen05.ld.32x32b.x64; tcgen05.wait::ld
 *   copy(p, t)             ->  tcgen05.st.32x32b.x32; tcgen05.wait::st */
#include "paths/mma/tmem.h"

#include "ir/affine.h"
#include "ir/walk.h"
#include "paths/common/inline_ptx.h"
#include "paths/common/words.h"
#include "paths/mma/mma.h"
#include "support/numbers.h"

#define OWN_LANES                                                                              \
    "warp w of the CTA reaches only TMEM lanes 32 * (w mod 4) and the next 31, so it takes a " \
    "whole warpgroup to copy all 128"

typedef struct Copy {
    bool is_load;
    const View *tmem, *fragment;
    Placement tmem_at, fragment_at;
    TmemMove move;
} Copy;

Expr *tx_tmem_address(Lowering *l, Builder *b, const View *view, Expr *lane, Expr *tcol) {
    Expr *column = tx_index_div(b, tcol, 4 / tx_dtype_bytes(view->dtype));
    Expr *offset = tx_add(b, tx_op_k(b, OP_MUL, lane, tx_tmem_offset(1, 0)),
                          tx_op_k(b, OP_ADD, column, view->buffer->offset));
    return tx_let(b, "tmem", tx_add(b, l->tmem_base, tx_convert(b, DT_U32, offset)));
}

/* One warp of a role, or of the CTA, in a scope. */
typedef struct Warp {
    const Site *site;
    int number;
} Warp;

/* Which group of an EACH or a ONE holds the warp. */
static int group_of(const Warp *warp, const Stmt *narrowing) {
    int outer_threads = tx_scope_of(warp->site->kernel, narrowing).threads;
    return warp->number * TX_WARP_THREADS % outer_threads / tx_level_threads(narrowing->level);
}

static const Stmt *outer_narrowing(const Warp *warp, const Stmt *inner) {
    const Stmt *owner =
        inner ? tx_scope_of(warp->site->kernel, inner).owner : warp->site->scope.owner;
    return owner && owner->kind != STMT_ROLE ? owner : NULL;
}

static bool leads_scope(const Warp *warp) {
    for (const Stmt *s = outer_narrowing(warp, NULL); s; s = outer_narrowing(warp, s))
        if (s->kind == STMT_ONE && group_of(warp, s) != 0) return false;
    return warp->number * TX_WARP_THREADS % warp->site->scope.threads == 0;
}

static Expr *as_seen_by(void *context, Builder *b, Expr *e) {
    const Warp *warp = context;
    if (e->op == OP_WARP_ID) return tx_i32(b, warp->number);
    if (e->op != OP_VAR) return e;
    for (const Stmt *s = outer_narrowing(warp, NULL); s; s = outer_narrowing(warp, s))
        if (s->var == e->var) return tx_i32(b, group_of(warp, s));
    return e->var->value ? tx_rewrite(b, e->var->value, as_seen_by, context) : e;
}

/* Warp w of a CTA reaches only lanes 32 * (w % 4) to 32 * (w % 4) + 31. */
static bool stays_in_own_lanes(Builder *b, const Site *site, const Copy *c) {
    int first_warp = site->scope.role ? site->scope.role->role.first_warp : 0;
    int warps = tx_role_threads(site->kernel, site->scope) / TX_WARP_THREADS;
    bool takes_half = c->move.shape != TMEM_32X32B;
    for (Warp warp = {site, 0}; warp.number < warps; warp.number++) {
        if (!leads_scope(&warp)) continue;
        Expr *lane = tx_rewrite(b, c->tmem_at.origin[AXIS_TLANE], as_seen_by, &warp);
        Expr *thread = tx_rewrite(b, c->fragment_at.origin[AXIS_TX], as_seen_by, &warp);
        if (takes_half && tx_is_multiple(lane, 16) && lane->facts.max < 32) lane = tx_i32(b, 0);
        thread = tx_op_k(b, OP_ADD, thread, (first_warp + warp.number) * TX_WARP_THREADS);
        if (!tx_is_multiple(lane, 32) || !tx_is_multiple(tx_sub(b, thread, lane), TX_TMEM_LANES))
            return false;
    }
    return true;
}

static const char *layout_rule(const Site *site, const Copy *c) {
    Job *job = site->kernel->job;
    Layout wanted;
    if (c->fragment->buffer->layout_is_written &&
        tx_tmem_fragment_layout(&c->tmem_at.layout, tx_dtype_bytes(c->tmem->dtype),
                                site->scope.threads, &wanted))
        return tx_format(job,
                         "no shape of tcgen05.ld or tcgen05.st gives the layout of `%s`; "
                         "leave that out, or use %s",
                         c->fragment->buffer->name, tx_layout_text(job, &wanted));
    return tx_format(job,
                     "a scope of %d threads cannot cover this view of `%s`: a warp moves whole "
                     "32-bit columns of 16 or 32 lanes, and " OWN_LANES,
                     site->scope.threads, c->tmem->buffer->name);
}

static const char *plan(const Site *site, Copy *c) {
    if (site->op->op != OP_COPY) return "it serves only `copy`";
    const View *dst = tx_view_operand(site->op, COPY_DST),
               *src = tx_view_operand(site->op, COPY_SRC);
    c->is_load = dst->buffer->space == SPACE_FRAGMENT;
    c->tmem = c->is_load ? src : dst;
    c->fragment = c->is_load ? dst : src;
    if (!src || c->tmem->buffer->space != SPACE_TMEM ||
        c->fragment->buffer->space != SPACE_FRAGMENT)
        return "it moves a tile between a fragment and TMEM";

    Builder b = tx_build_at_end(site->kernel, &site->kernel->body, site->loc);
    if (!tx_view_place(&b, c->tmem, &c->tmem_at) ||
        !tx_view_place(&b, c->fragment, &c->fragment_at))
        return "a slice is cut across the blocks of its layout; start it at a multiple of its "
               "length";
    int element_bytes = tx_dtype_bytes(c->tmem->dtype);
    int64_t residue, multiple = tx_congruence(c->tmem_at.origin[AXIS_TCOL], &residue);
    int64_t start_bytes = tx_gcd64(tx_gcd64(multiple, residue) * element_bytes, 16);
    if (start_bytes < 4) return "the view of TMEM must start at a whole 32-bit column";
    if (!tx_plan_tmem_move(&c->move, &c->tmem_at.layout, &c->fragment_at.layout, element_bytes,
                           (int)start_bytes / 4))
        return layout_rule(site, c);
    if (!stays_in_own_lanes(&b, site, c)) return OWN_LANES;
    return NULL;
}

static const char *refusal(const Site *site) {
    Copy c;
    return plan(site, &c);
}

static void word_indices(Copy *c, TmemInstruction at, int word, int *indices) {
    for (int part = 0; part < c->move.packed; part++)
        indices[part] = tx_tmem_element(&c->move, at, word, part)->index;
}

static const char *mnemonic(Job *job, const Copy *c, TmemInstruction at) {
    return tx_format(job, "tcgen05.%s.sync.aligned.%s.x%d.b32", c->is_load ? "ld" : "st",
                     tx_tmem_shape_name(c->move.shape),
                     at.words / tx_tmem_repeat_words(c->move.shape));
}

static const char *address_operands(InlinePtx *ptx, const Copy *c, Expr *base, TmemInstruction at) {
    Job *job = ptx->b->job;
    return tx_format(job, "[%s + %d]%s", tx_ptx_operand(ptx, base),
                     (int)tx_tmem_offset(at.lane, at.column),
                     c->move.shape == TMEM_16X32BX2 ? tx_format(job, ", %d", c->move.split) : "");
}

static void emit_loads(Builder *b, Copy *c, Expr *base) {
    const TmemInstruction *first = c->move.instructions, *end = first + c->move.instruction_count;
    ExprList loaded = {0};
    for (const TmemInstruction *at = first; at < end; at++) {
        InlinePtx ptx = tx_ptx_begin(b, at->words);
        const char *address = address_operands(&ptx, c, base, *at);
        tx_append(&ptx.text, "%s %s, %s;", mnemonic(b->job, c, *at), tx_ptx_results(&ptx), address);
        VEC_PUSH(b->job, &loaded, tx_ptx_emit(&ptx, DT_U32));
    }
    /* The words pass through the wait, or LLVM could use them before it. */
    Expr *words = tx_pack(b, loaded.count, loaded.at);
    InlinePtx wait = tx_ptx_begin(b, words->type.lanes);
    tx_append(&wait.text, "tcgen05.wait::ld.sync.aligned;");
    words = tx_ptx_update(&wait, words);

    int lane = 0, indices[4];
    for (const TmemInstruction *at = first; at < end; at++) {
        for (int word = 0; word < at->words; word++) {
            word_indices(c, *at, word, indices);
            tx_scatter_word(b, c->fragment, &c->fragment_at, indices,
                            tx_extract(b, words, lane++, 1));
        }
    }
}

static void emit_stores(Builder *b, Copy *c, Expr *base) {
    for (int i = 0; i < c->move.instruction_count; i++) {
        TmemInstruction at = c->move.instructions[i];
        Expr **words = NEW_ARRAY(b->job, Expr *, at.words);
        for (int word = 0, indices[4]; word < at.words; word++) {
            word_indices(c, at, word, indices);
            words[word] = tx_gather_word(b, c->fragment, &c->fragment_at, indices);
        }
        InlinePtx ptx = tx_ptx_begin(b, 0);
        const char *address = address_operands(&ptx, c, base, at);
        tx_append(&ptx.text, "%s %s, %s;", mnemonic(b->job, c, at), address,
                  tx_ptx_vector(&ptx, at.words, words));
        tx_ptx_emit(&ptx, DT_VOID);
    }
    tx_void_intrinsic(b, "tcgen05.wait.st", 0, NULL);
}

static void emit(Lowering *l, const Site *site) {
    Copy c;
    TX_ASSERT(l->b.job, !plan(site, &c));
    Builder *b = &l->b;
    Expr *first_thread = tx_op_k(b, OP_MUL, l->warp, TX_WARP_THREADS);
    Share warp =
        tx_share(b, &c.fragment_at.layout, tx_sub(b, first_thread, c.fragment_at.origin[AXIS_TX]));
    Expr *lane = c.tmem_at.origin[AXIS_TLANE], *tcol = c.tmem_at.origin[AXIS_TCOL];
    for (int d = 0; d < c.tmem->rank; d++) {
        const IterList *iters = &c.tmem_at.layout.dims[d];
        lane = tx_add(b, lane, tx_iters_expr(b, iters, warp.coordinate[d], AXIS_TLANE));
        tcol = tx_add(b, tcol, tx_iters_expr(b, iters, warp.coordinate[d], AXIS_TCOL));
    }
    /* The quarter is the warp's own, which also picks its replica. */
    Expr *quarter = tx_index_mod(b, l->cta_warp, TX_WARPGROUP_WARPS);
    lane = tx_add(b, tx_op_k(b, OP_MUL, quarter, 32), tx_index_mod(b, lane, 32));

    /* A tile that TMEM holds once is stored by one of the warpgroups that have it. */
    bool stores_once = !c.is_load && c.tmem_at.layout.replica.count == 0;
    Builder inside = tx_build_if(b, stores_once ? warp.is_owner : warp.is_holder);
    Expr *base = tx_tmem_address(l, &inside, c.tmem, lane, tcol);
    (c.is_load ? emit_loads : emit_stores)(&inside, &c, base);
}

const Path tx_tmem_path = {"tmem", false, refusal, emit};
