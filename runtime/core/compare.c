/* compare.c: runs each kernel in the sandbox and holds its outputs against a reference's; then has
 * those that agree timed.
 *
 * The reference is the first kernel that runs, until one writes all that it does and more. Then it
 * is the old reference that has gaps, and the kernels so far are judged again by the new one. */
#include "compare.h"

#include "agreement.h"
#include "gaps.h"
#include "module.h"

#include <stdlib.h>

enum { REFERENCE, LATEST };

typedef struct {
    const Contest *contest;
    tirx_trial *reference;
    Spans outputs[PLAN_MAX_PARAMS]; /* those that are compared */
    size_t params[PLAN_MAX_PARAMS], count;
} Judge;

tirx_error *tx_report_progress(const Contest *contest, const char *step, size_t done,
                               size_t total) {
    if (!contest->progress || !contest->progress(contest->user, step, done, total)) return NULL;
    return tx_fail(TIRX_ERR_STOPPED, "the comparison was stopped");
}

/* ---- Running ---- */

static tirx_error *fetch(const Judge *judge, size_t output, char **span) {
    if (!*span) *span = malloc(judge->outputs[output].tensor->span_bytes);
    return *span ? tx_sandbox_fetch(&judge->contest->sandbox, judge->params[output], *span)
                 : tx_fail_no_memory();
}

static tirx_error *list_outputs(Judge *judge) {
    const Sandbox *sandbox = &judge->contest->sandbox;
    const Plan *plan = judge->contest->trials[0].kernel->plans[0];
    TRY(tx_sandbox_reset(sandbox, true, NULL));
    for (size_t i = 0; i < sandbox->count; i++) {
        const SandboxTensor *tensor = &sandbox->tensors[i];
        if (!tx_sandbox_is_output(sandbox, i) || tensor->may_differ) continue;
        size_t output = judge->count++;
        judge->params[output] = i;
        judge->outputs[output] = (Spans){&plan->params[i], &tensor->original,
                                         .is_in_place = tensor->access & (TIRX_READ | TIRX_ATOMIC)};
        TRY(fetch(judge, output, &judge->outputs[output].start));
    }
    return NULL;
}

/* A refusal stays with the trial. A fault ends the contest too, since a GPU's context is lost. */
static tirx_error *run(const Judge *judge, tirx_trial *trial) {
    const Sandbox *sandbox = &judge->contest->sandbox;
    trial->error =
        tirx_device_run(judge->contest->device, trial->kernel, sandbox->args, sandbox->count);
    if (tirx_error_status(trial->error) != TIRX_ERR_FAULT) return NULL;
    return tx_fail(TIRX_ERR_FAULT, "%s", tirx_error_message(trial->error));
}

static tirx_error *run_first(Judge *judge, tirx_trial *trial, int side) {
    TRY(tx_sandbox_reset(&judge->contest->sandbox, true, NULL));
    TRY(run(judge, trial));
    for (size_t i = 0; i < judge->count && !trial->error; i++)
        TRY(fetch(judge, i, &judge->outputs[i].first[side]));
    return NULL;
}

static tirx_error *run_second(Judge *judge, tirx_trial *trial, int side) {
    const Sandbox *sandbox = &judge->contest->sandbox;
    TRY(tx_sandbox_reset(sandbox, true, NULL));
    for (size_t i = 0; i < judge->count; i++)
        if (judge->outputs[i].is_probed)
            TRY(tx_sandbox_store(sandbox, judge->params[i], judge->outputs[i].probe));
    TRY(run(judge, trial));
    if (trial->error) /* it took these arguments before */
        return tx_fail(tirx_error_status(trial->error), "%s", tirx_error_message(trial->error));
    for (size_t i = 0; i < judge->count; i++)
        if (judge->outputs[i].is_probed) TRY(fetch(judge, i, &judge->outputs[i].second[side]));
    return NULL;
}

static tirx_error *probe(Judge *judge, tirx_trial *trial) {
    bool has_doubts = false;
    for (size_t i = 0; i < judge->count; i++) {
        if (!tx_make_probe(&judge->outputs[i])) return tx_fail_no_memory();
        has_doubts |= judge->outputs[i].is_probed;
    }
    if (!has_doubts) return NULL;
    TRY(run_second(judge, judge->reference, REFERENCE));
    return run_second(judge, trial, LATEST);
}

/* ---- Judging ---- */

static tirx_error *disagreement(const Judge *judge, size_t output, const char *expected) {
    const Spans *spans = &judge->outputs[output];
    return tx_check_agreement(judge->reference->kernel->plans[0], judge->params[output],
                              spans->tensor, spans->first[LATEST], expected);
}

/* In place, a kernel may keep some values on purpose, as a running maximum does, and rounding then
 * decides which. So there, gaps count only if they are all on one side. */
static int64_t find_gap(const Spans *spans, int side) {
    int64_t gap = tx_find_gap(spans, side);
    return gap >= 0 && spans->is_in_place && tx_find_gap(spans, !side) >= 0 ? -1 : gap;
}

static tirx_error *blame_gap(const Judge *judge) {
    for (const Spans *spans = judge->outputs; spans < judge->outputs + judge->count; spans++) {
        int64_t gap = find_gap(spans, LATEST);
        if (gap >= 0)
            return tx_fail_more(tx_fail_at_element(spans->param, spans->tensor, gap,
                                                   spans->first[LATEST], spans->first[REFERENCE]),
                                ", as it was left unwritten");
    }
    return NULL;
}

/* A wrong kernel may change in place what a right one leaves alone, so it must agree on the rest.
 */
static bool fills_a_gap(Judge *judge) {
    for (size_t i = 0; i < judge->count; i++) {
        Spans *spans = &judge->outputs[i];
        if (find_gap(spans, REFERENCE) < 0) continue;
        if (!spans->is_in_place) return true;
        tx_fill_gaps(spans, REFERENCE);
        tirx_error *error = disagreement(judge, i, spans->second[REFERENCE]);
        if (!error) return true;
        tirx_error_free(error);
    }
    return false;
}

static void make_reference(Judge *judge, tirx_trial *trial) {
    judge->reference = trial;
    for (Spans *spans = judge->outputs; spans < judge->outputs + judge->count; spans++) {
        char *spare = spans->first[REFERENCE];
        spans->first[REFERENCE] = spans->first[LATEST];
        spans->first[LATEST] = spare;
    }
}

static tirx_error *check_trial(Judge *judge, tirx_trial *trial) {
    TRY(run_first(judge, trial, LATEST));
    if (trial->error) return NULL;
    if (judge->reference) {
        TRY(probe(judge, trial));
        if ((trial->error = blame_gap(judge))) return NULL;
    }
    if (!judge->reference || (trial > judge->reference && fills_a_gap(judge))) {
        make_reference(judge, trial);
        return NULL;
    }
    for (size_t i = 0; i < judge->count && !trial->error; i++)
        trial->error = disagreement(judge, i, judge->outputs[i].first[REFERENCE]);
    return NULL;
}

static tirx_error *judge_trials(Judge *judge) {
    const Contest *contest = judge->contest;
    size_t count = contest->trial_count;
    TRY(list_outputs(judge));
    for (size_t i = 0; i < count; i++) {
        TRY(tx_report_progress(contest, "checking", i, count));
        TRY(check_trial(judge, &contest->trials[i]));
    }
    for (tirx_trial *trial = contest->trials; judge->reference && trial < judge->reference;
         trial++) {
        if (trial->error && tirx_error_status(trial->error) != TIRX_ERR_SOURCE) continue;
        TRY(tx_report_progress(contest, "checking", count - 1, count));
        tirx_error_free(trial->error);
        trial->error = NULL;
        TRY(check_trial(judge, trial));
    }
    return tx_report_progress(contest, "checking", count, count);
}

static tirx_error *check_trials(const Contest *contest) {
    Judge judge = {.contest = contest};
    tirx_error *error = judge_trials(&judge);
    for (Spans *spans = judge.outputs; spans < judge.outputs + judge.count; spans++) {
        char *all[] = {spans->start, spans->first[0],  spans->first[1],
                       spans->probe, spans->second[0], spans->second[1]};
        for (size_t i = 0; i < sizeof all / sizeof *all; i++) free(all[i]);
    }
    return error;
}

static tirx_error *hold_contest(Contest *contest, const tirx_arg *args) {
    Sandbox *sandbox = &contest->sandbox;
    const Driver *driver = sandbox->driver;
    for (size_t t = 0; t < contest->trial_count; t++) {
        const Plan *plan = contest->trials[t].kernel->plans[0];
        for (size_t i = 0; i < sandbox->count && i < plan->param_count; i++) {
            sandbox->tensors[i].access |= plan->params[i].access;
            sandbox->tensors[i].may_differ |= plan->params[i].may_differ;
        }
    }
    if (!driver->simulated)
        TRY(tx_driver_check(driver, driver->cuCtxSynchronize(), "wait for the GPU's earlier work"));
    TRY(tx_sandbox_fill(sandbox, contest->trials[0].kernel->plans[0], args));
    TRY(check_trials(contest));
    return driver->simulated ? NULL : tx_time_trials(contest);
}

tirx_error *tx_compare(Contest *contest, const tirx_arg *args) {
    Sandbox *sandbox = &contest->sandbox;
    CUdevice handle = 0;
    if (!sandbox->driver->simulated)
        TRY(tx_enter_primary(sandbox->driver, sandbox->ordinal, &handle));
    tirx_error *error = hold_contest(contest, args);
    tx_sandbox_free(sandbox);
    if (!sandbox->driver->simulated) tx_leave_primary(sandbox->driver, handle);
    return error;
}
