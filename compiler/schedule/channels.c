/* channels.c: give each epoch a channel.
 *
 * Epochs of one kind that are never open at the same time share one, so a ring carries on from one
 * loop into the next and takes its memory once. Two different buffers of one loop do not: each is
 * to have that loop's number of stages. */
#include "schedule/dependence.h"
#include "schedule/plan.h"
#include "support/text.h"

/* Outside a pipelined loop, one stage is in use while the next is filled. */
enum { DOUBLE_BUFFERED = 2 };

bool tx_is_mma(const Plan *plan, const Stmt *s) {
    return tx_is_listed(plan->mmas, s);
}

AccessList tx_part_uses(Job *job, const Epoch *epoch, const Part *part) {
    AccessList uses = {0};
    for (Stmt *s = epoch->filled->next; s != part->close->next; s = s->next) {
        if (!tx_mentions(s, part->buffer)) continue;
        AccessList accesses = tx_accesses(job, s);
        for (int i = 0; i < accesses.count; i++)
            if (accesses.at[i].view->buffer == part->buffer) VEC_PUSH(job, &uses, accesses.at[i]);
    }
    return uses;
}

/* Whether it reads its operands through the async proxy. */
static bool is_async_gemm(Kernel *kernel, const Stmt *s) {
    if (!tx_is_op(s, OP_GEMM)) return false;
    Site site = tx_site(kernel, s);
    const Path *path = tx_find_path(&site);
    return path && path->uses_async_proxy;
}

static void find_consumers(const Plan *plan, Epoch *epoch) {
    for (int p = 0; p < epoch->parts.count; p++) {
        const Part *part = &epoch->parts.at[p];
        AccessList uses = tx_part_uses(plan->job, epoch, part);
        for (int i = 0; i < uses.count; i++) {
            const Stmt *s = uses.at[i].stmt;
            *(tx_is_mma(plan, s) ? &epoch->used_by_mma : &epoch->used_by_compute) = true;
            epoch->is_touched_by_threads |= !is_async_gemm(plan->kernel, s);
        }
        for (int i = 0; i < part->loads.count; i++)
            epoch->reads_written_tensor |= tx_may_change(part->loads.at[i].src.buffer);
    }
    /* Whoever writes the source must know that it has been read. */
    epoch->used_by_compute |= epoch->reads_written_tensor || !epoch->used_by_mma;
    epoch->is_touched_by_threads |= epoch->is_for_fragment;
}

void tx_plan_consumers(Plan *plan) {
    for (int i = 0; i < plan->epochs.count; i++) find_consumers(plan, plan->epochs.at[i]);
}

static int wanted_stages(const Epoch *epoch) {
    if (epoch->loop) return epoch->loop->stages;
    return tx_enclosing_loop(epoch->open) ? DOUBLE_BUFFERED : 1;
}

static bool are_of_a_kind(const Epoch *a, const Epoch *b) {
    if (a->filler != b->filler || a->is_multicast != b->is_multicast ||
        a->used_by_compute != b->used_by_compute || a->used_by_mma != b->used_by_mma ||
        a->parts.count != b->parts.count || wanted_stages(a) != wanted_stages(b))
        return false;
    for (int p = 0; p < a->parts.count; p++)
        if (!tx_same_slot(a->parts.at[p].slot, b->parts.at[p].slot)) return false;
    return true;
}

static bool can_take_turns(const Plan *plan, const Epoch *a, const Epoch *b) {
    /* Running ahead keeps stages open through the whole loop. */
    if (plan->mode == MODE_AHEAD)
        return tx_precedes(a->loop, b->loop) || tx_precedes(b->loop, a->loop);
    if (!tx_precedes(a->close, b->open) && !tx_precedes(b->close, a->open)) return false;
    return a->filler == FILL_MMA || a->loop != b->loop ||
           a->parts.at[0].buffer == b->parts.at[0].buffer;
}

static bool can_join(const Plan *plan, const Channel *channel, const Epoch *epoch) {
    if (!are_of_a_kind(channel->kind, epoch)) return false;
    for (int i = 0; i < channel->epochs.count; i++)
        if (!can_take_turns(plan, channel->epochs.at[i], epoch)) return false;
    return true;
}

static Channel *channel_for(Plan *plan, const Epoch *epoch) {
    for (int i = 0; i < plan->channels.count; i++)
        if (can_join(plan, plan->channels.at[i], epoch)) return plan->channels.at[i];
    Text name = {.job = plan->job};
    for (int p = 0; p < epoch->parts.count; p++)
        tx_append(&name, "%s%s", p > 0 ? "_" : "", epoch->parts.at[p].buffer->name);
    Channel *channel = NEW(plan->job, Channel);
    *channel = (Channel){.name = tx_text(&name), .kind = epoch};
    channel->wanted_stages = wanted_stages(epoch);
    VEC_PUSH(plan->job, &plan->channels, channel);
    return channel;
}

void tx_plan_channels(Plan *plan) {
    for (int i = 0; i < plan->epochs.count; i++) {
        Epoch *epoch = plan->epochs.at[i];
        epoch->channel = channel_for(plan, epoch);
        epoch->channel->is_touched_by_threads |= epoch->is_touched_by_threads;
        epoch->channel->reads_written_tensor |= epoch->reads_written_tensor;
        VEC_PUSH(plan->job, &epoch->channel->epochs, epoch);
    }
}

bool tx_is_filled_by(const Plan *plan, Filler filler) {
    for (int i = 0; i < plan->epochs.count; i++)
        if (plan->epochs.at[i]->filler == filler) return true;
    return false;
}

Channel *tx_channel_of(const Plan *plan, const Buffer *buffer) {
    for (int i = 0; i < plan->channels.count; i++) {
        Channel *channel = plan->channels.at[i];
        if (buffer == channel->full || buffer == channel->empty) return channel;
        for (int p = 0; p < channel->rings.count; p++)
            if (buffer == channel->rings.at[p]) return channel;
    }
    return NULL;
}

Channel *tx_awaited_channel(const Plan *plan, const Stmt *s) {
    return tx_is_op(s, OP_WAIT) ? tx_channel_of(plan, s->value->args[0]->view->buffer) : NULL;
}

Channel *tx_released_channel(const Plan *plan, const Stmt *s) {
    if (!tx_is_op(s, OP_ARRIVE)) return NULL;
    const Buffer *barriers = s->value->args[0]->view->buffer;
    Channel *channel = tx_channel_of(plan, barriers);
    return channel && barriers == channel->empty ? channel : NULL;
}
