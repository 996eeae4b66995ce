/* log.c: the memory of a launch's log, and what becomes of its messages. */
#include "log.h"

#include "format/log.h"
#include "messages.h"

#include <stdlib.h>

/* A driver locks whole pages, which two launches must not share. No host has larger ones. */
enum { PAGE_BYTES = 1 << 16 };

static uint32_t log_index(const Plan *plan) {
    uint32_t index = 0;
    while (index < plan->workspace_count && plan->workspaces[index].contents != PLAN_LOG) index++;
    return index;
}

bool tx_has_log(const Plan *plan) {
    return log_index(plan) < plan->workspace_count;
}

tirx_error *tx_open_log(const Driver *driver, Binding *binding, Log *log) {
    *log = (Log){0};
    if (!tx_has_log(binding->plan)) return NULL;
    Tensor *tensor = tx_workspace(binding, log_index(binding->plan));
    if (tensor->shape[0] < LOG_FIRST_PRINT_WORD)
        return tx_fail(TIRX_ERR_MODULE, "the log of kernel '%s' is too small", binding->plan->name);
    char *memory = calloc(1, tensor->span_bytes + 2 * (size_t)PAGE_BYTES);
    if (!memory) return tx_fail_no_memory();
    void *words = memory + -(uintptr_t)memory % PAGE_BYTES;
    CUresult result =
        driver->cuMemHostRegister(words, tensor->span_bytes, CU_MEMHOSTREGISTER_DEVICEMAP);
    if (result != CUDA_SUCCESS) {
        free(memory);
        return tx_driver_check(driver, result, "show the kernel its log");
    }
    *log = (Log){memory, words, (size_t)tensor->shape[0]};
    CUdeviceptr address = 0;
    result = driver->cuMemHostGetDevicePointer(&address, words, 0);
    tensor->address = address;
    return tx_driver_check(driver, result, "show the kernel its log");
}

/* Gives the kernel's abort as an error. */
static tirx_error *deliver(Binding *binding, const Log *log) {
    Printer printer = binding->printer;
    LogEntries prints = {binding->plan, log->words + LOG_FIRST_PRINT_WORD,
                         printer.handler ? log->words[LOG_PRINT_COUNT] : 0,
                         (log->word_count - LOG_FIRST_PRINT_WORD) / LOG_ENTRY_WORDS};
    LogEntries aborts = {binding->plan, log->words + LOG_HEADER_WORDS, log->words[LOG_ABORT_COUNT],
                         LOG_ABORT_ENTRIES};
    char *printed, *aborted;
    tirx_error *error = tx_read_messages(prints, aborts, &printed, &aborted);
    if (!error && printed && printer.handler) printer.handler(printer.user, printed);
    binding->has_aborted = !error && aborted;
    if (binding->has_aborted) error = tx_fail(TIRX_ERR_FAULT, "%s", aborted);
    free(printed);
    free(aborted);
    return error;
}

tirx_error *tx_close_log(const Driver *driver, Binding *binding, Log *log, tirx_error *error) {
    if (!log->memory) return error;
    driver->cuMemHostUnregister(log->words);
    tirx_error *own = deliver(binding, log);
    free(log->memory);
    if (own) tirx_error_free(error);
    return own ? own : error;
}
