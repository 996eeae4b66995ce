/* loads.c: find the copies from tensors that may run ahead of their place, and their live ranges.
 *
 * A load may if four things hold. What its buffer held is dead, and what it brings dies in the same
 * block, so that any stage will do. No write that it would overtake changes its source. Its address
 * and control can be computed early (slice.c). And some engine can carry it out. */
#include "analysis/dependence.h"
#include "ir/gather.h"
#include "paths/common/spread.h"
#include "schedule/plan.h"
#include "schedule/slice.h"
#include "schedule/trips.h"
#include "support/numbers.h"
#include "support/text.h"

/* A smaller tile is not worth a hand-over on its way to a fragment. */
enum { MIN_STAGED_BYTES = 128 };
enum { MOST_THIN_BYTES = 4096 };
enum { MOST_BOX_ELEMENTS = 256 }; /* along one dimension of TMA's box */

bool tx_is_load_into(const Stmt *s, Space space) {
    return tx_is_op(s, OP_COPY) && tx_src_of(s)->buffer->space == SPACE_GLOBAL &&
           tx_dst_of(s)->buffer->space == space;
}

bool tx_is_thin(const View *src) {
    int dim = tx_contiguous_dim(src);
    return dim >= 0 && src->rank > 1 && !tx_is_gathered(src) &&
           tx_view_bytes(src) <= MOST_THIN_BYTES &&
           src->extent[dim]->integer * tx_dtype_bytes(src->dtype) <= TX_VECTOR_BYTES;
}

Stmt *tx_pipelined_loop(const Stmt *s) {
    Stmt *loop = tx_enclosing_loop(s);
    while (loop && loop->stages == 0) loop = tx_enclosing_loop(loop);
    return loop;
}

/* Whether the statement must not run while the part's loads are under way. */
static bool must_wait(Job *job, Stmt *s, const Part *part) {
    for (int i = 0; i < part->loads.count; i++)
        if (tx_writes(job, s, part->loads.at[i].src.buffer)) return true;
    return tx_mentions(s, part->buffer) || tx_exits(job, s).count > 0;
}

static bool fills_more(Builder *b, const Stmt *s, const Part *part) {
    if (!tx_is_load_into(s, SPACE_SHARED) || tx_dst_of(s)->buffer != part->buffer) return false;
    for (int i = 0; i < part->loads.count; i++)
        if (tx_may_overlap(b, &part->loads.at[i].dst, tx_dst_of(s))) return false;
    return true;
}

/* The loads from `first` on that fill different parts of one buffer before it is used. */
static LiveRange *gather(Builder *b, Stmt *first) {
    LiveRange *range = NEW(b->job, LiveRange);
    *range = (LiveRange){.open = first, .loop = tx_pipelined_loop(first)};
    Part part = {.buffer = tx_dst_of(first)->buffer, .slot = tx_dst_of(first)->buffer};
    for (Stmt *s = first; s && !range->first_use; s = s->next) {
        if (fills_more(b, s, &part)) {
            VEC_PUSH(b->job, &part.loads,
                     (Load){.stmt = s, .dst = *tx_dst_of(s), .src = *tx_src_of(s)});
            range->filled = s;
        } else if (must_wait(b->job, s, &part)) {
            range->first_use = s;
        }
    }
    VEC_PUSH(b->job, &range->parts, part);
    return range;
}

/* A small load that TMA cannot do as it is may be a part of one that it can. */

static void try_wider(Builder *b, Load *load, const View *src, Expr *offset) {
    Buffer *slot = tx_new_slot(b, load->dst.buffer->name, tx_view_expr(b, src)->type, 0);
    View dst = tx_whole_view(b, slot), *place = NEW(b->job, View);
    if (!tx_tma_can_load(b, &dst, src, NULL)) return;
    *place = dst;
    if (src->rank > load->src.rank)
        tx_view_index(b, place, dst.rank - 1, offset);
    else
        tx_view_slice(b, place, 0, offset, load->src.extent[0]);
    *load = (Load){load->stmt, dst, *src, .place = place};
}

/* Of `Scales[:, k]`, TMA brings the 16 bytes around each element. */
static void widen_column(Builder *b, Load *load) {
    View src = load->src;
    if (src.rank + 2 > TX_MAX_RANK || tx_shape_size(tx_view_shape(&src)) > MOST_BOX_ELEMENTS)
        return;
    Expr *in_run = tx_widen_to_run(b, &src, TX_VECTOR_BYTES);
    try_wider(b, load, &src, in_run);
}

/* Of a row that may start anywhere, it brings all the aligned runs that the row may touch. */
static void widen_row(Builder *b, Load *load) {
    enum { BOX_BYTES = 128 /* a row of several boxes is a multiple of this */ };
    View src = load->src;
    int bytes = tx_dtype_bytes(src.dtype), run = TX_VECTOR_BYTES / bytes;
    int64_t extent = tx_round_up64(src.extent[0]->integer + run - 1, run);
    if (extent > MOST_BOX_ELEMENTS) extent = tx_round_up64(extent, BOX_BYTES / bytes);
    src.rank = 0;
    Expr *in_run = tx_widen_to_run(b, &src, TX_VECTOR_BYTES);
    src.extent[0] = tx_i32(b, extent);
    try_wider(b, load, &src, in_run);
}

static void widen(Builder *b, Load *load) {
    const View *src = &load->src;
    if (src->dtype != src->buffer->dtype || tx_view_bytes(src) < MIN_STAGED_BYTES ||
        !tx_is_small_load(load->stmt) || !tx_may_go_by(load->stmt, "tma"))
        return;
    if (tx_view_dim_along(src, src->buffer->shape.rank - 1) < 0)
        widen_column(b, load);
    else if (src->rank == 1 && !tx_tma_can_load(b, &load->dst, src, NULL))
        widen_row(b, load);
}

/* No engine transposes, so the slot of a transposed tile lies as the tensor does. */
static Buffer *slot_for(Builder *b, const char *name, const View *src) {
    Shape shape = tx_view_shape(src);
    if (src->rank != 2 || tx_contiguous_dim(src) != 0 || shape.extent[0] == 1 ||
        shape.extent[1] == 1)
        return tx_new_slot(b, name, tx_tile_type(src->dtype, shape), 128);
    Shape stored = {2, {shape.extent[1], shape.extent[0]}};
    Buffer *slot = tx_new_slot(b, name, tx_tile_type(src->dtype, stored), 128);
    Layout layout = *slot->layout;
    tx_layout_permute(&layout, 2, (int[]){1, 0});
    slot->shape = shape;
    tx_set_layout(b->kernel, slot, &layout);
    return slot;
}

static LiveRange *through_shared(const Plan *plan, Builder *b, Stmt *load) {
    LiveRange *range = NEW(b->job, LiveRange);
    *range = (LiveRange){.open = load, .filled = load, .first_use = load, .close = load};
    range->loop = tx_pipelined_loop(load);
    range->is_for_fragment = true;
    const char *name = tx_format(b->job, "%s_tile", tx_src_of(load)->buffer->name);
    Buffer *slot = slot_for(b, name, tx_src_of(load));
    Load fill = {.stmt = load, .dst = tx_whole_view(b, slot), .src = *tx_src_of(load)};
    /* Without roles, the other way is cp.async, which takes room as well. */
    if (!plan->leaves_small_loads || plan->mode == MODE_AHEAD) widen(b, &fill);
    Part part = {fill.dst.buffer, fill.dst.buffer, .close = load, .is_for_registers = true};
    VEC_PUSH(b->job, &part.loads, fill);
    VEC_PUSH(b->job, &range->parts, part);
    return range;
}

/* Finds where the loaded contents die. Returns NULL, or why they need their very buffer. */
static const char *close_range(const Plan *plan, LiveRange *range) {
    Kernel *kernel = plan->kernel;
    Part *part = &range->parts.at[0];
    const Buffer *buffer = part->buffer;
    const Stmt *address = tx_find_address(kernel, buffer);
    if (address)
        return tx_format(plan->job, "line %d takes the address of `%s`", tx_line_of(address),
                         buffer->name);
    if (tx_is_live_before(kernel, range->open, buffer) && range->loop &&
        tx_enclosing_loop(range->open) != range->loop)
        return tx_format(plan->job,
                         "an inner loop fills `%s` in parts: give that loop constant bounds and at "
                         "most %d loads, and move other work out of it",
                         buffer->name, TX_MAX_UNROLLED_LOADS);
    if (tx_is_live_before(kernel, range->open, buffer))
        return tx_format(plan->job, "it fills only a part of `%s`, and the rest is still read",
                         buffer->name);
    const char *outlives =
        tx_format(plan->job, "`%s` is read in a later iteration, or after the block that loads it",
                  buffer->name);
    for (Stmt *s = range->filled; s; s = s->next) {
        StmtList exits = tx_exits(plan->job, s);
        for (int i = 0; i < exits.count; i++)
            if (tx_is_live_before(kernel, exits.at[i], buffer)) return outlives;
        if (!tx_mentions(s, buffer) || tx_is_live_after(kernel, s, buffer)) continue;
        range->close = part->close = s;
        if (s == range->filled) range->first_use = NULL;
        return NULL;
    }
    return outlives;
}

/* Why the load may not run ahead of the rest of `root`, or NULL. */
static const char *dependence(const Plan *plan, const Stmt *root, const Load *load) {
    Kernel *kernel = plan->kernel;
    const Buffer *tensor = load->src.buffer;
    if (tx_may_change(tensor)) {
        const Stmt *write = tx_find_address(kernel, tensor);
        if (!write) write = tx_find_earlier_write(kernel, root, load->stmt, &load->src);
        if (write)
            return tx_format(plan->job, "line %d may write the part of `%s` that it reads",
                             tx_line_of(write), tensor->name);
        const Stmt *signal = tx_find_signal(plan->job, root ? &root->body : &kernel->body);
        if (signal)
            return tx_format(plan->job, "line %d may wait for another CTA to write `%s`",
                             tx_line_of(signal), tensor->name);
    }
    const char *refusal = tx_slice_refusal(kernel, root, load->stmt, false);
    return refusal ? tx_format(plan->job, "its address or control is not known early: %s", refusal)
                   : NULL;
}

bool tx_has_stable_indices(const View *view) {
    for (int d = 0; d < view->buffer->shape.rank; d++)
        if (!view->start[d]->is_stable || (view->low[d] && !view->low[d]->is_stable) ||
            (view->high[d] && !view->high[d]->is_stable))
            return false;
    return true;
}

static bool starts_at_constants(const View *view) {
    for (int d = 0; d < view->buffer->shape.rank; d++)
        if (view->start[d]->facts.min != view->start[d]->facts.max || view->index[d]) return false;
    return true;
}

/* Why a load that could run ahead would gain nothing by it, or NULL. */
static const char *futility(const Plan *plan, const LiveRange *range) {
    const Part *part = &range->parts.at[0];
    if (range->is_for_fragment &&
        tx_shape_size(part->buffer->shape) * tx_dtype_bytes(part->buffer->dtype) < MIN_STAGED_BYTES)
        return "its tile is too small to gain";
    const View *src = &part->loads.at[0].src;
    if (range->is_for_fragment && tx_is_gathered(src) && tx_contiguous_dim(src) < 0)
        return "it gathers along the tensor's last axis";
    if (range->is_for_fragment && starts_at_constants(&part->loads.at[0].src))
        return "it always reads the same tile, which the cache then holds";
    return plan->mode == MODE_AHEAD && range->loop->stages < 2 ? "its loop has one stage" : NULL;
}

/* Why this mode has no place for the live range, or NULL. */
static const char *misplacement(const Plan *plan, const LiveRange *range) {
    if (tx_scope_of(plan->kernel, range->open).owner)
        return "it is in a narrower scope than the CTA: take it out of the `each` or `one`";
    const Part *part = &range->parts.at[0];
    for (const Load *load = part->loads.at; load != VEC_END(&part->loads); load++) {
        Site site = tx_site(plan->kernel, load->stmt);
        if (!tx_find_path(&site)) return "no path serves it";
        if (!tx_has_stable_indices(&load->src) || !tx_has_stable_indices(&load->dst))
            return "its indices are variables";
    }
    if (part->buffer->shape.rank == TX_MAX_RANK) return "its buffer can take no more dimensions";
    if (plan->mode == MODE_ROLES) return NULL;
    if (!tx_can_look_ahead(range->loop))
        return "its loop's index is no i32 or i64, or its step may pass 32 bits";
    if (tx_enclosing_loop(range->open) != range->loop)
        return plan->kernel->specialize || !plan->kernel->target->has_setmaxnreg
                   ? "it is in an inner loop, and the kernel has no load "
                     "role: write that loop with `unroll`"
                   : "it is in an inner loop: write that loop with `unroll`, "
                     "or launch with specialize=True";
    return NULL;
}

/* The rule of TMA that one of the part's loads breaks, or NULL. */
static const char *tma_refusal(const Plan *plan, const Part *part) {
    for (const Load *load = part->loads.at; load != VEC_END(&part->loads); load++) {
        Builder b = tx_build_before(plan->kernel, load->stmt);
        if (!tx_may_go_by(load->stmt, "tma"))
            return load->stmt->value->args[COPY_DISPATCH] ? "`dispatch` names another path"
                                                          : "it fills only with zeros";
        const Buffer *tensor = load->src.buffer;
        if (tx_view_dim_along(&load->src, tensor->shape.rank - 1) < 0)
            return tx_format(plan->job,
                             "its elements are no neighbours in `%s`: put a dimension of the tile "
                             "last in that tensor",
                             tensor->name);
        const char *refusal = tx_tma_refusal(&b, &load->dst, &load->src, NULL);
        if (refusal) return refusal;
    }
    return NULL;
}

static bool can_fill(const Plan *plan, const Part *part, Filler filler) {
    for (const Load *load = part->loads.at; load != VEC_END(&part->loads); load++) {
        Builder b = tx_build_before(plan->kernel, load->stmt);
        if (filler == FILL_THREADS
                ? !tx_path_for(&b, load->stmt->value, TX_COPYING_WARPS * TX_WARP_THREADS)
                : !tx_cp_async_can_load(&b, load, plan->kernel->warps))
            return false;
    }
    return true;
}

static const char *choose_filler(const Plan *plan, LiveRange *range) {
    Part *part = &range->parts.at[0];
    part->tma_refusal = tma_refusal(plan, part);
    range->filler = !part->tma_refusal         ? FILL_TMA
                    : plan->mode == MODE_AHEAD ? FILL_CP_ASYNC
                                               : FILL_THREADS;
    range->is_by_warp = range->filler == FILL_THREADS && part->loads.count == 1 &&
                        tx_is_thin(&part->loads.at[0].src);
    range->is_tma_gather = range->filler == FILL_THREADS && tx_prefers_tma_gather(plan, range);
    /* Threads stall the load role while they copy, which pays only for a loop's main operands. */
    bool pays =
        range->filler == FILL_CP_ASYNC ||
        (range->loop && (!range->is_for_fragment || tx_is_gathered(&part->loads.at[0].src)));
    if (range->filler == FILL_TMA || (pays && can_fill(plan, part, range->filler))) return NULL;
    if (!plan->kernel->target->has_tma)
        return "cp.async moves at least 4 bytes, which must be neighbours and provably aligned, "
               "and "
               "fills only with zeros";
    return tx_format(plan->job, "%sTMA cannot do it: %s",
                     plan->mode == MODE_AHEAD ? "cp.async and " : "", part->tma_refusal);
}

static Declined judge(const Plan *plan, LiveRange *range) {
    const char *reason = futility(plan, range);
    if (reason) return (Declined){range->open, reason, CAUSE_NO_GAIN};
    reason = misplacement(plan, range);
    if (reason) return (Declined){range->open, reason, CAUSE_RULE};
    if (!range->is_for_fragment) reason = close_range(plan, range);
    const Part *part = &range->parts.at[0];
    for (int i = 0; i < part->loads.count && !reason; i++)
        reason =
            dependence(plan, plan->mode == MODE_AHEAD ? range->loop : NULL, &part->loads.at[i]);
    if (reason) return (Declined){range->open, reason, range->loop ? CAUSE_DEPENDENCE : CAUSE_RULE};
    return (Declined){range->open, choose_filler(plan, range), CAUSE_RULE};
}

/* Whether only gemms and scalars stand from the earlier of two statements to the later. */
static bool are_together(const Stmt *a, const Stmt *b) {
    if (a == b) return true;
    if (tx_precedes(b, a)) return are_together(b, a);
    for (; a != b->next; a = a->next)
        if (!tx_is_op(a, OP_GEMM) && a->kind != STMT_SET &&
            (a->kind != STMT_LET || !a->value->is_stable))
            return false;
    return true;
}

static Stmt *later_of(Stmt *a, Stmt *b) {
    return tx_precedes(a, b) ? b : a;
}

/* Buffers that are needed together and freed together share their barriers. */
static bool merge(Job *job, LiveRange *into, const LiveRange *next) {
    if (into->open->parent != next->open->parent || into->filler != next->filler ||
        into->is_by_warp != next->is_by_warp || into->is_tma_gather != next->is_tma_gather ||
        into->is_for_fragment || next->is_for_fragment || !into->first_use || !next->first_use)
        return false;
    Stmt *filled = later_of(into->filled, next->filled);
    Stmt *first_use =
        tx_precedes(next->first_use, into->first_use) ? next->first_use : into->first_use;
    if (!tx_precedes(filled, first_use) || !are_together(into->first_use, next->first_use) ||
        !are_together(into->close, next->close))
        return false;
    into->filled = filled;
    into->first_use = first_use;
    into->close = later_of(into->close, next->close);
    VEC_PUSH(job, &into->parts, next->parts.at[0]);
    return true;
}

static void add_range(Plan *plan, LiveRange *range) {
    for (int i = 0; i < plan->ranges.count; i++)
        if (merge(plan->job, plan->ranges.at[i], range)) return;
    VEC_PUSH(plan->job, &plan->ranges, range);
}

/* Whether it is a small operand that the load role can fetch while a pipelined loop ends: one
 * before it, or one in the previous iteration of a loop around both. */
static bool is_for_epilogue(const Plan *plan, const Stmt *s) {
    if (plan->mode != MODE_ROLES || plan->leaves_small_loads || !tx_is_small_load(s)) return false;
    const Stmt *outer = tx_enclosing_loop(s);
    TX_EACH_STMT (loop, outer ? &outer->body : &plan->kernel->body)
        if (loop->stages > 0) return outer || tx_precedes(loop, s);
    return false;
}

void tx_plan_loads(Plan *plan) {
    StmtList gathered = {0};
    TX_EACH_STMT (s, &plan->kernel->body) {
        Builder b = tx_build_before(plan->kernel, s);
        bool is_pipelined = tx_pipelined_loop(s) != NULL;
        LiveRange *range = NULL;
        if (tx_is_load_into(s, SPACE_SHARED) && (is_pipelined || plan->mode == MODE_ROLES) &&
            !tx_is_listed(gathered, s))
            range = gather(&b, s);
        else if (tx_is_load_into(s, SPACE_FRAGMENT) && !tx_dst_of(s)->buffer->holds_indices &&
                 (is_pipelined || is_for_epilogue(plan, s)))
            range = through_shared(plan, &b, s);
        if (!range) continue;
        const Part *part = &range->parts.at[0];
        for (int i = 0; i < part->loads.count; i++)
            VEC_PUSH(plan->job, &gathered, part->loads.at[i].stmt);
        Declined verdict = judge(plan, range);
        if (verdict.reason)
            VEC_PUSH(plan->job, &plan->declined, verdict);
        else
            add_range(plan, range);
    }
}
