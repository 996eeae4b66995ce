/* phases.c: phases that end too soon: before their waits have looked, or their copies have landed.
 */
#include "check/phases.h"

#include "check/report.h"

/* A warp's latest wait. */
struct Sighting {
    const Warp *warp;
    const Instr *instr;
    uint32_t time;
    uint32_t mma_count; /* of its warpgroup, until then */
};

void tx_record_sighting(Warp *w, Mbarrier *barrier) {
    if (!w->launch->settings->check) return;
    uint32_t i = 0;
    while (i < barrier->sightings.count && barrier->sightings.items[i].warp != w) i++;
    Sighting *sighting = i < barrier->sightings.count ? &barrier->sightings.items[i]
                                                      : PUSH(w->arena, barrier->sightings);
    *sighting =
        (Sighting){w, w->instr, tx_known(&w->clock, w->agent).seen, tx_warpgroup(w)->mma_count};
}

void tx_check_arrival(Warp *w, const Mbarrier *barrier) {
    if (!w->launch->settings->check || barrier->phase == 0 || barrier->sightings.count ||
        !tx_first_warning(w, w->instr, WARN_UNSEEN_PHASE))
        return;
    tx_warn(
        w->launch, w->instr, NULL, NULL,
        "arrival before a wait: %s by %s comes on %s in phase %u, and no wait has seen phase %u "
        "end; either a wait is missing, or more arrive than its count of %d",
        w->instr->noun, tx_who(w).text, tx_name_mbarrier(barrier->cta, barrier->offset).text,
        barrier->phase, barrier->phase - 1, barrier->expected);
}

/* A wgmma that is known to be done has been reached by all four of its warps. */
static bool precedes(const Sighting *sighting, const Clock *clock) {
    return tx_known(clock, sighting->warp->agent).seen >= sighting->time ||
           tx_known(clock, tx_warpgroup(sighting->warp)->mma_agent).seen > sighting->mma_count;
}

void tx_check_phase_end(Warp *w, const Mbarrier *barrier) {
    Launch *launch = w->launch;
    if (launch->settings->check && barrier->bytes_in_flight)
        tx_fault(w, CUDA_ERROR_LAUNCH_FAILED,
                 "too few bytes expected: %s ends phase %u of %s, while copies still have %u bytes "
                 "to bring to it",
                 w->instr->noun, barrier->phase,
                 tx_name_mbarrier(barrier->cta, barrier->offset).text, barrier->bytes_in_flight);
    for (uint32_t i = 0; i < barrier->sightings.count; i++) {
        const Sighting *sighting = &barrier->sightings.items[i];
        if (precedes(sighting, &barrier->gathered) ||
            !tx_first_warning(sighting->warp, sighting->instr, WARN_MISSED_PHASE))
            continue;
        tx_warn(launch, sighting->instr, w->instr,
                tx_phrase("%s by %s ends that phase, and no barrier orders the two", w->instr->noun,
                          tx_who(w).text)
                    .text,
                "a wait may miss its phase: %s would hang on %s if phase %u ended before it looked",
                tx_who(sighting->warp).text, tx_name_mbarrier(barrier->cta, barrier->offset).text,
                barrier->phase);
    }
}
