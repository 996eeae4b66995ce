/* control.c: branches, exits, sleeps, and the hints that mean nothing to this machine. */
#include "isa/opcodes.h"
#include "machine/address.h"

static Step run_branch(Warp *w, const Instr *in) {
    uint32_t staying = w->path->lanes & ~w->active;
    if (staying) tx_jump(w, staying, w->path->pc + 1);
    tx_jump(w, w->active, in->targets[0]);
    return STEP_MOVED;
}

static void take_label(Decoder *d) {
    tx_take(d, "uni");
    d->in->flags |= FLAG_ENDS_FLOW;
    const Term *label = tx_next(d);
    if (label->kind != TERM_NAME) tx_refuse(d, "'%.80s' is not a label", label->text);
    if (strcmp(label->text, "tirx_shortcut") == 0) d->in->flags |= FLAG_SHORTCUT;
    tx_add_jump(d->parser, label->text);
}

static Step run_indexed_branch(Warp *w, const Instr *in) {
    uint32_t staying = w->path->lanes & ~w->active;
    if (staying) tx_jump(w, staying, w->path->pc + 1);
    for (uint32_t left = w->active; left;) {
        uint32_t index = tx_get32(w, in->operands[0], (uint32_t)__builtin_ctz(left)), alike = 0;
        if (index >= in->target_count)
            tx_fault(w, CUDA_ERROR_INVALID_PC, "index %u is past the branch's %u targets", index,
                     in->target_count);
        FOR_BITS (lane, left)
            alike |= (uint32_t)(tx_get32(w, in->operands[0], lane) == index) << lane;
        tx_jump(w, alike, in->targets[index]);
        left &= ~alike;
    }
    return STEP_MOVED;
}

static void decode_indexed_branch(Decoder *d) {
    tx_source(d, U32);
    take_label(d);
}

static Step run_exit(Warp *w, const Instr *in) {
    (void)in;
    tx_exit_lanes(w);
    return STEP_MOVED;
}

static void decode_exit(Decoder *d) {
    tx_take(d, "uni");
    d->in->flags |= FLAG_ENDS_FLOW;
}

static void decode_return(Decoder *d) {
    decode_exit(d);
    if (!d->parser->call_depth) return;
    d->in->run = run_branch;
    tx_add_jump(d->parser, RETURN_LABEL);
}

static Step run_trap(Warp *w, const Instr *in) {
    (void)in;
    tx_fault(w, CUDA_ERROR_LAUNCH_FAILED, "lane %u ran a trap", tx_first_lane(w));
}

/* A call of __assertfail. The operand is where its first argument lies in local memory. */
static Step run_failed_assertion(Warp *w, const Instr *in) {
    uint32_t lane = tx_first_lane(w);
    uint64_t address, argument = tx_get32(w, in->operands[0], lane);
    memcpy(&address, tx_locate(w, lane, SPACE_LOCAL, argument, 8, 1, MODE_READ).memory, 8);
    char message[256] = {0};
    for (size_t i = 0; i + 1 < sizeof message && (i == 0 || message[i - 1]); i++)
        message[i] = (char)*tx_locate(w, lane, SPACE_GENERIC, address + i, 1, 1, MODE_READ).memory;
    tx_fault(w, CUDA_ERROR_LAUNCH_FAILED, "lane %u ran a trap: %s", lane, message);
}

static void decode_failed_assertion(Decoder *d) {
    tx_source(d, U32);
    d->in->flags |= FLAG_ENDS_FLOW;
}

static Step run_index_note(Warp *w, const Instr *in) {
    FOR_BITS (lane, w->active) {
        int32_t index = (int32_t)tx_get32(w, in->operands[0], lane);
        int32_t low = (int32_t)tx_get32(w, in->operands[1], lane);
        int32_t high = (int32_t)tx_get32(w, in->operands[2], lane);
        if (index < low || index >= high)
            tx_fault(w, CUDA_ERROR_ILLEGAL_ADDRESS,
                     "out of bounds: lane %u uses index %lld along an axis of %lld elements", lane,
                     (long long)index - low, (long long)high - low);
    }
    return STEP_NEXT;
}

static void decode_index_note(Decoder *d) {
    for (int operand = 0; operand < 3; operand++) tx_source(d, S32);
}

static Step run_sleep(Warp *w, const Instr *in) {
    (void)w, (void)in;
    return STEP_YIELD;
}

static void decode_sleep(Decoder *d) {
    tx_source(d, tx_need_type(d, ONLY(U32)));
}

Step tx_run_nothing(Warp *w, const Instr *in) {
    (void)w, (void)in;
    return STEP_NEXT;
}

/* Launches do not overlap, so a grid's predecessor is always done. */
static void decode_grid_dependence(Decoder *d) {
    tx_need_one(d, "wait launch_dependents");
}

static void decode_performance_event(Decoder *d) {
    tx_immediate(d, 0, tx_take(d, "mask") ? UINT16_MAX : 15);
}

static void decode_prefetch(Decoder *d) {
    d->in->space = tx_take_space(d);
    tx_need_one(d, "L1 L2 L2::evict_last L2::evict_normal tensormap");
    tx_address(d);
}

static Step run_create_policy(Warp *w, const Instr *in) {
    tx_write_all(w, in->operands[0], 0);
    return STEP_NEXT;
}

static void decode_create_policy(Decoder *d) {
    while (tx_take_one(d, "fractional range cvt global L2 L2::evict_last L2::evict_normal "
                          "L2::evict_first L2::evict_unchanged") >= 0)
        continue;
    tx_result(d, tx_need_type(d, ONLY(B64)));
    while (tx_peek(d)) tx_next(d);
}

const Opcode tx_control_opcodes[] = {
    {"bra", take_label, .run = run_branch},
    {"brx.idx", decode_indexed_branch, .run = run_indexed_branch},
    {"ret", decode_return, .run = run_exit},
    {"exit", decode_exit, .run = run_exit},
    {"trap", decode_exit, .run = run_trap},
    {"tirx.assertfail", decode_failed_assertion, .run = run_failed_assertion},
    {"tirx.index", decode_index_note, .run = run_index_note},
    {"nanosleep", decode_sleep, .run = run_sleep},
    {"griddepcontrol", decode_grid_dependence, .run = tx_run_nothing},
    {"pmevent", decode_performance_event, .run = tx_run_nothing},
    {"prefetch", decode_prefetch, .run = tx_run_nothing},
    {"prefetchu", decode_prefetch, .run = tx_run_nothing},
    {"createpolicy", decode_create_policy, .run = run_create_policy},
    {0},
};
