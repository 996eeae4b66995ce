/* registers.c: follow a wgmma's registers until it is awaited.
 *
 * Compilers copy accumulators from one virtual register to another while they are in flight, and
 * the assembler merges the two. So a mov is no use of a register: it hands the register's state on.
 */
#include "check/registers.h"

#include "check/report.h"

static void check_idle(Warp *w, const RegisterUse *use, bool writes) {
    if (use->busy_until <= w->wgmma->awaited || !(use->is_result || writes)) return;
    tx_begin_fault(w, "%s touched before its wait: %s %s a register that an MMA is still using",
                   use->is_result ? "accumulator" : "MMA operand", w->instr->noun,
                   writes ? "writes" : "reads");
    tx_note(w->launch, tx_instr_at(w->launch, use->mma_pc),
            "this MMA %s it, and no wait_group has waited for it",
            use->is_result ? "writes" : "reads");
    tx_fail(w->launch->job, CUDA_ERROR_LAUNCH_FAILED);
}

static void hand_on(WgmmaState *state, const Instr *in) {
    uint32_t from[4], to[4];
    RegisterUse moved[4];
    unsigned count = tx_moved_rows(in, from, to);
    for (unsigned i = 0; i < count; i++) moved[i] = state->rows[from[i]];
    for (unsigned i = 0; i < count; i++) {
        if (!moved[i].is_result) moved[i].busy_until = 0;
        if (to[i] >= SINK_WORDS) state->rows[to[i]] = moved[i];
    }
}

static void hand_on_parts(WgmmaState *state, const Instr *in) {
    RegisterUse latest = {0};
    for (uint32_t i = in->count; i < in->operand_count; i++) {
        const RegisterUse *use = &state->rows[in->operands[i].row];
        if (use->is_result && use->busy_until > latest.busy_until) latest = *use;
    }
    for (uint32_t i = 0; i < in->count; i++)
        if (in->operands[i].row != SINK_ROW) state->rows[in->operands[i].row] = latest;
}

void tx_check_registers(Warp *w, const Instr *in) {
    WgmmaState *state = w->wgmma;
    if (in->flags & FLAG_RENAME) hand_on(state, in);
    if (in->flags & FLAG_REPACK) hand_on_parts(state, in);
    if (in->flags & (FLAG_RENAME | FLAG_REPACK | FLAG_WGMMA)) return;
    for (const Operand *operand = in->operands; operand < in->operands + in->operand_count;
         operand++) {
        for (unsigned word = 0; word < operand->words; word++) {
            RegisterUse *use = &state->rows[operand->row + word];
            check_idle(w, use, operand->written);
            if (!operand->written) continue;
            use->write_fence = state->fences;
            use->write_pc = tx_pc(w->launch, in);
        }
    }
}

/* ptxas adds this fence itself, at a cost, so its absence is only a warning. */
static void check_fenced(Warp *w, const RegisterUse *use) {
    Launch *launch = w->launch;
    if (use->write_fence != w->wgmma->fences || !tx_first_warning(w, w->instr, WARN_WGMMA_FENCE))
        return;
    tx_warn(launch, w->instr, tx_instr_at(launch, use->write_pc), "it is written here",
            "missing wgmma.fence: an MMA by %s uses a register that was written since the last one",
            tx_who(w).text);
}

void tx_claim_registers(Warp *w, const Operand *registers, uint32_t count) {
    WgmmaState *state = w->wgmma;
    for (const Operand *operand = registers; operand < registers + count; operand++) {
        RegisterUse *use = &state->rows[operand->row];
        if (!(operand->written && use->is_result)) check_idle(w, use, operand->written);
        check_fenced(w, use);
        *use = (RegisterUse){state->issued, tx_pc(w->launch, w->instr), operand->written, 0, 0};
    }
}
