/* wgmma_errata.c: ptxas 13.0 loses track of a wgmma's registers in three ways.
 *
 *   Given                                 It                             So that it cannot
 *   an A from outside a loop, with no     gives the registers to a       a store that never runs is
 *   other use                             later wgmma's A                a second use
 *   an A that a loop carries, whose next  drops the move, and frees the  the move adds a zero that
 *   value is made before the wait         old value while it is read     ptxas does not know
 *   two wgmmas with the same operands     drops one, and its result      so does one's descriptor
 *
 * This works on LLVM's optimised code, since LLVM forms all three patterns by itself. */
#include "backend/wgmma_errata.h"

#include "support/text.h"

#include <llvm-c/Core.h>
#include <stdlib.h>
#include <string.h>

enum {
    WORDS = 4,
    /* of one instruction's A */ MOST_MOVES = 4 /* that a value is followed through */
};

typedef struct Guard {
    Job *job;
    Machine *machine;
    LLVMBasicBlockRef *blocks; /* of the function, by address */
    size_t count;
    int *visited, visit; /* by block: the number of the last search that reached it */
    VEC(LLVMBasicBlockRef) pending;
    VEC(LLVMValueRef) wgmmas; /* so far */
    int emitted;
} Guard;

static const char *asm_text(LLVMValueRef v) {
    LLVMValueRef code = LLVMIsACallInst(v) ? LLVMIsAInlineAsm(LLVMGetCalledValue(v)) : NULL;
    size_t length;
    return code ? LLVMGetInlineAsmAsmString(code, &length) : "";
}

/* The call's operand that `${7}` at `mark` stands for, or -1 for a result. */
static int operand_at(LLVMValueRef call, const char *mark) {
    LLVMTypeRef type = LLVMTypeOf(call);
    long index = strtol(mark + strlen("${"), NULL, 10);
    if (LLVMGetTypeKind(type) == LLVMStructTypeKind) index -= LLVMCountStructElementTypes(type);
    return index >= 0 && index < (long)LLVMGetNumArgOperands(call) ? (int)index : -1;
}

static bool is_word(const Guard *g, LLVMValueRef v) {
    return LLVMTypeOf(v) == LLVMInt32TypeInContext(g->machine->context);
}

/* Emits PTX of 32-bit operands that may use `zero` and `never`. */
static LLVMValueRef emit(Guard *g, LLVMValueRef before, const char *text, LLVMValueRef *words,
                         unsigned count) {
    LLVMTypeRef types[WORDS], word = LLVMTypeOf(words[0]);
    for (int i = 0; i < WORDS; i++) types[i] = word;
    LLVMTypeRef result = count == 1 ? word : LLVMVoidTypeInContext(g->machine->context);
    LLVMTypeRef type = LLVMFunctionType(result, types, count, false);
    const char *constraints = count == 1 ? "=r,r" : "r,r,r,r";
    text = tx_format(g->job,
                     "{ .reg .u32 zero; .reg .pred never; mov.u32 zero, %%dynamic_smem_size; "
                     "shr.u32 zero, zero, 31; setp.ne.u32 never, zero, 0; %s }",
                     text);
    LLVMValueRef code = LLVMGetInlineAsm(type, text, strlen(text), constraints, strlen(constraints),
                                         true, false, LLVMInlineAsmDialectATT, false);
    LLVMPositionBuilderBefore(g->machine->builder, before);
    g->emitted++;
    return LLVMBuildCall2(g->machine->builder, type, code, words, count, "");
}

/* Paths */

static int by_address(const void *x, const void *y) {
    uintptr_t a = (uintptr_t) * (const LLVMBasicBlockRef *)x;
    uintptr_t b = (uintptr_t) * (const LLVMBasicBlockRef *)y;
    return (a > b) - (a < b);
}

static int *mark_of(const Guard *g, LLVMBasicBlockRef block) {
    const LLVMBasicBlockRef *at =
        bsearch(&block, g->blocks, g->count, sizeof(LLVMBasicBlockRef), by_address);
    return &g->visited[at - g->blocks];
}

/* Marks the blocks that can follow `start` without `avoided` in between. */
static void search(Guard *g, LLVMBasicBlockRef start, LLVMBasicBlockRef avoided) {
    g->visit++;
    VEC_PUSH(g->job, &g->pending, start);
    while (g->pending.count > 0) {
        LLVMValueRef end = LLVMGetBasicBlockTerminator(g->pending.at[--g->pending.count]);
        for (unsigned i = 0; i < LLVMGetNumSuccessors(end); i++) {
            LLVMBasicBlockRef next = LLVMGetSuccessor(end, i);
            if (next == avoided || *mark_of(g, next) == g->visit) continue;
            *mark_of(g, next) = g->visit;
            VEC_PUSH(g->job, &g->pending, next);
        }
    }
}

static bool is_reached(const Guard *g, LLVMValueRef instruction) {
    return *mark_of(g, LLVMGetInstructionParent(instruction)) == g->visit;
}

/* An A from outside a loop */

/* What ptxas may find the word to be, past undefined values. */
static LLVMValueRef source_of(LLVMValueRef word) {
    for (int moves = 0; moves < MOST_MOVES; moves++) {
        LLVMValueRef only = NULL;
        if (!LLVMIsAPHINode(word) && !LLVMIsAFreezeInst(word)) break;
        for (int i = 0; i < LLVMGetNumOperands(word); i++) {
            LLVMValueRef from = LLVMGetOperand(word, (unsigned)i);
            if (from == word || from == only || LLVMIsUndef(from)) continue;
            if (only) return word;
            only = from;
        }
        if (!only) break;
        word = only;
    }
    return word;
}

/* One store takes the words of one block, to an address of its own: ptxas keeps only the last. */
static void keep_invariants(Guard *g, LLVMValueRef wgmma, LLVMValueRef *words) {
    for (int i = 0; i < WORDS; i++) {
        if (!words[i]) continue;
        LLVMBasicBlockRef home = LLVMGetInstructionParent(words[i]);
        LLVMValueRef first = words[i], stored[WORDS];
        for (int j = 0; j < WORDS; j++) {
            bool is_beside = words[j] && LLVMGetInstructionParent(words[j]) == home;
            stored[j] = is_beside ? words[j] : first;
            if (is_beside) words[j] = NULL;
        }
        if (home == LLVMGetInstructionParent(wgmma)) continue;
        search(g, LLVMGetInstructionParent(wgmma), home);
        if (!is_reached(g, wgmma)) continue;
        const char *store = tx_format(
            g->job, "@never st.shared.v4.b32 [zero+%d], {$0, $1, $2, $3};", 4 * WORDS * g->emitted);
        emit(g, LLVMGetBasicBlockTerminator(home), store, stored, WORDS);
    }
}

/* A carried A */

/* Whether a wgmma or a wait may still take `old` once `fresh` has been made. */
static bool overlaps(Guard *g, LLVMValueRef old, LLVMValueRef fresh) {
    search(g, LLVMGetInstructionParent(fresh), LLVMGetInstructionParent(old));
    for (LLVMUseRef use = LLVMGetFirstUse(old); use; use = LLVMGetNextUse(use)) {
        LLVMValueRef user = LLVMGetUser(use);
        if (!strstr(asm_text(user), "wgmma.")) continue;
        if (is_reached(g, user)) return true;
        if (LLVMGetInstructionParent(user) != LLVMGetInstructionParent(fresh)) continue;
        while (user && user != fresh) user = LLVMGetPreviousInstruction(user);
        if (user) return true;
    }
    return false;
}

/* `phi` is `old`, or one of the phis that lead to it. */
static void keep_moves(Guard *g, LLVMValueRef old, LLVMValueRef phi, int depth) {
    for (unsigned i = 0; i < LLVMCountIncoming(phi); i++) {
        LLVMValueRef fresh = LLVMGetIncomingValue(phi, i);
        if (fresh == old || !LLVMIsAInstruction(fresh)) continue;
        if (overlaps(g, old, fresh)) {
            LLVMValueRef end = LLVMGetBasicBlockTerminator(LLVMGetIncomingBlock(phi, i));
            LLVMSetOperand(phi, i, emit(g, end, "or.b32 $0, $1, zero;", &fresh, 1));
        } else if (LLVMIsAPHINode(fresh) && depth > 0) {
            keep_moves(g, old, fresh, depth - 1);
        }
    }
}

/* A is a second list, as in `{${0}, ${1}}, {${2}, ${3}}`. */
static void guard_operand(Guard *g, LLVMValueRef wgmma, const char *list) {
    LLVMValueRef sources[WORDS] = {0};
    for (int i = 0; i < WORDS && (list = strstr(list + 1, "${")); i++) {
        int index = operand_at(wgmma, list);
        LLVMValueRef word = index < 0 ? NULL : LLVMGetOperand(wgmma, (unsigned)index);
        if (!word || !is_word(g, word)) continue;
        if (LLVMIsAPHINode(word)) keep_moves(g, word, word, MOST_MOVES);
        sources[i] = LLVMIsAInstruction(source_of(word));
    }
    keep_invariants(g, wgmma, sources);
}

/* Twins */

static bool starts_alike(LLVMValueRef x, LLVMValueRef y) {
    const char *text = asm_text(x), *end = text + strcspn(text, "\n");
    if (LLVMTypeOf(x) != LLVMTypeOf(y) || strncmp(text, asm_text(y), (size_t)(end - text)) != 0)
        return false;
    for (const char *at = text; (at = strstr(at, "${")) && at < end; at++) {
        int index = operand_at(x, at);
        if (index >= 0 && LLVMGetOperand(x, (unsigned)index) != LLVMGetOperand(y, (unsigned)index))
            return false;
    }
    return true;
}

/* The first operand in the text is the base of a descriptor. Each twin's differs, for all that
 * ptxas knows. */
static void tell_apart(Guard *g, LLVMValueRef wgmma) {
    bool has_twin = false;
    for (int i = 0; i < g->wgmmas.count && !has_twin; i++)
        has_twin = starts_alike(wgmma, g->wgmmas.at[i]);
    const char *mark = strstr(asm_text(wgmma), "${");
    int index = has_twin && mark ? operand_at(wgmma, mark) : -1;
    LLVMValueRef base = index < 0 ? NULL : LLVMGetOperand(wgmma, (unsigned)index);
    if (!base || !is_word(g, base)) {
        VEC_PUSH(g->job, &g->wgmmas, wgmma);
        return;
    }
    const char *text = tx_format(g->job, "mad.lo.u32 $0, zero, %d, $1;", g->emitted + 1);
    LLVMSetOperand(wgmma, (unsigned)index, emit(g, wgmma, text, &base, 1));
}

static void guard(Guard *g, LLVMValueRef v) {
    static const char name[] = "wgmma.mma_async";
    if (!strstr(asm_text(v), name)) return;
    tell_apart(g, v);
    for (const char *at = asm_text(v); (at = strstr(at, name)) && (at = strstr(at, "}}"));) {
        at += strspn(at, "}, ");
        if (*at == '{') guard_operand(g, v, at);
    }
}

void tx_guard_wgmmas(Job *job, Machine *machine) {
    for (LLVMValueRef f = LLVMGetFirstFunction(machine->module); f; f = LLVMGetNextFunction(f)) {
        Guard g = {job, machine, .count = LLVMCountBasicBlocks(f)};
        if (g.count == 0) continue;
        g.blocks = NEW_ARRAY(job, LLVMBasicBlockRef, g.count);
        g.visited = NEW_ARRAY(job, int, g.count);
        LLVMGetBasicBlocks(f, g.blocks);
        qsort(g.blocks, g.count, sizeof(LLVMBasicBlockRef), by_address);
        for (LLVMBasicBlockRef b = LLVMGetFirstBasicBlock(f); b; b = LLVMGetNextBasicBlock(b))
            for (LLVMValueRef v = LLVMGetFirstInstruction(b); v; v = LLVMGetNextInstruction(v))
                guard(&g, v);
    }
}
