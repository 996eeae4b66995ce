/* gpu.c: finds the context for a launch and the kernel's code in it. */
#include "gpu.h"

#include "staging.h"

#include <stdlib.h>

static Resident *find_resident(const tirx_kernel *kernel, unsigned long long context_id) {
    Resident *resident = kernel->residents;
    while (resident && resident->context_id != context_id) resident = resident->next;
    return resident;
}

/* Threads that race here each load a copy. That wastes a little memory and needs no lock. */
static tirx_error *add_resident(tirx_kernel *kernel, const Driver *driver, Resident place,
                                Program **program) {
    Gpu gpu;
    const Plan *plan;
    TRY(tx_describe_gpu(driver, place.ordinal, &gpu));
    tirx_error *error = tx_kernel_plan(kernel, gpu.arch, &plan);
    if (error) return tx_fail_more(error, ", or run it on the simulator");
    Resident *resident = malloc(sizeof *resident);
    if (!resident) return tx_fail_no_memory();
    *resident = place;
    error = tx_program_load(&resident->program, driver, plan, gpu.sm_count);
    if (error) {
        free(resident);
        return error;
    }
    while (!atomic_compare_exchange_weak(&kernel->residents, &resident->next, resident)) continue;
    *program = &resident->program;
    return NULL;
}

/* Gives the kernel's code in the current context, or null if that is not on this GPU. */
static tirx_error *current_program(const tirx_kernel *kernel, const Driver *driver, int ordinal,
                                   Program **program) {
    Resident place = {.ordinal = ordinal};
    *program = NULL;
    if (driver->cuCtxGetCurrent(&place.context) || !place.context ||
        driver->cuCtxGetId(place.context, &place.context_id))
        return NULL;
    Resident *resident = find_resident(kernel, place.context_id);
    if (resident) {
        if (resident->ordinal == ordinal) *program = &resident->program;
        return NULL;
    }
    CUdevice current, wanted;
    if (driver->cuCtxGetDevice(&current) || driver->cuDeviceGet(&wanted, ordinal) ||
        current != wanted)
        return NULL;
    return add_resident((tirx_kernel *)kernel, driver, place, program);
}

typedef struct {
    const tirx_arg *args;
    CUstream stream;
    bool waits, copies;
    char **trace;
} Call;

static tirx_error *make_call(const tirx_kernel *kernel, Program *program, const Call *call) {
    const Driver *driver = program->driver;
    Binding binding;
    TRY(tx_bind(&binding, program->plan, call->args, program->capacity));
    binding.printer = kernel->printer;
    if (!call->waits) return tx_program_launch(program, &binding, call->stream);
    Staging staging = {.driver = driver};
    tirx_error *error = call->copies ? tx_stage_in(&staging, &binding) : NULL;
    if (!error) error = tx_program_run(program, &binding, call->trace);
    if (!error) error = tx_stage_out(&staging, &binding);
    tx_staging_free(&staging);
    return error;
}

static tirx_error *call_on_gpu(const tirx_kernel *kernel, int ordinal, const Call *call) {
    const Driver *driver;
    Program *program;
    TRY(tx_cuda_driver(&driver));
    TRY(current_program(kernel, driver, ordinal, &program));
    if (program) return make_call(kernel, program, call);

    CUdevice handle;
    TRY(tx_enter_primary(driver, ordinal, &handle));
    tirx_error *error = current_program(kernel, driver, ordinal, &program);
    if (!error)
        error = program ? make_call(kernel, program, call)
                        : tx_fail(TIRX_ERR_DEVICE, "the context of GPU %d is unusable", ordinal);
    tx_leave_primary(driver, handle);
    return error;
}

tirx_error *tx_gpu_launch(const tirx_kernel *kernel, const tirx_arg *args, int ordinal,
                          CUstream stream) {
    return call_on_gpu(kernel, ordinal, &(Call){.args = args, .stream = stream});
}

tirx_error *tx_gpu_run(const tirx_kernel *kernel, const tirx_arg *args, int ordinal, bool on_gpu,
                       char **trace) {
    return call_on_gpu(kernel, ordinal,
                       &(Call){.args = args, .waits = true, .copies = !on_gpu, .trace = trace});
}

/* A primary context that was reset or let go keeps its handle but not its ID, and took the code
 * with it. */
static void unload_resident(Resident *resident) {
    const Driver *driver = resident->program.driver;
    unsigned long long id;
    if (driver->cuCtxGetId(resident->context, &id) || id != resident->context_id ||
        driver->cuCtxPushCurrent(resident->context))
        return;
    tx_program_unload(&resident->program);
    driver->cuCtxPopCurrent(&resident->context);
}

void tx_gpu_evict(tirx_kernel *kernel) {
    for (Resident *resident = kernel->residents, *next; resident; resident = next) {
        next = resident->next;
        unload_resident(resident);
        tx_pool_free(&resident->program.pool, NULL);
        free(resident);
    }
}
