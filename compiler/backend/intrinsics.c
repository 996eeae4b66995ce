/* intrinsics.c: calls of llvm.nvvm.*. LLVM accepts a misspelled intrinsic and aborts on a misused
 * one, so each call is checked here, and its operands and result take the types that LLVM wants. */
#include "backend/codegen.h"

#include "support/text.h"

#include <llvm-c/Target.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_OVERLOADS = 4 };

typedef struct Call {
    Codegen *g;
    const char *name;
    LLVMValueRef callee;
} Call;

static _Noreturn void refuse(const Call *call, const char *why) {
    tx_internal(call->g->job, call->g->loc, "llvm.nvvm.%s %s", call->name, why);
}

static bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static void check_arch(const Call *call) {
    const Target *target = call->g->kernel->target;
    if ((starts_with(call->name, "wgmma.") && !target->has_wgmma) ||
        (starts_with(call->name, "tcgen05.") && !target->has_tmem) ||
        (starts_with(call->name, "clusterlaunchcontrol.") && !target->has_launch_control))
        refuse(call, "is not on this architecture");
}

/* ---- The declaration ---- */

/* One part of an overloaded name: p3, f32 or v2f16. */
static LLVMTypeRef overload_type(const Call *call, const char *part) {
    Codegen *g = call->g;
    char *rest;
    DType dtype;
    if (part[0] == 'p')
        return LLVMPointerTypeInContext(g->context, (unsigned)strtol(part + 1, NULL, 10));
    if (part[0] == 'v') {
        unsigned lanes = (unsigned)strtol(part + 1, &rest, 10);
        return LLVMVectorType(overload_type(call, rest), lanes);
    }
    if (!tx_dtype_named(part, &dtype)) refuse(call, "has a type that is not known");
    return tx_llvm_type(g, dtype);
}

/* Without a suffix, an overloaded intrinsic takes a pointer: to shared memory if it moves a matrix.
 */
static size_t overload_types(const Call *call, unsigned id, const char *full, LLVMTypeRef *types) {
    size_t stem, count = 0;
    free(LLVMIntrinsicCopyOverloadedName2(call->g->machine->module, id, NULL, 0, &stem));
    const char *suffix = full[stem] ? full + stem : strstr(full, "matrix") ? ".p3" : ".p0";
    while (*suffix && count < MAX_OVERLOADS) {
        size_t length = strcspn(++suffix, ".");
        types[count++] = overload_type(call, tx_substring(call->g->job, suffix, length));
        suffix += length;
    }
    return count;
}

static LLVMAttributeRef find_attribute(const Call *call, LLVMAttributeIndex index,
                                       const char *name) {
    return LLVMGetEnumAttributeAtIndex(call->callee, index, tx_attribute_kind(name));
}

/* Some barrier operations are declared to touch only their operand, which would let LLVM move
 * other accesses across them. Whatever writes memory is taken to touch all of it. */
static void widen_effects(const Call *call) {
    const uint64_t write_bits = 0xaaaaaaaa; /* two bits for each kind of memory: read, write */
    LLVMAttributeRef memory = find_attribute(call, LLVMAttributeFunctionIndex, "memory");
    if (memory && (LLVMGetEnumAttributeValue(memory) & write_bits))
        LLVMRemoveEnumAttributeAtIndex(call->callee, LLVMAttributeFunctionIndex,
                                       tx_attribute_kind("memory"));
}

static void declare(Call *call) {
    const char *full = tx_format(call->g->job, "llvm.nvvm.%s", call->name);
    unsigned id = LLVMLookupIntrinsicID(full, strlen(full));
    if (!id) refuse(call, "does not exist");
    check_arch(call);
    LLVMTypeRef types[MAX_OVERLOADS];
    size_t count = LLVMIntrinsicIsOverloaded(id) ? overload_types(call, id, full, types) : 0;
    call->callee = LLVMGetIntrinsicDeclaration(call->g->machine->module, id, types, count);
    widen_effects(call);
}

/* ---- Operands and results ---- */

static int type_bytes(const Codegen *g, LLVMTypeRef type) {
    return (int)LLVMStoreSizeOfType(LLVMGetModuleDataLayout(g->machine->module), type);
}

static bool is_kind(LLVMTypeRef type, LLVMTypeKind kind) {
    return LLVMGetTypeKind(type) == kind;
}

/* Takes from the front of `rest` what makes one parameter: one integer, of any width, for an
 * integer or a pointer; else as many lanes as fill it. */
static LLVMValueRef take_argument(const Call *call, Value *rest, bool is_vector, LLVMTypeRef type) {
    Codegen *g = call->g;
    int lane_bytes = tx_dtype_bytes(rest->dtype), bytes = type_bytes(g, type);
    bool is_pointer = is_kind(type, LLVMPointerTypeKind);
    bool resizes = !tx_is_float(rest->dtype) &&
                   (is_pointer || is_kind(type, LLVMIntegerTypeKind)) &&
                   (!is_vector || lane_bytes >= bytes);
    int lanes = resizes ? 1 : bytes / lane_bytes;
    if (!resizes && (is_pointer || bytes % lane_bytes != 0 || lanes > rest->lanes))
        refuse(call, "has an operand of the wrong type");
    LLVMValueRef x = tx_join_lanes(g, *rest, 0, lanes);
    *rest = tx_slice_value(*rest, lanes, rest->lanes - lanes);

    if (!resizes) return LLVMBuildBitCast(g->ir, x, type, "");
    if (is_pointer) return LLVMBuildIntToPtr(g->ir, x, type, "");
    if (LLVMGetIntTypeWidth(type) == 1)
        return LLVMBuildICmp(g->ir, LLVMIntNE, x, tx_int_like(x, 0), "");
    return LLVMBuildIntCast2(g->ir, x, type, tx_is_signed(rest->dtype), "");
}

static LLVMValueRef *gather_arguments(const Call *call, const Expr *e) {
    Codegen *g = call->g;
    unsigned count = LLVMCountParams(call->callee), taken = 0;
    LLVMValueRef *args = NEW_ARRAY(g->job, LLVMValueRef, count + 1);
    for (int k = 1; k < e->count; k++) {
        Value rest = tx_generate_expr(g, e->args[k]);
        for (bool is_vector = rest.lanes > 1; rest.lanes > 0; taken++) {
            if (taken == count) refuse(call, "has too many operands");
            if (find_attribute(call, taken + 1, "noundef")) rest = tx_settle(g, rest);
            LLVMTypeRef type = LLVMTypeOf(LLVMGetParam(call->callee, taken));
            args[taken] = take_argument(call, &rest, is_vector, type);
            if (find_attribute(call, taken + 1, "immarg") && !LLVMIsAConstantInt(args[taken]))
                refuse(call, "needs a constant operand");
        }
    }
    if (taken != count) refuse(call, "has too few operands");
    return args;
}

/* Appends a result, or one of its fields, as lanes of `result`. With `resizes`, each integer or
 * pointer makes one lane whatever its width. */
static int add_lanes(const Call *call, LLVMValueRef field, bool resizes, Value result, int done) {
    Codegen *g = call->g;
    LLVMTypeRef lane_type = tx_llvm_type(g, result.dtype), type = LLVMTypeOf(field);
    bool is_pointer = is_kind(type, LLVMPointerTypeKind);
    resizes = resizes && (is_pointer || is_kind(type, LLVMIntegerTypeKind));
    int lane_bytes = tx_dtype_bytes(result.dtype), bytes = type_bytes(g, type);
    int lanes = resizes ? 1 : bytes / lane_bytes;
    if (done + lanes > result.lanes || (!resizes && bytes % lane_bytes != 0))
        refuse(call, "has a result of another type");
    if (!resizes)
        field = LLVMBuildBitCast(
            g->ir, field, lanes > 1 ? LLVMVectorType(lane_type, (unsigned)lanes) : lane_type, "");
    else if (is_pointer)
        field = LLVMBuildPtrToInt(g->ir, field, lane_type, "");
    else
        field = LLVMBuildIntCast2(g->ir, field, lane_type, false, "");
    return done + tx_split_lanes(g, field, &result.lane[done]);
}

static Value gather_result(const Call *call, LLVMValueRef returned, Type wanted) {
    Codegen *g = call->g;
    LLVMTypeRef type = LLVMTypeOf(returned);
    if (is_kind(type, LLVMVoidTypeKind)) refuse(call, "has no result");
    int count = is_kind(type, LLVMStructTypeKind)   ? (int)LLVMCountStructElementTypes(type)
                : is_kind(type, LLVMVectorTypeKind) ? (int)LLVMGetVectorSize(type)
                                                    : 1;
    LLVMValueRef *fields = NEW_ARRAY(g->job, LLVMValueRef, count);
    tx_split_lanes(g, returned, fields);

    Value result = tx_new_value(g, wanted.dtype, wanted.lanes);
    bool resizes = count == wanted.lanes && !tx_is_float(wanted.dtype);
    int done = 0;
    if (is_kind(type, LLVMVectorTypeKind) && count > wanted.lanes)
        done = add_lanes(call, returned, false, result, 0);
    else
        for (int i = 0; i < count; i++) done = add_lanes(call, fields[i], resizes, result, done);
    if (done != result.lanes) refuse(call, "has a result of another size");
    return result;
}

Value tx_generate_intrinsic(Codegen *g, const Expr *e) {
    Call call = {.g = g, .name = e->args[0]->string};
    declare(&call);
    LLVMValueRef *args = gather_arguments(&call, e);
    LLVMValueRef returned = LLVMBuildCall2(g->ir, LLVMGlobalGetValueType(call.callee), call.callee,
                                           args, LLVMCountParams(call.callee), "");
    /* LLVM does not declare the MMAs convergent. What it may speculate, such as reading the
     * thread's index, involves no other thread. */
    if (!find_attribute(&call, LLVMAttributeFunctionIndex, "speculatable"))
        tx_add_attribute(g, returned, LLVMAttributeFunctionIndex, "convergent", 0);
    return e->type.dtype == DT_VOID ? (Value){0} : gather_result(&call, returned, e->type);
}
