/* sink.c: computes the operands of each division just before it.
 *
 * A division ends in a branch (division.c), and ptxas moves nothing down past a branch. Tiles that
 * feed one would be made whole first, and would all take registers at once.
 *
 *   before:  x0 = a0 + b0;  x1 = a1 + b1;  e0 = exp(x0);  e1 = exp(x1);  x0 / e0;  x1 / e1
 *   after:   x0 = a0 + b0;  e0 = exp(x0);  x0 / e0;  x1 = a1 + b1;  e1 = exp(x1);  x1 / e1
 *
 * Arithmetic moves within a *run*: instructions of a block with no barrier, wait or other call with
 * effects among them. It is first taken out of the block, and then put back where it is needed. */
#include "backend/sink.h"

#include <llvm-c/DebugInfo.h>
#include <string.h>

typedef VEC(LLVMValueRef) Instructions;

static LLVMAttributeRef attribute_of(LLVMValueRef call, const char *name) {
    const LLVMAttributeIndex whole = LLVMAttributeFunctionIndex;
    unsigned kind = LLVMGetEnumAttributeKindForName(name, strlen(name));
    LLVMAttributeRef own = LLVMGetCallSiteEnumAttribute(call, whole, kind);
    LLVMValueRef callee = LLVMIsAFunction(LLVMGetCalledValue(call));
    return own || !callee ? own : LLVMGetEnumAttributeAtIndex(callee, whole, kind);
}

static bool is_arithmetic(LLVMValueRef v) {
    if (LLVMIsACallInst(v)) {
        LLVMAttributeRef memory = attribute_of(v, "memory");
        return memory && LLVMGetEnumAttributeValue(memory) == 0 && !attribute_of(v, "convergent");
    }
    return LLVMIsABinaryOperator(v) || LLVMIsAUnaryOperator(v) || LLVMIsACastInst(v) ||
           LLVMIsACmpInst(v) || LLVMIsASelectInst(v) || LLVMIsAFreezeInst(v) ||
           LLVMIsAExtractElementInst(v) || LLVMIsAInsertElementInst(v) ||
           LLVMIsAShuffleVectorInst(v) || LLVMIsAGetElementPtrInst(v);
}

static bool is_division(LLVMValueRef v) {
    LLVMValueRef code = LLVMIsACallInst(v) ? LLVMIsAInlineAsm(LLVMGetCalledValue(v)) : NULL;
    size_t length;
    return code && strstr(LLVMGetInlineAsmAsmString(code, &length), TX_SHORTCUT_LABEL);
}

static bool is_in_run(LLVMValueRef v) {
    return is_arithmetic(v) || LLVMIsAExtractValueInst(v) || LLVMIsALoadInst(v) ||
           LLVMIsAStoreInst(v);
}

static bool is_taken_out(LLVMValueRef v) {
    return LLVMIsAInstruction(v) && !LLVMGetInstructionParent(v);
}

static bool feeds_division(LLVMValueRef v) {
    for (LLVMUseRef use = LLVMGetFirstUse(v); use; use = LLVMGetNextUse(use))
        if (is_taken_out(LLVMGetUser(use)) || is_division(LLVMGetUser(use))) return true;
    return false;
}

static LLVMValueRef missing_operand(LLVMValueRef v) {
    for (int i = 0; i < LLVMGetNumOperands(v); i++)
        if (is_taken_out(LLVMGetOperand(v, i))) return LLVMGetOperand(v, i);
    return NULL;
}

/* Puts back all that `v` needs, and `v` too if it was taken out, at the builder's place. */
static void put_back(Job *job, LLVMBuilderRef ir, Instructions *stack, LLVMValueRef v) {
    VEC_PUSH(job, stack, v);
    while (stack->count > 0) {
        LLVMValueRef top = stack->at[stack->count - 1], missing = missing_operand(top);
        if (missing) {
            VEC_PUSH(job, stack, missing);
            continue;
        }
        stack->count--;
        if (!is_taken_out(top)) continue;
        LLVMMetadataRef line = LLVMInstructionGetDebugLoc(top);
        LLVMInsertIntoBuilder(ir, top);
        LLVMInstructionSetDebugLoc(top, line);
    }
}

static void sink_in_run(Job *job, LLVMBuilderRef ir, Instructions run, LLVMValueRef end) {
    for (int i = run.count - 1; i >= 0; i--)
        if (is_arithmetic(run.at[i]) && !is_division(run.at[i]) && feeds_division(run.at[i]))
            LLVMInstructionRemoveFromParent(run.at[i]);
    Instructions stack = {0};
    for (int i = 0; i < run.count; i++) {
        if (is_taken_out(run.at[i])) continue;
        LLVMPositionBuilderBefore(ir, run.at[i]);
        put_back(job, ir, &stack, run.at[i]);
    }
    LLVMPositionBuilderBefore(ir, end);
    for (int i = 0; i < run.count; i++) put_back(job, ir, &stack, run.at[i]);
}

static void sink_in_block(Job *job, LLVMBuilderRef ir, LLVMBasicBlockRef block, Instructions *run) {
    int divisions = 0;
    for (LLVMValueRef v = LLVMGetFirstInstruction(block); v; v = LLVMGetNextInstruction(v)) {
        if (is_in_run(v)) {
            VEC_PUSH(job, run, v);
            divisions += is_division(v);
            continue;
        }
        if (divisions > 1) sink_in_run(job, ir, *run, v);
        run->count = divisions = 0;
    }
}

void tx_sink_to_divisions(Job *job, Machine *machine) {
    Instructions run = {0};
    for (LLVMValueRef f = LLVMGetFirstFunction(machine->module); f; f = LLVMGetNextFunction(f))
        for (LLVMBasicBlockRef b = LLVMGetFirstBasicBlock(f); b; b = LLVMGetNextBasicBlock(b))
            sink_in_block(job, machine->builder, b, &run);
}
