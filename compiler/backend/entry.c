/* entry.c: a kernel's function: its symbol, the arguments that its code uses, and its launch
 * bounds. */
#include "backend/codegen.h"

#include "ir/storage.h"
#include "ir/walk.h"
#include "support/numbers.h"
#include "support/text.h"

#include <string.h>

enum { TENSOR_MAP_BYTES = 128, TENSOR_MAP_ALIGNMENT = 64, TENSOR_ALIGNMENT = 16 };

/* ---- What the code uses ---- */

typedef struct Survey {
    Codegen *g;
    Stmt *stmt;
    int stmt_number;
    ExprTable seen;   /* to the last statement that has the expression */
    const Var **vars; /* by id, those fixed at launch */
    bool *maps;
} Survey;

static void note_access(Survey *survey, const Expr *e) {
    Storage *storage = &survey->g->buffers[e->args[0]->buffer->id];
    storage->last_use = survey->stmt_number;
    Type type = e->op == OP_READ ? e->type : e->args[2]->type;
    int64_t offset;
    if (tx_is_constant(e->args[1], &offset))
        storage->used_bytes =
            tx_max64(storage->used_bytes, offset + type.lanes * tx_dtype_bytes(type.dtype));
    else
        storage->is_indexed = true;
}

static bool survey_expr(void *context, Expr *e) {
    Survey *survey = context;
    void **seen = tx_table_slot(survey->g->job, &survey->seen, e);
    if (*seen == survey->stmt || (*seen && e->is_stable)) return false;
    *seen = survey->stmt;
    if (e->op == OP_VAR && e->var->kind >= VAR_PARAMETER) survey->vars[e->var->id] = e->var;
    if (e->op == OP_BUFFER) survey->g->buffers[e->buffer->id].is_used = true;
    if (e->op == OP_TENSOR_MAP) survey->maps[e->args[0]->integer] = true;
    if (e->op == OP_READ || e->op == OP_WRITE) note_access(survey, e);
    return true;
}

/* Tensor maps go first, so that their alignment wastes nothing. */
static void list_arguments(Codegen *g, Entry *entry) {
    const Kernel *kernel = g->kernel;
    Survey survey = {.g = g};
    survey.vars = NEW_ARRAY(g->job, const Var *, kernel->var_count + 1);
    survey.maps = NEW_ARRAY(g->job, bool, kernel->tensor_maps.count + 1);
    TX_EACH_STMT (s, &kernel->body) {
        survey.stmt = s;
        survey.stmt_number++;
        tx_visit_stmt(s, survey_expr, &survey);
    }

    for (int i = 0; i < kernel->tensor_maps.count; i++)
        if (survey.maps[i]) VEC_PUSH(g->job, &entry->arguments, (Argument){.map = i});
    for (int i = 0; i < kernel->parameters.count; i++) {
        const Buffer *tensor = kernel->parameters.at[i].tensor;
        if (tensor && g->buffers[tensor->id].is_used)
            VEC_PUSH(g->job, &entry->arguments, (Argument){.tensor = tensor});
    }
    for (int i = 0; i < kernel->workspaces.count; i++)
        if (g->buffers[kernel->workspaces.at[i]->id].is_used)
            VEC_PUSH(g->job, &entry->arguments, (Argument){.tensor = kernel->workspaces.at[i]});
    for (int id = 0; id < kernel->var_count; id++)
        if (survey.vars[id])
            VEC_PUSH(g->job, &entry->arguments, (Argument){.var = survey.vars[id]});
}

/* ---- The function ---- */

/* The kernel's name, which is ASCII, with `_k` before any that ptxas or the backend might use. */
static const char *symbol_for(Job *job, const char *name) {
    static const char *const reserved[] = {"A7",         "WARP_SZ", "free",   "function_name",
                                           "inlined_at", "malloc",  "vprintf"};
    bool is_reserved = name[0] == '_';
    for (int i = 0; i < TX_COUNT(reserved); i++) is_reserved |= strcmp(name, reserved[i]) == 0;
    return is_reserved ? tx_format(job, "_k%s", name) : name;
}

static void add_string_attribute(Codegen *g, LLVMAttributeIndex index, const char *name,
                                 const char *value) {
    LLVMAddAttributeAtIndex(g->function, index,
                            LLVMCreateStringAttribute(g->context, name, (unsigned)strlen(name),
                                                      value, (unsigned)strlen(value)));
}

/* A scalar arrives as its bits. */
static LLVMTypeRef argument_type(Codegen *g, const Argument *argument) {
    if (argument->var)
        return tx_llvm_type(g, tx_unsigned_of(tx_dtype_bytes(argument->var->type.dtype)));
    return LLVMPointerTypeInContext(g->context,
                                    argument->tensor ? ADDRESS_GLOBAL : ADDRESS_GENERIC);
}

bool tx_is_invariant(const Kernel *kernel, const Buffer *buffer) {
    return tx_is_constant_tensor(kernel, buffer) && !kernel->starts_early;
}

/* Other tensors are not marked noalias: LLVM would then keep their elements in registers across
 * barriers, where other threads may change them. */
static void bind_tensor(Codegen *g, const Buffer *tensor, unsigned index) {
    g->buffers[tensor->id].base = LLVMGetParam(g->function, index);
    int alignment = tensor->is_aligned ? TENSOR_ALIGNMENT : tx_dtype_bytes(tensor->dtype);
    tx_add_attribute(g, g->function, index + 1, "align", (uint64_t)alignment);
    if (!tx_is_invariant(g->kernel, tensor)) return;
    tx_add_attribute(g, g->function, index + 1, "noalias", 0);
    tx_add_attribute(g, g->function, index + 1, "readonly", 0);
}

static void bind_var(Codegen *g, const Var *var, unsigned index) {
    DType dtype = var->type.dtype;
    int bytes = tx_dtype_bytes(dtype);
    Value bits = tx_scalar_value(g, tx_unsigned_of(bytes), LLVMGetParam(g->function, index));
    g->vars[var->id] = tx_reinterpret(g, bits, dtype);
    if (var->kind == VAR_PARAMETER || var->facts.min < 0) return;
    uint64_t low = (uint64_t)var->facts.min, high = (uint64_t)var->facts.max + 1;
    LLVMAddAttributeAtIndex(g->function, index + 1,
                            LLVMCreateConstantRangeAttribute(g->context, tx_attribute_kind("range"),
                                                             8 * (unsigned)bytes, &low, &high));
}

/* Without grid_constant, taking the map's address would copy it to local memory. */
static void bind_map(Codegen *g, int map, unsigned index) {
    g->maps[map] = LLVMGetParam(g->function, index);
    LLVMTypeRef bytes = LLVMArrayType2(tx_llvm_type(g, DT_U8), TENSOR_MAP_BYTES);
    LLVMAddAttributeAtIndex(g->function, index + 1,
                            LLVMCreateTypeAttribute(g->context, tx_attribute_kind("byval"), bytes));
    tx_add_attribute(g, g->function, index + 1, "align", TENSOR_MAP_ALIGNMENT);
    add_string_attribute(g, index + 1, "nvvm.grid_constant", "");
}

static void set_launch_bounds(Codegen *g, Entry *entry) {
    const Kernel *kernel = g->kernel;
    const LLVMAttributeIndex whole = LLVMAttributeFunctionIndex;
    const int *cluster = kernel->cluster;
    add_string_attribute(g, whole, "nvvm.reqntid",
                         tx_format(g->job, "%d", kernel->warps * TX_WARP_THREADS));
    if (tx_cluster_size(kernel) > 1)
        add_string_attribute(g, whole, "nvvm.cluster_dim",
                             tx_format(g->job, "%d,%d,%d", cluster[0], cluster[1], cluster[2]));
    if (kernel->entry_registers)
        add_string_attribute(g, whole, "nvvm.maxnreg",
                             tx_format(g->job, "%d", kernel->entry_registers));
    /* ptxas sees neither dynamic shared memory nor TMEM, and would save registers for CTAs that
     * have no room. */
    if (kernel->entry_registers || kernel->tmem_columns ||
        2 * kernel->shared_bytes > kernel->target->shared_bytes)
        entry->min_ctas = 1;
    if (entry->min_ctas)
        add_string_attribute(g, whole, "nvvm.minctasm", tx_format(g->job, "%d", entry->min_ctas));
}

void tx_begin_entry(Codegen *g, Entry *entry) {
    const Kernel *kernel = g->kernel;
    g->vars = NEW_ARRAY(g->job, Value, kernel->var_count + 1);
    g->buffers = NEW_ARRAY(g->job, Storage, kernel->buffers.count + 1);
    g->maps = NEW_ARRAY(g->job, LLVMValueRef, kernel->tensor_maps.count + 1);
    entry->symbol = symbol_for(g->job, kernel->name);
    entry->arguments.count = 0;
    list_arguments(g, entry);

    unsigned count = (unsigned)entry->arguments.count;
    LLVMTypeRef *types = NEW_ARRAY(g->job, LLVMTypeRef, count + 1);
    for (unsigned i = 0; i < count; i++) types[i] = argument_type(g, &entry->arguments.at[i]);
    g->function = LLVMAddFunction(g->machine->module, entry->symbol,
                                  LLVMFunctionType(tx_llvm_type(g, DT_VOID), types, count, false));
    LLVMSetFunctionCallConv(g->function, LLVMPTXKernelCallConv);
    tx_add_attribute(g, g->function, LLVMAttributeFunctionIndex, "convergent", 0);
    tx_add_attribute(g, g->function, LLVMAttributeFunctionIndex, "nounwind", 0);
    set_launch_bounds(g, entry);
    LLVMPositionBuilderAtEnd(g->ir,
                             LLVMAppendBasicBlockInContext(g->context, g->function, "entry"));
    tx_begin_entry_lines(g, entry->symbol);

    for (unsigned i = 0; i < count; i++) {
        const Argument *argument = &entry->arguments.at[i];
        tx_add_attribute(g, g->function, i + 1, "noundef", 0);
        if (argument->tensor)
            bind_tensor(g, argument->tensor, i);
        else if (argument->var)
            bind_var(g, argument->var, i);
        else
            bind_map(g, argument->map, i);
    }
}
