/* delay_lent.c: on sm_100a, issue the next iteration's independent MMAs before waiting for a loan.
 *
 * In attention the MMA role makes Q Kᵀ, and then waits for the softmax before P V. With the next
 * Q Kᵀ issued first, into another stage, the compute role finds it ready. The head of the rotation
 * (rotate.c) runs through the last accumulator that is published before the first loan; the rest is
 * the tail.
 *
 * The next head then needs nothing of this tail if every channel has a stage to spare. */
#include "analysis/dependence.h"
#include "schedule/rotate.h"

static const Buffer *barrier_of(const Stmt *s, Op op) {
    return tx_is_op(s, op) ? tx_operand_buffer(s, 0) : NULL;
}

/* Whether an iteration takes at most one stage of any channel, and that is not its only one. */
static bool has_spare_stages(const Plan *plan, const Stmt *original) {
    for (int i = 0; i < plan->channels.count; i++) {
        const Channel *channel = plan->channels.at[i];
        int taken = 0;
        TX_EACH_STMT (s, &original->body) {
            if (barrier_of(s, OP_WAIT) != channel->empty) continue;
            if (++taken > 1 || channel->stages < 2 || tx_enclosing_loop(s) != original)
                return false;
        }
    }
    return true;
}

static bool publishes_accumulator(const Plan *plan, const Stmt *s) {
    const Buffer *barrier = barrier_of(s, OP_MMA_COMMIT);
    const Channel *channel = barrier ? tx_channel_of(plan, barrier) : NULL;
    return channel && barrier == channel->full;
}

/* The last statement of the head, or NULL. */
static Stmt *find_split(const Plan *plan, const Stmt *loop) {
    Stmt *split = NULL;
    for (Stmt *s = loop->body.first; s; s = s->next) {
        if (tx_mentions(s, plan->operands_full)) return split;
        if (publishes_accumulator(plan, s)) split = s;
    }
    return NULL;
}

/* Whether the tail leaves alone all that the head writes. */
static bool is_independent(const Rotation *r) {
    for (int i = 0; i < r->head.count; i++) {
        AccessList accesses = tx_accesses(r->plan->job, r->head.at[i]);
        for (int j = 0; j < accesses.count; j++)
            for (int k = 0; k < r->tail.count && accesses.at[j].writes; k++)
                if (tx_mentions(r->tail.at[k], accesses.at[j].view->buffer)) return false;
    }
    return true;
}

void tx_delay_lent_mmas(Plan *plan, const Stmt *original, Stmt *loop) {
    Stmt *split = plan->operands_full ? find_split(plan, loop) : NULL;
    if (!split || !has_spare_stages(plan, original)) return;
    Rotation r = {.plan = plan, .loop = loop};
    StmtList *part = &r.head;
    for (Stmt *s = loop->body.first; s; s = s->next) {
        if (tx_exits(plan->job, s).count > 0) return;
        VEC_PUSH(plan->job, part, s);
        if (s == split) part = &r.tail;
    }
    if (is_independent(&r) && tx_rotate(&r))
        tx_remark(plan->job, split->loc,
                  "the MMA role issues this for the next iteration before it waits for the compute "
                  "role");
}
