/* frontend.c: a libFuzzer target for .tirx source. Any text must end in located errors, or in
 * kernels that print as source that is accepted again and that get through every pass before LLVM.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "elaborate/elaborate.h"
#include "ir/print.h"
#include "ir/verify.h"
#include "pipeline.h"

typedef struct Input {
    Job *job;
    const char *text;
    size_t size;
    const Target *target;
    bool is_reading_back;
} Input;

/* Imports find nothing under a path that is no folder, bar the standard library. */
static Program elaborate(const Input *input, const char *text, size_t size) {
    Job *job = input->job;
    ElaborateOptions options = {.target = input->target};
    return tx_elaborate(job, tx_source(job, "/dev/null/input.tirx", text, size, false), &options);
}

static void compile(void *context) {
    Input *input = context;
    Program program = elaborate(input, input->text, input->size);
    input->is_reading_back = true;
    for (int i = 0; i < program.kernels.count; i++) {
        tx_verify(program.kernels.at[i], "elaborate");
        const char *printed = tx_print_kernels(input->job, &program.kernels.at[i], 1);
        elaborate(input, printed, strlen(printed));
    }
    input->is_reading_back = false;
    for (int i = 0; i < program.kernels.count; i++)
        tx_run_passes(program.kernels.at[i], &(PassOptions){0});
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Job job = {0};
    Input input = {&job, (const char *)data, size, tx_target_at(size % 2 ? 0 : 1), false};
    bool is_done = tx_try(&job, compile, &input);

    bool is_sound = is_done || (job.status <= JOB_TOO_LARGE && job.diagnostics.count > 0);
    for (int i = 0; i < job.diagnostics.count; i++) {
        const Diagnostic *diagnostic = &job.diagnostics.at[i];
        const char *report = tx_render_diagnostic(&job, diagnostic);
        /* Unrolled and printed, a kernel may pass a limit that its source did not. */
        bool is_excused = !input.is_reading_back || diagnostic->severity != SEVERITY_ERROR ||
                          strstr(diagnostic->message, "the limit of");
        is_sound = is_sound && diagnostic->loc.source && is_excused;
        if (!is_sound) fputs(report, stderr);
    }
    if (!is_sound) abort();
    tx_job_free(&job);
    return 0;
}
