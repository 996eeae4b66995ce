/* overlap.c: issue a loop's wgmmas asynchronously, and wait for them only where something needs it.
 *
 * The release of a stage does not need it: it moves behind the wait. Where nothing in the loop
 * does, one batch stays in flight, and its stages are released an iteration late.
 *
 *   before:  for k in range(n):            after:  for k in range(n):
 *                wait;  gemm(acc, a[s], b[s])          wait;  gemm_async(acc, a[s], b[s])
 *                release(s)                            mma_commit();  mma_wait(1)
 *                                                      if held >= 0: release(held)
 *                                                      held = s
 *                                                  mma_wait(0);  if held >= 0: release(held) */
#include "schedule/overlap.h"

#include "analysis/dependence.h"
#include "schedule/rotate.h"
#include "support/text.h"

enum { MOST_PENDING = 7 };

/* A loop, and the gemms directly in its body that may run asynchronously. */
typedef struct MmaLoop {
    Plan *plan;
    Stmt *loop;
    StmtList gemms;
} MmaLoop;

/* Holding one stage while waiting for the next leaves the producer a stage to fill only if there
 * are two, and if the loop takes one at a time. */
bool tx_can_hold(const Plan *plan, const Stmt *loop, const Stmt *release) {
    const Channel *channel = tx_released_channel(plan, release);
    if (!channel || channel->stages < 2) return false;
    int ranges = 0;
    TX_EACH_STMT (s, &loop->body) ranges += tx_awaited_channel(plan, s) == channel;
    return ranges == 1;
}

static bool reads_channel(const Plan *plan, const Stmt *gemm, const Channel *channel) {
    return tx_channel_of(plan, tx_operand_buffer(gemm, GEMM_A)) == channel ||
           tx_channel_of(plan, tx_operand_buffer(gemm, GEMM_B)) == channel;
}

static bool has_loop_or_release(const Plan *plan, const Block *block) {
    TX_EACH_STMT (s, block)
        if (tx_is_loop(s) || tx_released_channel(plan, s)) return true;
    return false;
}

/* Whether `s`, which is no release and no asynchronous gemm, must wait for the gemm. */
static bool needs_finished(const Plan *plan, Stmt *s, const Stmt *gemm) {
    if (tx_is_loop(s) || has_loop_or_release(plan, &s->body) ||
        has_loop_or_release(plan, &s->orelse) || tx_exits(plan->job, s).count > 0 ||
        tx_has_op(s, OP_GEMM) || tx_has_op(s, OP_GEMM_ASYNC) || tx_has_op(s, OP_ASM))
        return true;
    for (int operand = GEMM_ACC; operand <= GEMM_B; operand++) {
        const Buffer *buffer = tx_operand_buffer(gemm, operand);
        /* Even reading an operand's registers is not allowed meanwhile. */
        if (s->buffer == buffer || (buffer->space == SPACE_FRAGMENT && tx_mentions(s, buffer)))
            return true;
    }
    return false;
}

/* Only wgmmas of one shape on one accumulator may follow each other without a wait. */
static bool collides(const Stmt *x, const Stmt *y) {
    const View *p = tx_view_operand(x->value, GEMM_ACC), *q = tx_view_operand(y->value, GEMM_ACC);
    return p->buffer == tx_operand_buffer(y, GEMM_A) || q->buffer == tx_operand_buffer(x, GEMM_A) ||
           (p->buffer == q->buffer && !tx_view_equal(p, q));
}

static bool blocks(const Plan *plan, StmtList gemms, Stmt *s, const Stmt *gemm) {
    const Channel *released = tx_released_channel(plan, s);
    if (released) return reads_channel(plan, gemm, released);
    return tx_is_listed(gemms, s) ? collides(s, gemm) : needs_finished(plan, s, gemm);
}

static void make_async(Kernel *kernel, Stmt *gemm) {
    Builder b = tx_build_before(kernel, gemm);
    gemm->value = tx_async_gemm(&b, gemm->value, NULL);
}

/* Within an iteration */

typedef struct Batch {
    Stmt *gemm;
    StmtList releases; /* taken out of the block until it is done */
} Batch;

typedef struct Flight {
    VEC(Batch) batches;
    int landed; /* so many of them are done */
} Flight;

static void land_through(Builder *b, Flight *flight, int last) {
    if (last < flight->landed) return;
    int pending = flight->batches.count - 1 - last;
    TX_EMIT(b, OP_MMA_WAIT, tx_i32(b, pending < MOST_PENDING ? pending : MOST_PENDING));
    for (; flight->landed <= last; flight->landed++) {
        StmtList releases = flight->batches.at[flight->landed].releases;
        for (int i = 0; i < releases.count; i++) tx_move(b, releases.at[i]);
    }
}

void tx_overlap_block(const Plan *plan, Block *block, StmtList gemms) {
    Flight flight = {0};
    for (Stmt *s = block->first, *next; s; s = next) {
        next = s->next;
        int last = flight.batches.count - 1;
        while (last >= flight.landed && !blocks(plan, gemms, s, flight.batches.at[last].gemm))
            last--;
        if (last >= flight.landed && tx_can_hold(plan, block->owner, s)) {
            VEC_PUSH(plan->job, &flight.batches.at[last].releases, s);
            tx_remove(s);
            continue;
        }
        Builder b = tx_build_before(plan->kernel, s);
        land_through(&b, &flight, last);
        if (!tx_is_listed(gemms, s)) continue;
        make_async(plan->kernel, s);
        b = tx_build_after(plan->kernel, s);
        tx_emit_bare(&b, OP_MMA_COMMIT);
        VEC_PUSH(plan->job, &flight.batches, (Batch){.gemm = s});
    }
    Builder end = tx_build_at_end(plan->kernel, block, block->last->loc);
    land_through(&end, &flight, flight.batches.count - 1);
}

/* From one iteration into the next */

static bool can_carry(const MmaLoop *mmas) {
    for (Stmt *s = mmas->loop->body.first; s; s = s->next) {
        if (tx_can_hold(mmas->plan, mmas->loop, s)) continue;
        for (int i = 0; i < mmas->gemms.count; i++)
            if (blocks(mmas->plan, mmas->gemms, s, mmas->gemms.at[i])) return false;
    }
    return true;
}

static void release_if_held(Builder *b, const Channel *channel, Var *held) {
    Builder holding = tx_build_if(b, tx_op_k(b, OP_GE, tx_ref(b, held), 0));
    Expr *stage = tx_let(&holding, "done", tx_ref(b, held));
    TX_EMIT(&holding, OP_ARRIVE, tx_barrier_at(b, channel->empty, stage));
}

static void carry(const MmaLoop *mmas) {
    Plan *plan = mmas->plan;
    Kernel *kernel = plan->kernel;
    Stmt *loop = mmas->loop;
    StmtList late = {0};
    for (Stmt *s = loop->body.first; s; s = s->next)
        for (int i = 0; i < mmas->gemms.count && !tx_is_listed(late, s); i++)
            if (blocks(plan, mmas->gemms, s, mmas->gemms.at[i])) VEC_PUSH(plan->job, &late, s);
    for (int i = 0; i < mmas->gemms.count; i++) make_async(kernel, mmas->gemms.at[i]);

    Builder before = tx_build_before(kernel, loop), after = tx_build_after(kernel, loop);
    Builder end = tx_build_after(kernel, mmas->gemms.at[mmas->gemms.count - 1]);
    tx_emit_bare(&end, OP_MMA_COMMIT);
    end.before = NULL;
    TX_EMIT(&end, OP_MMA_WAIT, tx_i32(&end, 1));
    TX_EMIT(&after, OP_MMA_WAIT, tx_i32(&after, 0));
    for (int i = 0; i < late.count; i++) {
        const Channel *channel = tx_released_channel(plan, late.at[i]);
        const char *name = tx_format(plan->job, "%s_held", channel->name);
        Var *held = tx_variable(&before, name, tx_i32(&before, -1));
        release_if_held(&end, channel, held);
        tx_set(&end, held, late.at[i]->value->args[0]->view->start[0]);
        release_if_held(&after, channel, held);
        tx_remove(late.at[i]);
    }
    tx_remark(plan->job, loop->loc, "one batch of MMAs stays in flight across iterations");
}

/* Choosing the gemms */

static bool is_written_by_threads(const Plan *plan, const Block *block, const Buffer *buffer) {
    TX_EACH_STMT (s, block) {
        bool is_engine = tx_is_op(s, OP_COPY_ASYNC) || s->body.first || s->orelse.first;
        if (!is_engine && tx_writes(plan->job, s, buffer)) return true;
    }
    return false;
}

/* Sets `needs_fence` if threads wrote a shared operand before the loop. */
static bool can_be_async(const Plan *plan, Stmt *loop, Stmt *gemm, bool *needs_fence) {
    Kernel *kernel = plan->kernel;
    Builder b = tx_build_before(kernel, gemm);
    Scope scope = tx_scope_of(kernel, gemm);
    if (scope.owner != scope.role ||
        !tx_path_for(&b, tx_async_gemm(&b, gemm->value, NULL), scope.threads))
        return false;
    bool is_written = false;
    for (int operand = GEMM_A; operand <= GEMM_B; operand++) {
        const Buffer *buffer = tx_operand_buffer(gemm, operand);
        if (buffer->space != SPACE_SHARED) continue;
        if (is_written_by_threads(plan, &loop->body, buffer) || tx_find_address(kernel, buffer))
            return false;
        is_written |=
            !tx_channel_of(plan, buffer) ||
            is_written_by_threads(plan, scope.role ? &scope.role->body : &kernel->body, buffer);
    }
    *needs_fence |= is_written;
    return true;
}

/* Also orders the loop with the ordinary writes of its operands before and after it, which the
 * passes do only for synchronous gemms. */
static MmaLoop prepare(Plan *plan, Stmt *loop) {
    MmaLoop mmas = {.plan = plan, .loop = loop};
    bool needs_fence = false;
    for (Stmt *s = loop->body.first; s && plan->kernel->target->has_wgmma; s = s->next)
        if (tx_is_op(s, OP_GEMM) && can_be_async(plan, loop, s, &needs_fence))
            VEC_PUSH(plan->job, &mmas.gemms, s);
    if (needs_fence) {
        Builder b = tx_build_before(plan->kernel, loop);
        tx_emit_fence(&b, "async");
        tx_emit_bare(&b, OP_SYNC);
        b = tx_build_after(plan->kernel, loop);
        tx_emit_bare(&b, OP_SYNC);
    }
    return mmas;
}

bool tx_overlap_in_place(Plan *plan, Stmt *loop) {
    MmaLoop mmas = prepare(plan, loop);
    if (mmas.gemms.count == 0) return false;
    bool carries = can_carry(&mmas);
    if (carries)
        carry(&mmas);
    else
        tx_overlap_block(plan, &loop->body, mmas.gemms);
    return carries;
}

void tx_overlap_in_role(Plan *plan, Stmt *loop, int registers) {
    MmaLoop mmas = prepare(plan, loop);
    if (mmas.gemms.count == 0) return;
    if (can_carry(&mmas))
        carry(&mmas);
    else if (!tx_delay_wgmma(plan, loop, mmas.gemms, registers))
        tx_overlap_block(plan, &loop->body, mmas.gemms);
}
