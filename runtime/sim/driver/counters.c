/* counters.c: sum a launch's counters by source line, and keep them for the thread that launched.
 */
#include <pthread.h>
#include <stdlib.h>

#include "driver/driver.h"

typedef struct {
    size_t count;
    tirx_sim_line_counters lines[]; /* the file names follow them */
} Table;

static pthread_once_t key_once = PTHREAD_ONCE_INIT;
static pthread_key_t key;

static void make_key(void) {
    pthread_key_create(&key, free);
}

static Table *latest_table(void) {
    pthread_once(&key_once, make_key);
    return pthread_getspecific(key);
}

const tirx_sim_line_counters *tirx_sim_counters(size_t index) {
    const Table *table = latest_table();
    return table && index < table->count ? &table->lines[index] : NULL;
}

static _Thread_local uint64_t float_operations;

uint64_t *tx_restart_float_operations(void) {
    float_operations = 0;
    return &float_operations;
}

uint64_t tirx_sim_float_operations(void) {
    return float_operations;
}

static int compare_lines(const void *left, const void *right) {
    const tirx_sim_line_counters *a = left, *b = right;
    int order = strcmp(a->file, b->file);
    return order ? order : (a->line > b->line) - (a->line < b->line);
}

static void merge_equal_lines(Table *table) {
    qsort(table->lines, table->count, sizeof *table->lines, compare_lines);
    size_t kept = 0;
    for (const tirx_sim_line_counters *line = table->lines; line < table->lines + table->count;
         line++) {
        if (!kept || compare_lines(&table->lines[kept - 1], line) != 0) {
            table->lines[kept++] = *line;
            continue;
        }
        tirx_sim_line_counters *sum = &table->lines[kept - 1];
        sum->instructions += line->instructions;
        sum->global_read_bytes += line->global_read_bytes;
        sum->global_written_bytes += line->global_written_bytes;
        sum->shared_read_bytes += line->shared_read_bytes;
        sum->shared_written_bytes += line->shared_written_bytes;
        sum->bank_conflicts += line->bank_conflicts;
        sum->mma_flops += line->mma_flops;
    }
    table->count = kept;
}

/* The names are copied, since the module may be unloaded before the counters are read. */
static void keep_names(Table *table, char *room) {
    const char *last = NULL;
    for (tirx_sim_line_counters *line = table->lines; line < table->lines + table->count; line++) {
        if (!last || strcmp(last, line->file) != 0) {
            last = room;
            room = stpcpy(room, line->file) + 1;
        }
        line->file = last;
    }
}

void tx_publish_counters(const Kernel *kernel, const tirx_sim_line_counters *counters) {
    const Module *module = kernel->module;
    Phrase ptx_name = tx_phrase("%s.ptx", kernel->name);
    size_t name_bytes = sizeof ptx_name;
    for (uint32_t i = 0; i < module->files.count; i++)
        name_bytes += strlen(module->files.items[i].name) + 1;
    free(latest_table());
    Table *table =
        calloc(1, sizeof *table + kernel->code.count * sizeof *table->lines + name_bytes);
    pthread_setspecific(key, table);
    if (!table) return;

    for (uint32_t pc = 0; pc < kernel->code.count; pc++) {
        if (!counters[pc].instructions) continue;
        const Instr *in = &kernel->code.items[pc];
        const char *file = tx_source_file(module, in);
        tirx_sim_line_counters *line = &table->lines[table->count++];
        *line = counters[pc];
        line->file = file ? file : ptx_name.text;
        line->line = file ? in->source.line : in->ptx_line;
    }
    merge_equal_lines(table);
    keep_names(table, (char *)(table->lines + kernel->code.count));
}
