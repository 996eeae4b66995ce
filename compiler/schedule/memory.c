/* memory.c: share out shared memory and TMEM among rings and store rings.
 *
 * Each channel first gets the least that works. What is left goes, in this order, to a second stage
 * for pipelined loads and for accumulators, two slots for each store ring, the rest of the stages
 * that `pipelined` allows, a second stage for the other loads, and more slots. */
#include "analysis/dependence.h"
#include "ir/storage.h"
#include "ir/tiles.h"
#include "schedule/plan.h"
#include "support/numbers.h"
#include "support/text.h"

/* For the words that lowering adds, and for what alignment wastes. */
enum { SPARE_BYTES = 512, BARRIER_BYTES = 8, WIDEST_ELEMENT_BYTES = 8 };

typedef struct Room {
    int64_t shared_bytes, tmem_columns;
} Room;

static bool is_in_range(const Plan *plan, const Stmt *s, const Buffer *buffer) {
    for (int i = 0; i < plan->ranges.count; i++) {
        const LiveRange *range = plan->ranges.at[i];
        for (const Part *part = range->parts.at; part != VEC_END(&range->parts); part++) {
            const Stmt *first = part->loads.count > 0 ? part->loads.at[0].stmt : range->open;
            if (part->buffer == buffer && !tx_precedes(s, first) && !tx_precedes(part->close, s))
                return true;
        }
    }
    return false;
}

/* What a reduction's warps may exchange through shared memory. */
static int64_t scratch_bytes(const Kernel *kernel, const Stmt *s) {
    const Expr *e = tx_is_op(s, OP_ASSIGN) ? s->value->args[1] : s->value;
    if (!e || !tx_is_reduction(e)) return 0;
    int axis = tx_reduction_axis(e);
    if (axis < 0) return (int64_t)kernel->warps * WIDEST_ELEMENT_BYTES;
    const View *source = tx_view_operand(e, 0);
    if (source->along[axis] < 0) return 0;
    const IterList *iters = &source->buffer->layout->dims[source->along[axis]];
    int64_t ways = 1;
    for (const Iter *it = iters->at; it < iters->at + iters->count; it++)
        if (it->axis == AXIS_TX && it->stride * it->extent > TX_WARP_THREADS)
            ways *= tx_min64(it->extent, kernel->warps);
    if (ways == 1) return 0;
    return ways * tx_shape_size(e->type.shape) * tx_max64(tx_dtype_bytes(e->type.dtype), 4) *
           tx_scope_of(kernel, s).instances;
}

static int64_t *room_for(Room *room, const Buffer *buffer) {
    return buffer->space == SPACE_TMEM ? &room->tmem_columns : &room->shared_bytes;
}

static Room room_left_by_the_rest(const Plan *plan) {
    const Kernel *kernel = plan->kernel;
    bool *stays = NEW_ARRAY(plan->job, bool, kernel->buffers.count);
    AccessList accesses = tx_block_accesses(plan->job, &kernel->body);
    for (int i = 0; i < accesses.count; i++) {
        const Buffer *buffer = accesses.at[i].view->buffer;
        if (tx_needs_storage(buffer) && !stays[buffer->id])
            stays[buffer->id] = !is_in_range(plan, accesses.at[i].stmt, buffer);
    }
    Room room = {plan->kernel->target->shared_bytes - SPARE_BYTES, TX_TMEM_COLUMNS};
    int64_t scratch = 0;
    TX_EACH_STMT (s, &kernel->body) {
        if (s->kind == STMT_DECLARE && stays[s->buffer->id])
            *room_for(&room, s->buffer) -=
                tx_slot_size(s->buffer) * tx_scope_of(kernel, s).instances;
        int64_t needed = scratch_bytes(kernel, s);
        if (needed > scratch) room.shared_bytes -= scratch = needed; /* a larger one is a new one */
    }
    return room;
}

static Room with_another_stage(Room room, const Channel *channel) {
    for (int p = 0; p < channel->kind->parts.count; p++) {
        const Buffer *slot = channel->kind->parts.at[p].slot;
        *room_for(&room, slot) -= tx_slot_size(slot);
    }
    room.shared_bytes -= 2 * BARRIER_BYTES;
    return room;
}

static bool fits(Room room) {
    return room.shared_bytes >= 0 && room.tmem_columns >= 0;
}

/* Round by round, so that the channels of a loop stay equally deep. */
static void add_stages(const Plan *plan, Room *room, bool of_main_channels, int most) {
    for (bool grew = true; grew;) {
        grew = false;
        for (int i = 0; i < plan->channels.count; i++) {
            Channel *channel = plan->channels.at[i];
            bool is_main = channel->kind->loop || channel->kind->filler == FILL_MMA;
            Room rest = with_another_stage(*room, channel);
            if (is_main != of_main_channels || !fits(rest) ||
                channel->stages >= tx_min64(channel->wanted_stages, most))
                continue;
            channel->stages++;
            *room = rest;
            grew = true;
        }
    }
}

static void add_slots(const Plan *plan, Room *room, int most) {
    for (int i = 0; i < plan->store_rings.count; i++) {
        StoreRing *store_ring = plan->store_rings.at[i];
        int64_t size = tx_slot_size(store_ring->slot);
        while (store_ring->slots < tx_min64(store_ring->wanted_slots, most) &&
               size <= room->shared_bytes) {
            store_ring->slots++;
            room->shared_bytes -= size;
        }
    }
}

const char *tx_plan_memory(Plan *plan) {
    enum { MOST_STAGES = 64, MOST_SLOTS = 4, MOST_GROUPS = 9 /* copy_wait leaves at most 7 */ };
    Room room = room_left_by_the_rest(plan);
    int least = plan->mode == MODE_AHEAD ? 2 : 1;
    for (int i = 0; i < plan->channels.count; i++) {
        Channel *channel = plan->channels.at[i];
        for (channel->stages = 0; channel->stages < least; channel->stages++)
            room = with_another_stage(room, channel);
    }
    /* Without an MMA role, allocation may still overlap the buffers in TMEM. */
    if (plan->mmas.count == 0) room.tmem_columns = 0;
    if (room.tmem_columns < 0)
        return tx_format(plan->job, "the MMA role's buffers would take %lld columns of TMEM",
                         (long long)(TX_TMEM_COLUMNS - room.tmem_columns));
    if (room.shared_bytes < 0)
        return tx_format(plan->job, "%s would take %lld bytes of shared memory, of a CTA's %d",
                         least == 1 ? "one stage" : "two stages",
                         (long long)(plan->kernel->target->shared_bytes - room.shared_bytes),
                         plan->kernel->target->shared_bytes);
    add_stages(plan, &room, true, 2);
    add_slots(plan, &room, 2);
    add_stages(plan, &room, true, tx_is_filled_by(plan, FILL_CP_ASYNC) ? MOST_GROUPS : MOST_STAGES);
    add_stages(plan, &room, false, MOST_STAGES);
    if (plan->mode == MODE_ROLES) add_slots(plan, &room, MOST_SLOTS);
    return NULL;
}
