/* stores.c: send fragments to tensors through shared memory and TMA, a chunk of columns at a time.
 *
 * An MMA leaves each thread a few bytes of many rows, which it stores slowly.
 *
 *   before:  copy(D[tile], t)
 *   after:   for each chunk c, with slot = c % slots:
 *                copy_wait(slots - 1);  sync()      if c >= slots
 *                copy(out[slot], t[:, chunk]);  fence("async");  sync()
 *                copy_async(D[tile][:, chunk], out[slot]);  copy_commit()
 *
 * Such a store ends at no known time, and out of order. So it is used only for tensors that nothing
 * else in the kernel touches, and each run of stores first waits for those before it. */
#include "analysis/dependence.h"
#include "ir/tiles.h"
#include "layout/hardware.h"
#include "schedule/plan.h"
#include "support/text.h"

enum { LINE_BYTES = 128 };

/* Whether one store instruction of a warp writes whole lines, or whole rows. */
static bool is_coalesced(const Layout *layout, int element_bytes) {
    const IterList *iters = &layout->dims[1];
    int64_t bytes = element_bytes;
    int i = iters->count - 1;
    if (i >= 0 && iters->at[i].axis == AXIS_M) bytes *= iters->at[i--].extent;
    if (bytes > TX_VECTOR_BYTES) return false;
    if (i >= 0 && iters->at[i].axis == AXIS_TX) bytes *= iters->at[i--].extent;
    return bytes >= LINE_BYTES || i < 0;
}

static View chunk_of(Builder *b, const View *view, const Buffer *slot, int chunk) {
    View part = *view;
    int width = slot->shape.extent[1];
    tx_view_slice(b, &part, 1, tx_i32(b, (int64_t)chunk * width), tx_i32(b, width));
    return part;
}

static int count_chunks(const Stmt *store, const Buffer *slot) {
    return (int)tx_src_of(store)->extent[1]->integer / slot->shape.extent[1];
}

/* The slot through which the statement would go, or NULL if it is no store that gains by one. */
static Buffer *slot_for(Kernel *kernel, Stmt *s) {
    if (!tx_is_op(s, OP_COPY) || tx_dst_of(s)->buffer->space != SPACE_GLOBAL ||
        tx_dst_of(s)->rank != 2 || tx_src_of(s)->buffer->space != SPACE_FRAGMENT ||
        s->value->args[COPY_DISPATCH] || tx_scope_of(kernel, s).owner)
        return NULL;
    Builder b = tx_build_before(kernel, s);
    Type type = s->value->args[COPY_SRC]->type;
    int bytes = tx_dtype_bytes(type.dtype);
    int width = tx_widest_swizzle((int64_t)type.shape.extent[1] * bytes);
    Layout layout;
    if (!width || !tx_view_fixed_layout(&b, tx_src_of(s), &layout) || is_coalesced(&layout, bytes))
        return NULL;
    type.shape.extent[1] = width / bytes;
    Buffer *slot =
        tx_new_slot(&b, tx_format(b.job, "%s_chunk", tx_dst_of(s)->buffer->name), type, width);
    View whole = tx_whole_view(&b, slot);
    for (int c = 0; c < count_chunks(s, slot); c++) {
        View src = chunk_of(&b, tx_src_of(s), slot, c), dst = chunk_of(&b, tx_dst_of(s), slot, c);
        if (!tx_view_fixed_layout(&b, &src, &layout) ||
            !tx_path_for(&b, tx_async_copy(&b, &dst, &whole, NULL, NULL, "tma"), 1))
            return NULL;
    }
    return slot;
}

static StoreRing *store_ring_for(Plan *plan, Buffer *slot) {
    for (int i = 0; i < plan->store_rings.count; i++)
        if (tx_same_slot(plan->store_rings.at[i]->slot, slot)) return plan->store_rings.at[i];
    StoreRing *store_ring = NEW(plan->job, StoreRing);
    store_ring->slot = slot;
    VEC_PUSH(plan->job, &plan->store_rings, store_ring);
    return store_ring;
}

/* The chunks that the run before `s` has stored, or 0 if `s` starts a new one. */
static int chunks_before(const Plan *plan, Stmt *s, const StoreRing *store_ring) {
    Builder b = tx_build_before(plan->kernel, s);
    if (plan->stores.count == 0) return 0;
    const Store *last = &plan->stores.at[plan->stores.count - 1];
    if (last->store_ring != store_ring || last->stmt->parent != s->parent) return 0;
    for (const Store *store = last;; store--) {
        if (tx_may_overlap(&b, tx_dst_of(store->stmt), tx_dst_of(s))) return 0;
        if (store->first_chunk == 0) break;
    }
    return last->first_chunk + count_chunks(last->stmt, store_ring->slot);
}

/* By buffer: the one slot that a tensor's every access can go through, or NULL. */
static Buffer **choose_slots(Kernel *kernel) {
    Buffer **slots = NEW_ARRAY(kernel->job, Buffer *, kernel->buffers.count);
    bool *is_refused = NEW_ARRAY(kernel->job, bool, kernel->buffers.count);
    AccessList accesses = tx_block_accesses(kernel->job, &kernel->body);
    for (const Access *access = accesses.at; access != VEC_END(&accesses); access++) {
        int id = access->view->buffer->id;
        if (access->view->buffer->space != SPACE_GLOBAL || is_refused[id]) continue;
        Buffer *slot = access->reads ? NULL : slot_for(kernel, access->stmt);
        is_refused[id] = !slot || (slots[id] && !tx_same_slot(slots[id], slot));
        if (is_refused[id] || !slots[id]) slots[id] = is_refused[id] ? NULL : slot;
    }
    return slots;
}

void tx_plan_stores(Plan *plan) {
    Kernel *kernel = plan->kernel;
    /* copy_wait cannot tell cp.async's groups from these. */
    if (tx_is_filled_by(plan, FILL_CP_ASYNC) || tx_find_signal(plan->job, &kernel->body)) return;
    Buffer **slots = choose_slots(kernel);
    TX_EACH_STMT (s, &kernel->body) {
        Buffer *slot = tx_is_op(s, OP_COPY) ? slots[tx_dst_of(s)->buffer->id] : NULL;
        if (!slot) continue;
        StoreRing *store_ring = store_ring_for(plan, slot);
        Store store = {s, store_ring, chunks_before(plan, s, store_ring)};
        int chunks = store.first_chunk + count_chunks(s, slot);
        if (chunks > store_ring->wanted_slots) store_ring->wanted_slots = chunks;
        VEC_PUSH(plan->job, &plan->stores, store);
    }
}

static void emit_chunk(Builder *b, const Store *store, int chunk) {
    const StoreRing *store_ring = store->store_ring;
    int number = store->first_chunk + chunk;
    if (number == 0) TX_EMIT(b, OP_COPY_WAIT, tx_i32(b, 0), tx_bool(b, true));
    if (number >= store_ring->slots) TX_EMIT(b, OP_COPY_WAIT, tx_i32(b, store_ring->slots - 1));
    if (number == 0 || number >= store_ring->slots) tx_emit_bare(b, OP_SYNC);

    View whole = tx_whole_view(b, store_ring->slot);
    View slot = tx_view_in_stack(&whole, store_ring->buffer, tx_i32(b, number % store_ring->slots));
    View src = chunk_of(b, tx_src_of(store->stmt), store_ring->slot, chunk);
    View dst = chunk_of(b, tx_dst_of(store->stmt), store_ring->slot, chunk);
    TX_EMIT(b, OP_COPY, tx_view_expr(b, &slot), tx_view_expr(b, &src));
    tx_emit_fence(b, "async");
    tx_emit_bare(b, OP_SYNC);
    tx_emit(b, tx_async_copy(b, &dst, &slot, NULL, NULL, "tma"));
    tx_emit_bare(b, OP_COPY_COMMIT);
}

void tx_stage_stores(Plan *plan) {
    Kernel *kernel = plan->kernel;
    Builder top = tx_build_at_top(kernel);
    for (int i = 0; i < plan->store_rings.count; i++) {
        StoreRing *store_ring = plan->store_rings.at[i];
        if (store_ring->slots > 0)
            store_ring->buffer = tx_declare_ring(&top, store_ring->slot, store_ring->slots);
    }
    Builder end = {0};
    for (const Store *store = plan->stores.at; store != VEC_END(&plan->stores); store++) {
        if (!store->store_ring->buffer) continue;
        Builder b = tx_build_before(kernel, store->stmt);
        for (int c = 0; c < count_chunks(store->stmt, store->store_ring->slot); c++)
            emit_chunk(&b, store, c);
        tx_remove(store->stmt);
        end = tx_build_at_end(kernel, &kernel->body, b.loc);
    }
    /* Shared memory must outlive the stores that read it. */
    if (end.block) TX_EMIT(&end, OP_COPY_WAIT, tx_i32(&end, 0));
}
