/* assert.c: a check that stops the kernel, as CUDA's assert does. The driver prints its file, line
 * and message, and the next call that waits for the stream fails.
 *
 * This is the only call that a kernel makes. With any call, wherever it stands, ptxas finishes each
 * wgmma before it starts the next; the module's other kernels are not affected. */
#include "backend/codegen.h"

#include <string.h>

static LLVMValueRef global_text(Codegen *g, LLVMModuleRef module, const char *text) {
    LLVMValueRef bytes = LLVMConstStringInContext(g->context, text, (unsigned)strlen(text), false);
    LLVMValueRef global =
        LLVMAddGlobalInAddressSpace(module, LLVMTypeOf(bytes), "__tirx_text", ADDRESS_GLOBAL);
    LLVMSetInitializer(global, bytes);
    LLVMSetGlobalConstant(global, true);
    LLVMSetLinkage(global, LLVMPrivateLinkage);
    LLVMSetUnnamedAddress(global, LLVMGlobalUnnamedAddr);
    return LLVMConstAddrSpaceCast(global, LLVMPointerTypeInContext(g->context, ADDRESS_GENERIC));
}

static void call_assertfail(Codegen *g, const char *message) {
    static const char name[] = "__assertfail";
    LLVMModuleRef module = LLVMGetGlobalParent(g->function);
    Loc loc = tx_user_loc(g->loc);
    int line = 0, column = 0;
    if (loc.source) tx_loc_position(loc, &line, &column);

    LLVMValueRef args[5];
    args[0] = global_text(g, module, message);
    args[1] = global_text(g, module, loc.source ? loc.source->path : "?");
    args[2] = tx_llvm_int(g, DT_I32, line);
    args[3] = global_text(g, module, g->kernel->name);
    args[4] = tx_llvm_int(g, DT_I64, 1); /* the size of a character */
    LLVMTypeRef types[TX_COUNT(args)];
    for (int i = 0; i < TX_COUNT(args); i++) types[i] = LLVMTypeOf(args[i]);
    LLVMTypeRef type = LLVMFunctionType(tx_llvm_type(g, DT_VOID), types, TX_COUNT(types), false);
    LLVMValueRef function = LLVMGetNamedFunction(module, name);
    if (!function) function = LLVMAddFunction(module, name, type);

    LLVMValueRef call = LLVMBuildCall2(g->ir, type, function, args, TX_COUNT(args), "");
    const LLVMAttributeIndex whole = LLVMAttributeFunctionIndex;
    tx_add_attribute(g, call, whole, "nounwind", 0);
    tx_add_attribute(g, call, whole, "cold", 0);
    tx_add_attribute(g, call, whole, "nomerge", 0); /* each keeps its own `.loc` */
}

void tx_generate_assert(Codegen *g, const Expr *e) {
    LLVMValueRef holds = tx_settle(g, tx_generate_expr(g, e->args[0])).lane[0];
    LLVMBasicBlockRef failed = LLVMAppendBasicBlockInContext(g->context, g->function, "failed");
    LLVMBasicBlockRef passed = LLVMAppendBasicBlockInContext(g->context, g->function, "passed");
    LLVMMoveBasicBlockAfter(passed, LLVMGetInsertBlock(g->ir));
    LLVMBuildCondBr(g->ir, holds, passed, failed);
    LLVMPositionBuilderAtEnd(g->ir, failed);
    call_assertfail(g, e->args[1]->string);
    tx_call(g, "llvm.trap", NULL, 0, NULL);
    LLVMBuildUnreachable(g->ir);
    LLVMPositionBuilderAtEnd(g->ir, passed);
}
