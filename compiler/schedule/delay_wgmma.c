/* delay_wgmma.c: on sm_90a, run an iteration's last gemm beside the next one's elementwise work.
 *
 * The tail of the rotation (rotate.c) is that gemm, with the waits and releases that only it needs.
 * The head runs through the gemm before it, and the middle is the work between the two. In
 * attention these are P V, Q Kᵀ and the softmax. */
#include "analysis/dependence.h"
#include "schedule/overlap.h"
#include "schedule/rotate.h"

/* What a thread needs beside its fragments: addresses, indices and values in passing. */
enum { WORKING_REGISTERS = 24, ALL_REGISTERS = 255, REGISTER_BYTES = 4 };

static Stmt *last_gemm(const Rotation *r) {
    return r->wgmmas.at[r->wgmmas.count - 1];
}

static bool depends_on_any(Job *job, Stmt *s, StmtList others) {
    for (int i = 0; i < others.count; i++)
        if (tx_depends(job, s, others.at[i])) return true;
    return false;
}

static bool mentions_channel(Stmt *s, const Channel *channel) {
    for (int i = 0; i < channel->rings.count; i++)
        if (tx_mentions(s, channel->rings.at[i])) return true;
    return false;
}

static bool is_last_gemms_alone(const Rotation *r, const Channel *channel) {
    for (Stmt *s = r->loop->body.first; s; s = s->next)
        if (s != last_gemm(r) && mentions_channel(s, channel)) return false;
    return true;
}

static bool is_in_tail(const Rotation *r, Stmt *s) {
    const Channel *awaited = tx_awaited_channel(r->plan, s);
    const Channel *released = tx_released_channel(r->plan, s);
    if (awaited)
        return mentions_channel(last_gemm(r), awaited) && is_last_gemms_alone(r, awaited) &&
               !awaited->reads_written_tensor;
    return released ? mentions_channel(last_gemm(r), released) : s == last_gemm(r);
}

static bool is_tile_work(const Stmt *s) {
    return tx_is_op(s, OP_ASSIGN) && tx_is_tile(s->value->args[0]);
}

/* Sorts the body into its parts. Returns false if the tail cannot come after all of the middle. */
static bool divide(Rotation *r) {
    Job *job = r->plan->job;
    bool has_work = false, is_past_head = false, is_past_tail = false;
    for (Stmt *s = r->loop->body.first; s; s = s->next) {
        if (tx_exits(job, s).count > 0 || tx_has_op(s, OP_ASM)) return false;
        if (s->kind == STMT_DECLARE && tx_mentions(last_gemm(r), s->buffer)) {
            VEC_PUSH(job, &r->declarations, s);
        } else if (is_in_tail(r, s)) {
            if (tx_released_channel(r->plan, s) && !tx_can_hold(r->plan, r->loop, s)) return false;
            VEC_PUSH(job, &r->tail, s);
        } else if (is_past_tail && tx_depends(job, s, last_gemm(r))) {
            return false;
        } else {
            /* A release of the head's operands must see its gemm as the one in flight. */
            bool is_head =
                !is_past_head || (r->middle.count == 0 && tx_released_channel(r->plan, s));
            StmtList *part = is_head ? &r->head : &r->middle;
            VEC_PUSH(job, part, s);
            has_work |= !is_head && is_tile_work(s);
        }
        is_past_head |= s == r->wgmmas.at[r->wgmmas.count - 2];
        is_past_tail |= s == last_gemm(r);
    }
    return has_work;
}

static bool can_follow_next_head(const Rotation *r) {
    Job *job = r->plan->job;
    AccessList accesses = tx_accesses(job, last_gemm(r));
    for (int i = 0; i < r->head.count; i++)
        for (int j = 0; j < accesses.count; j++) {
            const Buffer *buffer = accesses.at[j].view->buffer;
            if (buffer->space == SPACE_FRAGMENT ? tx_mentions(r->head.at[i], buffer)
                                                : tx_writes(job, r->head.at[i], buffer))
                return false;
        }
    return true;
}

static int64_t registers_of(const Buffer *fragment) {
    return tx_layout_span(fragment->layout, AXIS_M) * tx_dtype_bytes(fragment->dtype) /
           REGISTER_BYTES;
}

/* Whether a fragment that the body declares holds something between `s` and the next statement. */
static bool is_held_after(Stmt *declaration, Stmt *s) {
    bool is_written = false, is_needed = false, is_past = false;
    for (Stmt *other = declaration->next; other; other = other->next) {
        if (tx_mentions(other, declaration->buffer)) *(is_past ? &is_needed : &is_written) = true;
        is_past |= other == s;
    }
    return is_past && is_written && is_needed;
}

/* The delayed gemm's operands stay in registers through all of the next iteration, beside the
 * fragments that outlive the loop and the most that the body holds at once. */
static bool has_registers(const Rotation *r, int registers) {
    int64_t lasting = 0, peak = 0;
    for (Stmt *s = r->loop; s; s = s->prev ? s->prev : tx_parent(s))
        if (s->buffer && s->buffer->space == SPACE_FRAGMENT &&
            tx_is_live_before(r->plan->kernel, r->loop, s->buffer))
            lasting += registers_of(s->buffer);
    for (Stmt *s = r->loop->body.first; s; s = s->next) {
        int64_t held = 0;
        for (Stmt *d = r->loop->body.first; d; d = d->next)
            if (d->buffer && d->buffer->space == SPACE_FRAGMENT &&
                (tx_is_listed(r->declarations, d) || is_held_after(d, s)))
                held += registers_of(d->buffer);
        if (held > peak) peak = held;
    }
    return lasting + peak + WORKING_REGISTERS <= (registers ? registers : ALL_REGISTERS);
}

/* Whether it touches registers alone, so that no hand-over concerns it. */
static bool is_pure(Job *job, Stmt *s) {
    if (!is_tile_work(s))
        return s->kind == STMT_DECLARE || (s->kind == STMT_LET && s->value->is_stable);
    AccessList accesses = tx_accesses(job, s);
    for (int i = 0; i < accesses.count; i++)
        if (accesses.at[i].view->buffer->space != SPACE_FRAGMENT) return false;
    return true;
}

/* What must wait for the tail's gemm goes to the end of the middle, with all that depends on it. */
static void put_dependents_last(Rotation *r) {
    Job *job = r->plan->job;
    StmtList early = {0}, late = {0};
    for (int i = 0; i < r->middle.count; i++) {
        Stmt *s = r->middle.at[i];
        /* Hand-overs and accesses to memory overtake nothing. */
        bool is_late = is_pure(job, s) ? depends_on_any(job, s, late) ||
                                             (is_tile_work(s) && tx_depends(job, s, last_gemm(r)))
                                       : late.count > 0;
        StmtList *part = is_late ? &late : &early;
        VEC_PUSH(job, part, s);
    }
    for (int i = 0; i < late.count; i++) VEC_PUSH(job, &early, late.at[i]);
    r->middle = early;
}

/* The first iteration skips the tail. If its accumulator is still undefined then, because the first
 * gemm is to overwrite it, ptxas serializes the wgmmas. */
static void define_accumulator(Kernel *kernel, const Stmt *gemm) {
    if (!gemm->value->args[GEMM_ACCUMULATE]) return;
    Buffer *acc = tx_operand_buffer(gemm, GEMM_ACC);
    Builder b = tx_build_after(kernel, tx_declarations(kernel)[acc->id]);
    TX_EMIT(&b, OP_ASSIGN, tx_whole(&b, acc), tx_int(&b, acc->dtype, 0));
}

bool tx_delay_wgmma(Plan *plan, Stmt *loop, StmtList gemms, int registers) {
    Rotation r = {plan, loop, .wgmmas = gemms};
    if (gemms.count < 2 || !divide(&r) || !can_follow_next_head(&r) ||
        !has_registers(&r, registers))
        return false;
    put_dependents_last(&r);
    if (!tx_rotate(&r)) return false;
    define_accumulator(plan->kernel, last_gemm(&r));
    tx_remark(plan->job, last_gemm(&r)->loc,
              "this gemm is issued after the next iteration's of line %d, and runs beside the work "
              "between them",
              tx_line_of(gemms.at[gemms.count - 2]));
    return true;
}
