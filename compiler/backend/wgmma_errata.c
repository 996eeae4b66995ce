/* keep_operands.c: gives a second use to each word of a wgmma's A that a loop takes from outside.
 *
 * If the wgmma is the only use, ptxas 13.0 takes the registers for free after it, although the next
 * iteration needs them, and gives them to the A of a wgmma in a later basic block. A store that
 * never runs prevents that, wherever it stands. This works on LLVM's optimised code, since LLVM
 * also lifts operands out of loops.
 *
 *   before:  a = ...                     after:  a = ...;  @never st.shared [0], a
 *            loop: wgmma(p, a, ...)              loop: wgmma(p, a, ...) */
#include "backend/keep_operands.h"

#include "support/text.h"

#include <llvm-c/Core.h>
#include <stdlib.h>
#include <string.h>

enum { WORDS = 4 }; /* of one instruction's A */

typedef struct Keeper {
    Job *job;
    Machine *machine;
    LLVMBasicBlockRef *blocks; /* of the function, by address */
    size_t count;
    int *visited, visit; /* by block: the number of the last search that reached it */
    VEC(LLVMBasicBlockRef) pending;
    LLVMBasicBlockRef user, avoided; /* of the last search */
    bool has_cycle;
    int stores;
} Keeper;

static const char *asm_text(LLVMValueRef v) {
    LLVMValueRef code = LLVMIsACallInst(v) ? LLVMIsAInlineAsm(LLVMGetCalledValue(v)) : NULL;
    size_t length;
    return code ? LLVMGetInlineAsmAsmString(code, &length) : "";
}

/* Loops */

static int by_address(const void *x, const void *y) {
    uintptr_t a = (uintptr_t) * (const LLVMBasicBlockRef *)x;
    uintptr_t b = (uintptr_t) * (const LLVMBasicBlockRef *)y;
    return (a > b) - (a < b);
}

static bool is_new(Keeper *k, LLVMBasicBlockRef block) {
    const LLVMBasicBlockRef *at = bsearch(&block, k->blocks, k->count, sizeof block, by_address);
    int *visited = &k->visited[at - k->blocks];
    if (*visited == k->visit) return false;
    *visited = k->visit;
    return true;
}

/* Whether `user` can run again without `avoided` running in between. */
static bool repeats_without(Keeper *k, LLVMBasicBlockRef user, LLVMBasicBlockRef avoided) {
    if (k->user == user && k->avoided == avoided) return k->has_cycle;
    k->user = user, k->avoided = avoided, k->has_cycle = false;
    k->visit++;
    k->pending.count = 0;
    if (user != avoided) VEC_PUSH(k->job, &k->pending, user);
    while (k->pending.count > 0 && !k->has_cycle) {
        LLVMValueRef end = LLVMGetBasicBlockTerminator(k->pending.at[--k->pending.count]);
        for (unsigned i = 0; i < LLVMGetNumSuccessors(end); i++) {
            LLVMBasicBlockRef next = LLVMGetSuccessor(end, i);
            k->has_cycle |= next == user;
            if (next != avoided && is_new(k, next)) VEC_PUSH(k->job, &k->pending, next);
        }
    }
    return k->has_cycle;
}

/* Uses */

/* What ptxas may find the word to be: it sees through moves, and past undefined values. */
static LLVMValueRef source_of(LLVMValueRef word) {
    enum { MOST_MOVES = 4 };
    for (int moves = 0; moves < MOST_MOVES; moves++) {
        if (!LLVMIsAPHINode(word) && !LLVMIsAFreezeInst(word) &&
            strcmp(asm_text(word), "mov.b32 ${0}, ${1};") != 0)
            break;
        LLVMValueRef only = NULL;
        for (int i = 0; i < LLVMGetNumOperands(word); i++) {
            LLVMValueRef from = LLVMGetOperand(word, (unsigned)i);
            if (from == word || from == only || LLVMIsUndef(from) || LLVMIsAInlineAsm(from))
                continue;
            if (only) return word;
            only = from;
        }
        if (!only) break;
        word = only;
    }
    return word;
}

/* At the end of the words' block. Each has an address of its own, or ptxas would keep the last. */
static void store_never(Keeper *k, LLVMValueRef *words) {
    LLVMContextRef context = k->machine->context;
    LLVMTypeRef types[WORDS];
    for (int i = 0; i < WORDS; i++) types[i] = LLVMTypeOf(words[i]);
    LLVMTypeRef type = LLVMFunctionType(LLVMVoidTypeInContext(context), types, WORDS, false);
    const char *text = tx_format(
        k->job,
        "{ .reg .s32 size; .reg .pred never; mov.s32 size, %%dynamic_smem_size; "
        "setp.lt.s32 never, size, 0; @never st.shared.v4.b32 [size+%d], {$0, $1, $2, $3}; }",
        4 * WORDS * k->stores++);
    static const char constraints[] = "r,r,r,r";
    LLVMValueRef code = LLVMGetInlineAsm(type, text, strlen(text), constraints, strlen(constraints),
                                         true, false, LLVMInlineAsmDialectATT, false);
    LLVMBuilderRef ir = k->machine->builder;
    LLVMPositionBuilderBefore(ir, LLVMGetBasicBlockTerminator(LLVMGetInstructionParent(words[0])));
    LLVMBuildCall2(ir, type, code, words, WORDS, "");
}

/* One store takes the words that come from one block. */
static void keep_words(Keeper *k, LLVMBasicBlockRef user, LLVMValueRef *words) {
    for (int i = 0; i < WORDS; i++) {
        if (!words[i] || !repeats_without(k, user, LLVMGetInstructionParent(words[i]))) continue;
        LLVMValueRef first = words[i], stored[WORDS];
        for (int j = 0; j < WORDS; j++) {
            bool is_beside =
                words[j] && LLVMGetInstructionParent(words[j]) == LLVMGetInstructionParent(first);
            stored[j] = is_beside ? words[j] : first;
            if (is_beside) words[j] = NULL;
        }
        store_never(k, stored);
    }
}

/* A is a second list, as in `{${0}, ${1}}, {${2}, ${3}}`. Operands are numbered after results. */
static void keep_operand(Keeper *k, LLVMValueRef call, const char *list) {
    LLVMTypeRef type = LLVMTypeOf(call);
    long results =
        LLVMGetTypeKind(type) == LLVMStructTypeKind ? LLVMCountStructElementTypes(type) : 0;
    LLVMValueRef words[WORDS] = {0};
    for (int i = 0; i < WORDS && (list = strstr(list + 1, "${")); i++) {
        long index = strtol(list + 2, NULL, 10) - results;
        if (index < 0 || index >= (long)LLVMGetNumArgOperands(call)) continue;
        LLVMValueRef word = source_of(LLVMGetOperand(call, (unsigned)index));
        if (LLVMTypeOf(word) == LLVMInt32TypeInContext(k->machine->context))
            words[i] = LLVMIsAInstruction(word);
    }
    keep_words(k, LLVMGetInstructionParent(call), words);
}

static void keep_operands(Keeper *k, LLVMValueRef v) {
    for (const char *at = asm_text(v); (at = strstr(at, "wgmma.mma_async"));) {
        at = strstr(at, "}}");
        if (!at) return;
        at += strspn(at, "}, ");
        if (*at == '{') keep_operand(k, v, at);
    }
}

void tx_keep_wgmma_operands(Job *job, Machine *machine) {
    for (LLVMValueRef f = LLVMGetFirstFunction(machine->module); f; f = LLVMGetNextFunction(f)) {
        Keeper k = {job, machine, .count = LLVMCountBasicBlocks(f)};
        if (k.count == 0) continue;
        k.blocks = NEW_ARRAY(job, LLVMBasicBlockRef, k.count);
        k.visited = NEW_ARRAY(job, int, k.count);
        LLVMGetBasicBlocks(f, k.blocks);
        qsort(k.blocks, k.count, sizeof *k.blocks, by_address);
        for (LLVMBasicBlockRef b = LLVMGetFirstBasicBlock(f); b; b = LLVMGetNextBasicBlock(b))
            for (LLVMValueRef v = LLVMGetFirstInstruction(b); v; v = LLVMGetNextInstruction(v))
                keep_operands(&k, v);
    }
}
