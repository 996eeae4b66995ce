/* epilogues.c: send an epilogue's large operand through the stages of the loop before it.
 *
 *   before:  for k in pipelined(n): copy(a, A[k]); ...
 *            r = load(R);  copy(D, acc + r)
 *   after:   for k in pipelined(n): copy(a, A[k]); ...
 *            for each chunk c, with the channel's next stage:
 *                [load]     copy_async(a[stage], R[:, c])
 *                [compute]  r = load(a[stage]);  copy(D[:, c], acc[:, c] + r)
 *
 * Each chunk is one more live range of that channel, so it takes no memory, and arrives while the
 * loop's last gemms run. Threads would fetch it from the tensor a few bytes of many rows at a time,
 * with the tensor cores idle. A tile that is loaded before the loop goes the same way. */
#include "analysis/dependence.h"
#include "ir/tiles.h"
#include "schedule/makers.h"
#include "schedule/plan.h"
#include "schedule/slice.h"
#include "support/numbers.h"
#include "support/text.h"

enum { ROW_BYTES = 128 }; /* of a chunk */

/* A load, and the part of a channel's stages that its chunks borrow. */
typedef struct Guest {
    Stmt *load;
    Channel *channel;
    int part;
    View place;
} Guest;

typedef VEC(Guest) GuestList;

/* Deciding */

static bool is_open_at(const Channel *channel, const Stmt *s) {
    for (int i = 0; i < channel->ranges.count; i++)
        if (!tx_precedes(s, channel->ranges.at[i]->open) &&
            !tx_precedes(channel->ranges.at[i]->close, s))
            return true;
    return false;
}

static View chunk_of(Builder *b, const View *view, Shape shape, int number) {
    Shape whole = tx_view_shape(view);
    return tx_chunk_of(b, view, whole, tx_nth_chunk(whole, shape, number));
}

/* The corner of a slot, as a chunk of the tile. Fails if it is too small. */
static bool find_place(Builder *b, Buffer *slot, DType dtype, Shape chunk, View *place) {
    if (slot->shape.rank != 2 || slot->shape.extent[0] < chunk.extent[0] ||
        slot->shape.extent[1] * tx_dtype_bytes(slot->dtype) % ROW_BYTES != 0)
        return false;
    *place = tx_whole_view(b, slot);
    tx_view_recast(b, place, dtype);
    *place = tx_chunk_of(b, place, tx_view_shape(place), (Chunk){.shape = chunk});
    return true;
}

/* Returns NULL, or why the channel has no stage that could take the load's chunks. */
static const char *find_part(Builder *b, Guest *guest, Shape chunk) {
    const LiveRange *kind = guest->channel->kind;
    if (kind->used_by_mma) return "only the MMA role reads the loop's stages";
    if (b->kernel->teams > 1) return "it runs under the other team's MMAs, which need the stages";
    /* Only a tile from the other CTAs keeps this one's releases in step with theirs. */
    if (kind->is_multicast) return "the cluster's CTAs fill the loop's stages together";
    const View *src = tx_src_of(guest->load);
    View first = chunk_of(b, src, chunk, 0);
    const char *refusal = NULL;
    for (guest->part = 0; guest->part < kind->parts.count; guest->part++) {
        if (kind->filler != FILL_TMA || is_open_at(guest->channel, guest->load) ||
            !find_place(b, kind->parts.at[guest->part].slot, src->dtype, chunk, &guest->place))
            continue;
        refusal = tx_tma_refusal(b, &guest->place, &first, NULL);
        if (!refusal) return NULL;
    }
    return refusal ? tx_format(b->job, "TMA cannot do it: %s", refusal)
                   : tx_format(b->job, "no stage that TMA fills holds %d rows of %d bytes",
                               chunk.extent[0], ROW_BYTES);
}

/* Why no channel could bring the load, or NULL. */
static const char *refusal(Builder *b, Stmt *load, Shape chunk) {
    const View *src = tx_src_of(load), *dst = tx_dst_of(load);
    Shape whole = tx_view_shape(src);
    if (tx_may_change(src->buffer))
        return tx_format(b->job, "the kernel also writes `%s`", src->buffer->name);
    if (!tx_may_go_by(load, "tma")) return "its `fill` or `dispatch` keeps it from TMA";
    if (whole.extent[1] % chunk.extent[1] != 0)
        return tx_format(b->job, "its rows are no multiple of %d bytes", ROW_BYTES);
    if (!tx_shape_equal(whole, tx_view_shape(dst)) || !tx_has_chunks(b, dst, whole, chunk))
        return tx_format(b->job, "its threads do not hold it in runs of %d columns",
                         chunk.extent[1]);
    const char *unknown = tx_has_stable_indices(src)
                              ? tx_slice_refusal(b->kernel, NULL, load, false)
                              : "its indices are variables";
    return unknown ? tx_format(b->job, "its address or control is not known early: %s", unknown)
                   : NULL;
}

static void consider(const Plan *plan, Stmt *load, GuestList *guests) {
    Builder b = tx_build_before(plan->kernel, load);
    const View *src = tx_src_of(load);
    Shape chunk = tx_view_shape(src);
    chunk.extent[1] = ROW_BYTES / tx_dtype_bytes(src->dtype);
    const char *reason = NULL;
    for (int i = 0; i < plan->channels.count; i++) {
        Guest guest = {load, .channel = plan->channels.at[i]};
        if (!guest.channel->kind->loop) continue;
        reason = refusal(&b, load, chunk);
        if (!reason) reason = find_part(&b, &guest, chunk);
        if (reason) continue;
        tx_remark(b.job, b.loc,
                  "the load role fetches this tile by TMA, %d columns at a time, through the "
                  "stages of channel `%s`",
                  chunk.extent[1], guest.channel->name);
        VEC_PUSH(b.job, guests, guest);
        return;
    }
    if (reason) tx_remark(b.job, b.loc, "this load stays synchronous: %s", reason);
}

static GuestList find_guests(const Plan *plan) {
    GuestList guests = {0};
    TX_EACH_STMT (s, &plan->kernel->body)
        if (plan->mode == MODE_ROLES && tx_is_load_into(s, SPACE_FRAGMENT) &&
            tx_src_of(s)->rank == 2 && !tx_is_small_work(plan->job, s) && !tx_pipelined_loop(s) &&
            !tx_scope_of(plan->kernel, s).owner)
            consider(plan, s, &guests);
    return guests;
}

/* Rewriting */

/* The parts before the borrowed one stay empty. */
static void add_range(Plan *plan, const Guest *guest, Stmt *load, Stmt *close) {
    LiveRange *range = NEW(plan->job, LiveRange);
    *range = (LiveRange){.open = load, .filled = load, .first_use = load->next, .close = close};
    range->filler = FILL_TMA;
    range->used_by_compute = true;
    range->channel = guest->channel;
    for (int p = 0; p <= guest->part; p++) {
        Buffer *slot = guest->channel->kind->parts.at[p].slot;
        VEC_PUSH(plan->job, &range->parts, (Part){slot, slot, .close = close});
    }
    VEC_PUSH(plan->job, &range->parts.at[guest->part].loads,
             (Load){load, .dst = guest->place, .src = *tx_src_of(load)});
    VEC_PUSH(plan->job, &plan->ranges, range);
}

/* `load` is the guest's, or what cutting the makers has left of it. A chunk brings its own fence,
 * so that the loop's releases need none. */
static void fetch(Plan *plan, const Guest *guest, Stmt *load) {
    Builder b = tx_build_before(plan->kernel, load);
    Shape chunk = tx_view_shape(&guest->place);
    Expr *place = tx_view_expr(&b, &guest->place);
    for (int c = 0; c < tx_view_shape(tx_src_of(load)).extent[1] / chunk.extent[1]; c++) {
        View dst = chunk_of(&b, tx_dst_of(load), chunk, c);
        View src = chunk_of(&b, tx_src_of(load), chunk, c);
        TX_EMIT(&b, OP_COPY, place, tx_view_expr(&b, &src));
        Stmt *fill = load->prev;
        TX_EMIT(&b, OP_COPY, tx_view_expr(&b, &dst), place);
        if (!guest->channel->is_touched_by_threads) tx_emit_fence(&b, "async");
        add_range(plan, guest, fill, load->prev);
    }
    tx_remove(load);
}

static Guest *guest_of(GuestList guests, const Stmt *s) {
    for (Guest *guest = guests.at; guest != VEC_END(&guests); guest++)
        if (guest->load == s) return guest;
    return NULL;
}

/* The makers are cut as finely as both the store's chunks and the guests' allow. */
static StmtList find_makers(const Plan *plan, const Store *store, GuestList guests, Shape *piece) {
    Shape slot = store->store_ring->slot->shape, whole = tx_view_shape(tx_src_of(store->stmt));
    StmtList loads = {0};
    *piece = slot;
    for (const Guest *guest = guests.at; guest != VEC_END(&guests); guest++) {
        if (!guest->load || !tx_shape_equal(tx_view_shape(tx_src_of(guest->load)), whole)) continue;
        Shape chunk = tx_view_shape(&guest->place);
        VEC_PUSH(plan->job, &loads, guest->load);
        for (int d = 0; d < 2; d++)
            piece->extent[d] = (int32_t)tx_max64(piece->extent[d], chunk.extent[d]);
    }
    StmtList makers = tx_find_makers(plan->kernel, store->stmt, loads, *piece);
    for (int i = 0; i < makers.count; i++)
        if (tx_is_listed(loads, makers.at[i])) return makers;
    *piece = slot;
    return tx_find_makers(plan->kernel, store->stmt, (StmtList){0}, slot);
}

/* Appends to the plan's stores one for each piece. */
static void cut_store(Plan *plan, Store store, GuestList guests) {
    Shape piece, whole = tx_view_shape(tx_src_of(store.stmt));
    StmtList makers = find_makers(plan, &store, guests, &piece);
    if (makers.count == 0) {
        VEC_PUSH(plan->job, &plan->stores, store);
        return;
    }
    Builder b = tx_build_before(plan->kernel, store.stmt);
    int64_t chunks = tx_shape_size(piece) / tx_shape_size(store.store_ring->slot->shape);
    for (int n = 0; n < tx_shape_size(whole) / tx_shape_size(piece); n++) {
        StmtList cut = tx_cut_makers(&b, store.stmt, makers, tx_nth_chunk(whole, piece, n));
        for (int i = 0; i < makers.count; i++)
            if (guest_of(guests, makers.at[i]))
                fetch(plan, guest_of(guests, makers.at[i]), cut.at[i]);
        VEC_PUSH(
            plan->job, &plan->stores,
            (Store){cut.at[makers.count], store.store_ring, store.first_chunk + n * (int)chunks});
    }
    for (int i = 0; i < makers.count; i++) {
        if (guest_of(guests, makers.at[i])) guest_of(guests, makers.at[i])->load = NULL;
        tx_remove(makers.at[i]);
    }
    tx_remove(store.stmt);
}

void tx_prepare_epilogues(Plan *plan) {
    GuestList guests = find_guests(plan);
    Store *stores = plan->stores.at;
    int count = plan->stores.count;
    plan->stores.at = NULL;
    plan->stores.count = plan->stores.capacity = 0;
    for (int i = 0; i < count; i++)
        if (stores[i].store_ring->slots > 0) cut_store(plan, stores[i], guests);
    for (const Guest *guest = guests.at; guest != VEC_END(&guests); guest++)
        if (guest->load) fetch(plan, guest, guest->load);
}
