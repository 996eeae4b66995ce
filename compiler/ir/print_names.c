/* print_names.c: the names of printed source. Each is unique where it is seen, and none hides a
 * builtin, bar those that callers know: kernels, parameters and dimensions. A kernel that needs a
 * builtin which one of those hides takes it back from the top of the file:
 *
 *   builtin_copy = copy
 *
 *   @kernel
 *   def copy(X: f32[64], max: f32[64]):
 *       max2 = max
 *       copy = builtin_copy */
#include <ctype.h>
#include <string.h>

#include "ir/printer.h"
#include "layout/named.h"

enum { NAME_BUCKETS = 1024, MAX_STEM_BYTES = 100 };

typedef struct Name {
    const char *text;
    bool is_taken, is_builtin;
    bool is_given; /* to a kernel, a parameter or a dimension */
    int last_suffix;
    struct Name *next;
} Name;

typedef struct Names {
    Name *buckets[NAME_BUCKETS];
    VEC(Name *) in_scope;
} Names;

static Name *find_name(Printer *p, const char *text) {
    unsigned hash = 0;
    for (const char *c = text; *c; c++) hash = hash * 31 + (unsigned char)*c;
    Name **link = &p->names->buckets[hash % NAME_BUCKETS];
    while (*link && strcmp((*link)->text, text) != 0) link = &(*link)->next;
    if (!*link) {
        *link = NEW(p->b.job, Name);
        **link = (Name){.text = text, .last_suffix = 1};
    }
    return *link;
}

static void reserve(Printer *p, const char *builtin) {
    Name *name = find_name(p, builtin);
    name->is_taken = name->is_builtin = true;
}

/* A printed name must not hide a builtin that the printed kernel may call. */
static void reserve_builtins(Printer *p) {
    static const char *const others[] = {
        "TileLayout",       "ComposeLayout", "arch", "each",      "full",      "inf",
        "launch",           "nan",           "one",  "pipelined", "range",     "role",
        "sm_count",         "thread",        "warp", "warpgroup", "workspace", "region",
        "resident_clusters"};
    static const char *const keywords[] = {
        "False", "None",  "True",     "_",     "and",    "as",   "assert", "async",  "await",
        "break", "class", "continue", "def",   "del",    "elif", "else",   "except", "finally",
        "for",   "from",  "global",   "if",    "import", "in",   "is",     "lambda", "nonlocal",
        "not",   "or",    "pass",     "raise", "return", "try",  "while",  "with",   "yield"};
    for (int i = 0; i < TX_COUNT(keywords); i++) find_name(p, keywords[i])->is_taken = true;
    for (int i = 0; i < TX_COUNT(others); i++) reserve(p, others[i]);
    for (Op op = OP_ARANGE; op < OP_COUNT; op++) {
        const OpInfo *info = tx_op_info(op);
        if (info->form == FORM_CALL || info->form == FORM_SPECIAL) reserve(p, info->spelling);
    }
    for (DType dtype = DT_BOOL; dtype < DT_COUNT; dtype++) reserve(p, tx_dtype_name(dtype));
    for (Space space = SPACE_SHARED; space <= SPACE_NAMED_BARRIER; space++)
        reserve(p, tx_space_name(space));
    for (int i = 0; tx_named_layout_at(i); i++) reserve(p, tx_named_layout_at(i)->name);
}

static const char *unique_name(Printer *p, const char *hint) {
    char *stem = tx_format(p->b.job, "%s%.*s", isdigit((unsigned char)*hint) || !*hint ? "_" : "",
                           MAX_STEM_BYTES, hint);
    for (char *c = stem; *c; c++)
        if ((unsigned char)*c >= 0x80 || !isalnum((unsigned char)*c)) *c = '_';
    Name *first = find_name(p, stem);
    Name *name = first;
    const char *format = isdigit((unsigned char)stem[strlen(stem) - 1]) ? "%s_%d" : "%s%d";
    while (name->is_taken)
        name = find_name(p, tx_format(p->b.job, format, stem, ++first->last_suffix));
    name->is_taken = true;
    VEC_PUSH(p->b.job, &p->names->in_scope, name);
    return name->text;
}

const char *tx_name_var(Printer *p, const Var *var) {
    return p->var_names.at[var->id] = unique_name(p, var->name);
}

const char *tx_name_buffer(Printer *p, const Buffer *buffer) {
    return p->buffer_names.at[buffer->id] = unique_name(p, buffer->name);
}

int tx_count_names(const Printer *p) {
    return p->names->in_scope.count;
}

void tx_release_names(Printer *p, int keep) {
    while (p->names->in_scope.count > keep) {
        Name *name = p->names->in_scope.at[--p->names->in_scope.count];
        name->is_taken = false;
        name->last_suffix = 1;
    }
}

void tx_begin_names(Printer *p) {
    Job *job = p->b.job;
    const Kernel *kernel = p->b.kernel;
    p->names = NEW(job, Names);
    while (p->var_names.count < kernel->var_count) VEC_PUSH(job, &p->var_names, NULL);
    while (p->buffer_names.count < kernel->buffers.count) VEC_PUSH(job, &p->buffer_names, NULL);
    reserve_builtins(p);
}

static void take_given(Printer *p, const char *text) {
    Name *name = find_name(p, text);
    if (name->is_builtin && !name->is_given) VEC_PUSH(p->b.job, &p->hidden, text);
    name->is_taken = name->is_given = true;
}

void tx_take_given_names(Printer *p, Kernel *const *kernels, int count) {
    const Kernel *kernel = p->b.kernel;
    for (int i = 0; i < count; i++)
        if (find_name(p, kernels[i]->name)->is_builtin) take_given(p, kernels[i]->name);
    for (int i = 0; i < kernel->dimensions.count; i++)
        take_given(p, kernel->dimensions.at[i]->name);
    for (const Parameter *at = kernel->parameters.at; at != VEC_END(&kernel->parameters); at++)
        take_given(p, at->tensor ? at->tensor->name : at->scalar->name);
    for (int i = 0; i < p->hidden.count; i++)
        find_name(p, tx_builtin_alias(p->b.job, p->hidden.at[i]))->is_taken = true;
}

const char *tx_builtin_alias(Job *job, const char *builtin) {
    return tx_format(job, "builtin_%s", builtin);
}

const char *tx_rename_given(Printer *p, const char *text) {
    const Kernel *kernel = p->b.kernel;
    for (int i = 0; i < kernel->dimensions.count; i++)
        if (strcmp(kernel->dimensions.at[i]->name, text) == 0)
            return tx_name_var(p, kernel->dimensions.at[i]);
    for (const Parameter *at = kernel->parameters.at; at != VEC_END(&kernel->parameters); at++)
        if (strcmp(at->tensor ? at->tensor->name : at->scalar->name, text) == 0)
            return at->tensor ? tx_name_buffer(p, at->tensor) : tx_name_var(p, at->scalar);
    return NULL;
}
