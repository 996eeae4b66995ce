/* machine.c: sets LLVM up, runs its optimiser and its code generator, and contains its failures. */
#include "backend/machine.h"

#include "support/text.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/Core.h>
#include <llvm-c/DebugInfo.h>
#include <llvm-c/ErrorHandling.h>
#include <llvm-c/Support.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#define TRIPLE "nvptx64-nvidia-cuda"

/* A kernel is one function whose schedule is already chosen. Nothing here threads jumps, unswitches
 * or vectorises, so barriers and MMAs stay where lowering put them. Loops with a small constant
 * trip count are unrolled, which can bring a local array into registers. */
static const char PIPELINE[] =
    "function(mem2reg,early-cse,adce,simplifycfg,instcombine<no-verify-fixpoint>,"
    "loop-mssa(loop-rotate,licm),loop(loop-unroll-full),sroa,"
    "early-cse<memssa>,adce,simplifycfg)";

/* ---- Failures ---- */

static void record_problem(Machine *machine, const char *text) {
    if (!machine->problem[0]) snprintf(machine->problem, sizeof machine->problem, "%s", text);
}

static void on_diagnostic(LLVMDiagnosticInfoRef info, void *machine) {
    if (LLVMGetDiagInfoSeverity(info) != LLVMDSError) return;
    char *text = LLVMGetDiagInfoDescription(info);
    record_problem(machine, text);
    LLVMDisposeMessage(text);
}

typedef struct Guard {
    Machine *machine;
    jmp_buf escape;
} Guard;

/* LLVM's handler takes no context. */
static _Thread_local Guard *active_guard;

/* LLVM ends the process when this returns. The backend checks what it hands over, so only a bug
 * leads here; jumping over LLVM's frames then costs their memory, and spares the host. */
static void on_fatal_error(const char *reason) {
    if (!active_guard) return;
    record_problem(active_guard->machine, reason);
    longjmp(active_guard->escape, 1);
}

static bool survives(Guard *guard, void (*step)(Machine *)) {
    if (setjmp(guard->escape)) return false;
    step(guard->machine);
    return true;
}

static void run_guarded(Job *job, Machine *machine, void (*step)(Machine *)) {
    Guard guard = {.machine = machine};
    active_guard = &guard;
    bool is_intact = survives(&guard, step);
    active_guard = NULL;
    if (is_intact && !machine->problem[0]) return;

    Machine failed = *machine;
    if (!is_intact) *machine = (Machine){0}; /* half-changed, so not safe to free */
    tx_internal(job, (Loc){0}, "LLVM: %s", failed.problem);
}

/* ---- Life cycle ---- */

static void set_up_llvm(void) {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
    /* These have no other switch, and this copy of LLVM is the library's own. */
    const char *const options[] = {
        "tirxc",
        "-nvptx-short-ptr", /* 32-bit pointers to shared memory */
        "-disable-lsr", /* it keeps a 64-bit pointer for each access in a loop; ptxas does better */
        /* In a function of fewer blocks, CodeGenPrepare starts over after most of its changes. */
        "-cgpp-huge-func=500",
    };
    LLVMParseCommandLineOptions(TX_COUNT(options), options, NULL);
    LLVMInstallFatalErrorHandler(on_fatal_error);
}

static void drop_message(Machine *machine) {
    LLVMDisposeMessage(machine->message);
    machine->message = NULL;
}

void tx_machine_release(Machine *machine) {
    drop_message(machine);
    if (machine->output) LLVMDisposeMemoryBuffer(machine->output);
    if (machine->pass_options) LLVMDisposePassBuilderOptions(machine->pass_options);
    if (machine->debug) LLVMDisposeDIBuilder(machine->debug);
    if (machine->builder) LLVMDisposeBuilder(machine->builder);
    if (machine->module) LLVMDisposeModule(machine->module);
    if (machine->target) LLVMDisposeTargetMachine(machine->target);
    if (machine->context) LLVMContextDispose(machine->context);
    *machine = (Machine){0};
}

void tx_machine_open(Job *job, Machine *machine, const Target *target) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, set_up_llvm);
    tx_machine_release(machine);

    LLVMTargetRef nvptx;
    if (LLVMGetTargetFromTriple(TRIPLE, &nvptx, &machine->message))
        tx_internal(job, (Loc){0}, "LLVM: %s", machine->message);
    machine->target =
        LLVMCreateTargetMachine(nvptx, TRIPLE, target->name, "+ptx88", LLVMCodeGenLevelDefault,
                                LLVMRelocDefault, LLVMCodeModelDefault);
    machine->context = LLVMContextCreate();
    LLVMContextSetDiagnosticHandler(machine->context, on_diagnostic, machine);
    machine->module = LLVMModuleCreateWithNameInContext("tirxc", machine->context);
    LLVMSetTarget(machine->module, TRIPLE);
    LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(machine->target);
    LLVMSetModuleDataLayout(machine->module, layout);
    LLVMDisposeTargetData(layout);
    machine->builder = LLVMCreateBuilderInContext(machine->context);
    machine->debug = LLVMCreateDIBuilderDisallowUnresolved(machine->module);
    machine->pass_options = LLVMCreatePassBuilderOptions();
}

/* ---- Steps ---- */

static void optimize(Machine *machine) {
    LLVMDIBuilderFinalize(machine->debug);
    if (LLVMVerifyModule(machine->module, LLVMReturnStatusAction, &machine->message)) {
        record_problem(machine, machine->message);
        return;
    }
    drop_message(machine);
    LLVMErrorRef error =
        LLVMRunPasses(machine->module, PIPELINE, machine->target, machine->pass_options);
    if (!error) return;
    char *text = LLVMGetErrorMessage(error);
    record_problem(machine, text);
    LLVMDisposeErrorMessage(text);
}

void tx_machine_optimize(Job *job, Machine *machine) {
    run_guarded(job, machine, optimize);
}

const char *tx_machine_print(Job *job, Machine *machine) {
    machine->message = LLVMPrintModuleToString(machine->module);
    return tx_substring(job, machine->message, strlen(machine->message));
}

static void emit_ptx(Machine *machine) {
    if (LLVMTargetMachineEmitToMemoryBuffer(machine->target, machine->module, LLVMAssemblyFile,
                                            &machine->message, &machine->output))
        record_problem(machine, machine->message);
}

const char *tx_machine_emit_ptx(Job *job, Machine *machine) {
    run_guarded(job, machine, emit_ptx);
    return tx_substring(job, LLVMGetBufferStart(machine->output),
                        LLVMGetBufferSize(machine->output));
}
