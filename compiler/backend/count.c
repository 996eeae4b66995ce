/* count.c: counts a kernel's code as it is generated; see count.h. */
#include "backend/count.h"

#include "ir/size.h"

#include <string.h>

static int load_size(Codegen *g, LLVMValueRef load) {
    static const char invariant[] = "invariant.load";
    LLVMValueRef pointer = LLVMGetOperand(load, 0);
    if (LLVMIsAAllocaInst(pointer)) return 0;
    bool is_ordered =
        LLVMGetPointerAddressSpace(LLVMTypeOf(pointer)) == ADDRESS_GLOBAL &&
        !LLVMGetMetadata(load, LLVMGetMDKindIDInContext(g->context, invariant, strlen(invariant)));
    return is_ordered ? TX_ORDERED_LOAD_SIZE : TX_ACCESS_SIZE;
}

static int instruction_size(Codegen *g, LLVMValueRef instruction) {
    switch (LLVMGetInstructionOpcode(instruction)) {
    case LLVMBitCast:
    case LLVMExtractElement:
    case LLVMInsertElement: return 0;
    case LLVMLoad: return load_size(g, instruction);
    case LLVMStore: return LLVMIsAAllocaInst(LLVMGetOperand(instruction, 1)) ? 0 : TX_ACCESS_SIZE;
    case LLVMSDiv:
    case LLVMUDiv:
    case LLVMSRem:
    case LLVMURem: return LLVMIsAConstant(LLVMGetOperand(instruction, 1)) ? 1 : TX_DIVISION_SIZE;
    default: return 1;
    }
}

/* The blocks are in source order, after the one that holds the allocas. */
void tx_count_code(Codegen *g, CodeSize *code, const Stmt *s) {
    if (!code->block) code->block = LLVMGetNextBasicBlock(LLVMGetEntryBasicBlock(g->function));
    for (;;) {
        LLVMValueRef next =
            code->last ? LLVMGetNextInstruction(code->last) : LLVMGetFirstInstruction(code->block);
        if (!next && code->block == LLVMGetInsertBlock(g->ir)) break;
        if (next)
            code->size += instruction_size(g, next);
        else
            code->block = LLVMGetNextBasicBlock(code->block);
        code->last = next;
    }
    code->size += tx_control_size(s);
    tx_check_code_size(g->job, s, code->size);
}
