/* used_loads.c: follow the registers of TMEM loads that have not been awaited.
 *
 * Hardware stalls an instruction until the loads of its operands have finished, so some kernels use
 * a register where the ISA wants tcgen05.wait::ld. Such a use is stamped by an agent of its own, so
 * that hazards.c can tell it from the wait. A mov is no use: the assembler merges its registers. */
#include "isa/tmem.h"

void tx_begin_tmem_load(Warp *w, const Operand *results, uint32_t count) {
    TensorState *state = w->tensor;
    if (!w->launch->settings->check) return;
    if (!state->load_of_row) state->load_of_row = NEW(w->arena, uint32_t, w->launch->kernel->rows);
    for (uint32_t i = 0; i < count; i++) state->load_of_row[results[i].row] = state->loads.issued;
    w->is_loading_tmem = true;
}

static void hand_on(uint32_t *load_of_row, const Instr *in) {
    uint32_t from[4], to[4], moved[4];
    unsigned count = tx_moved_rows(in, from, to);
    for (unsigned i = 0; i < count; i++) moved[i] = load_of_row[from[i]];
    for (unsigned i = 0; i < count; i++) load_of_row[to[i]] = moved[i];
}

void tx_follow_tmem_loads(Warp *w, const Instr *in) {
    TensorState *state = w->tensor;
    if (in->flags & FLAG_RENAME) {
        hand_on(state->load_of_row, in);
        return;
    }
    const Operand *end = in->operands + in->operand_count;
    uint32_t latest = 0;
    for (const Operand *operand = in->operands; operand < end; operand++)
        for (unsigned word = 0; !operand->written && word < operand->words; word++)
            latest = MAX(latest, state->load_of_row[operand->row + word]);
    for (const Operand *operand = in->operands; operand < end; operand++)
        for (unsigned word = 0; operand->written && word < operand->words; word++)
            state->load_of_row[operand->row + word] = 0;
    if (latest <= state->finished_loads) return;

    if (!state->use_agent) state->use_agent = tx_new_agent(w->cta->cluster, false);
    tx_observe(w->arena, &w->clock, state->use_agent, latest);
    state->finished_loads = latest;
    w->is_loading_tmem = latest < state->loads.issued;
}
