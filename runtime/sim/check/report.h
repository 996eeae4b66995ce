/* report.h: faults and warnings, in the terms of the kernel's author. */
#ifndef SIM_REPORT_H
#define SIM_REPORT_H

#include "check/unwritten.h"
#include "check/warnings.h"

/* "role load (warp 0 of CTA 3)" */
Phrase tx_who(const Warp *w);
Phrase tx_name_cta(const Cta *cta);
/* "shared buffer a, stage 1", "barrier ring.full[2]", or a byte's offset without notes. */
Phrase tx_name_shared(const Cta *cta, uint32_t offset);
Phrase tx_name_mbarrier(const Cta *cta, uint32_t offset);
/* `column` counts from the start of the kernel's allocation. */
Phrase tx_name_tmem(const Cta *cta, uint32_t column);

/* Starts a line of a report: "FILE:LINE:COLUMN: LEVEL: ". */
void tx_begin_line(Launch *launch, const Instr *in, const char *level);
PRINTF(3) void tx_note(Launch *launch, const Instr *in, const char *format, ...);

/* An error at the instruction that the warp is running. tx_begin_fault leaves room for notes. */
PRINTF(2) void tx_begin_fault(Warp *w, const char *format, ...);
PRINTF(3) _Noreturn void tx_fault(Warp *w, CUresult status, const char *format, ...);

/* The CTA has exited, or is exiting, although `user` reaches its shared memory at `in`. That is an
 * error, unless it only arrives on a barrier. */
void tx_report_early_exit(const Cta *cta, const Warp *user, const Instr *in);

/* deadlock.c */
_Noreturn void tx_report_deadlock(Launch *launch);
/* "warps 0-3, 6", with their roles. */
Phrase tx_name_warps(const Cta *cta, uint32_t warps);

#endif
