/* errata.c: respells the instructions that some version of ptxas compiles wrongly.
 *
 *   ptxas         Given                                        It
 *   12.9 to 13.3  max.s32 or min.s32 of a negation, and then   drops the negation
 *                 of that result
 *   12.9 to 13.2  neg.s16, abs.s16, or sub.s16 from 0          gives 32768 for -32768
 *   12.9, 13.0    mul.rn.f32x2, and then add.rn.f32x2          fuses the two
 *   13.0          abs.s32 or abs.s64, and then a comparison    forgets that the lowest is negative
 *   13.3 to 13.5  a constant as A of several wgmmas in a loop  sets its registers too late
 *
 * wgmma_errata.c has those that take a view of the loops.
 *
 * This works on the final text, because LLVM forms these patterns by itself. So does ptxas, which
 * finds the negation in `a - (a + b)`: a rule therefore asks where a value may have come from, by
 * any path. Every rule applies whichever ptxas is at hand, since a driver may compile the PTX too.
 */
#include "backend/errata.h"

#include "backend/ptx_text.h"

#include <string.h>

/* What a register may have been computed from. */
enum {
    FROM_NEGATION = 1,     /* integer arithmetic that may come to one */
    FROM_PAIR_PRODUCT = 2, /* a mul.f32x2, with no more than moves and signs since */
    FROM_DATA = 4,         /* a load or an MMA, so that ptxas cannot work it out */
};

/* Where a value goes. */
typedef struct Edge {
    int to;
    unsigned passes; /* the origins that it keeps on the way */
    int next;        /* from the same place, counting from 1 */
} Edge;

/* A name, an instruction, or all of memory, through which ptxas may forward a stored value. */
typedef struct Flow {
    unsigned origins;
    bool is_wgmma_operand;
    int first_edge; /* counting from 1 */
} Flow;

enum { MEMORY = 0 };

typedef struct Errata {
    Job *job;
    PtxReader reader;
    VEC(Flow) flows; /* by the reader's numbers */
    VEC(Edge) edges;
} Errata;

static bool starts_any(PtxSpan opcode, const char *const *prefixes) {
    while (*prefixes && !tx_ptx_starts(opcode, *prefixes)) prefixes++;
    return *prefixes != NULL;
}

#define STARTS(in, ...) starts_any((in)->opcode, (const char *const[]){__VA_ARGS__, NULL})

/* ---- Origins ---- */

static unsigned own_origins(const PtxInstruction *in) {
    if (STARTS(in, "neg.s", "sub.s", "sub.u", "mul.lo", "mad.lo")) return FROM_NEGATION;
    if (STARTS(in, "mul.rn.f32x2")) return FROM_PAIR_PRODUCT;
    if (STARTS(in, "ld.param")) return 0;
    return STARTS(in, "ld", "atom", "mma", "wgmma.mma") ? FROM_DATA : 0;
}

static void connect(Errata *e, int from, int to, unsigned passes) {
    VEC_PUSH(e->job, &e->edges, (Edge){to, passes, e->flows.at[from].first_edge});
    e->flows.at[from].first_edge = e->edges.count;
}

/* The first operand is the result, unless it is an address. */
static void trace(Errata *e, const PtxInstruction *in) {
    int node = e->reader.numbers++;
    while (e->flows.count <= node) VEC_PUSH(e->job, &e->flows, (Flow){0});
    e->flows.at[node].origins = own_origins(in);
    unsigned passes = FROM_NEGATION | FROM_DATA;
    if (STARTS(in, "mov", "selp", "neg", "abs", "ld", "st")) passes |= FROM_PAIR_PRODUCT;
    if (STARTS(in, "st.")) connect(e, node, MEMORY, passes);
    if (STARTS(in, "ld.") && !STARTS(in, "ld.param", "ld.global.nc"))
        connect(e, MEMORY, node, passes);
    for (int i = 0; i < in->names.count; i++) {
        PtxName name = in->names.at[i];
        char opening = *in->operands.at[name.operand].at;
        if (opening == '[') continue;
        if (name.operand == 0)
            connect(e, node, name.number, ~0u);
        else
            connect(e, name.number, node, passes);
        if (name.operand == 1 && opening == '{' && STARTS(in, "wgmma.mma"))
            e->flows.at[name.number].is_wgmma_operand = true;
    }
}

static void spread_origins(Errata *e) {
    VEC(int) pending = {0};
    for (int i = 0; i < e->flows.count; i++)
        if (e->flows.at[i].origins) VEC_PUSH(e->job, &pending, i);
    while (pending.count > 0) {
        Flow from = e->flows.at[pending.at[--pending.count]];
        for (int i = from.first_edge; i > 0; i = e->edges.at[i - 1].next) {
            Edge edge = e->edges.at[i - 1];
            unsigned fresh = from.origins & edge.passes & ~e->flows.at[edge.to].origins;
            e->flows.at[edge.to].origins |= fresh;
            if (fresh) VEC_PUSH(e->job, &pending, edge.to);
        }
    }
}

static bool reads(const Errata *e, const PtxInstruction *in, unsigned origin) {
    for (int i = 0; i < in->names.count; i++)
        if (in->names.at[i].operand > 0 && (e->flows.at[in->names.at[i].number].origins & origin))
            return true;
    return false;
}

/* ---- Other spellings ---- */

static bool is(const PtxInstruction *in, const char *opcode, int operands) {
    return tx_ptx_is(in->opcode, opcode) && in->operands.count == operands;
}

/* In a spelling, `#` and a digit stand for that operand, and `#g` for the guard. */
#define BY_SELECTING(order) \
    "{ .reg .pred %tx_p; setp." order ".s32 %tx_p, #1, #2; #g selp.b32 #0, #1, #2, %tx_p; }"
#define BY_SIGN(bits, last)                                               \
    "{ .reg .b" bits " %tx_s, %tx_t; shr.s" bits " %tx_s, #1, " last "; " \
    "add.s" bits " %tx_t, #1, %tx_s; #g xor.b" bits " #0, %tx_t, %tx_s; }"
#define BY_HALVES(op)                                                                    \
    "{ .reg .b64 %tx_d<2>; .reg .f32 %tx_f<4>; mov.b64 %tx_d0, #1; mov.b64 %tx_d1, #2; " \
    "mov.b64 {%tx_f0, %tx_f1}, %tx_d0; mov.b64 {%tx_f2, %tx_f3}, %tx_d1; " op            \
    " %tx_f0, %tx_f0, %tx_f2; " op " %tx_f1, %tx_f1, %tx_f3; #g mov.b64 #0, {%tx_f0, %tx_f1}; }"

static const char *safe_spelling(const Errata *e, const PtxInstruction *in) {
    if (is(in, "neg.s16", 2)) return "#g mul.lo.s16 #0, #1, -1;";
    if (is(in, "sub.s16", 3)) return "#g mad.lo.s16 #0, #2, -1, #1;";
    if (is(in, "abs.s16", 2))
        return "{ .reg .b16 %tx_h; mul.lo.s16 %tx_h, #1, -1; #g max.s16 #0, #1, %tx_h; }";
    if (is(in, "abs.s32", 2)) return BY_SIGN("32", "31");
    if (is(in, "abs.s64", 2)) return BY_SIGN("64", "63");
    /* Beside a constant, the negation lands in the operand that keeps it. */
    if (in->names.count == 3 && reads(e, in, FROM_NEGATION)) {
        if (is(in, "max.s32", 3)) return BY_SELECTING("gt");
        if (is(in, "min.s32", 3)) return BY_SELECTING("lt");
    }
    if (reads(e, in, FROM_PAIR_PRODUCT)) {
        if (is(in, "add.rn.f32x2", 3)) return BY_HALVES("add.rn.f32");
        if (is(in, "sub.rn.f32x2", 3)) return BY_HALVES("sub.rn.f32");
    }
    return NULL;
}

/* Mixes in a zero that ptxas does not know to be one. */
static const char DISGUISE[] = " { .reg .b32 %tx_r; mov.u32 %tx_r, %nsmid; "
                               "shr.u32 %tx_r, %tx_r, 31; xor.b32 #0, #0, %tx_r; }";

static bool makes_constant_operand(const Errata *e, const PtxInstruction *in) {
    if (in->names.count == 0 || in->names.at[0].text.at != in->operands.at[0].at) return false;
    Flow result = e->flows.at[in->names.at[0].number];
    return result.is_wgmma_operand && !(result.origins & FROM_DATA);
}

static void append_spelling(Text *out, const PtxInstruction *in, const char *spelling) {
    for (const char *mark; (mark = strchr(spelling, '#'));) {
        PtxSpan part = mark[1] == 'g' ? in->guard : in->operands.at[mark[1] - '0'];
        tx_append_bytes(out, spelling, (size_t)(mark - spelling));
        tx_append_bytes(out, part.at, (size_t)part.size);
        spelling = mark + (mark[1] == 'g' && part.size == 0 ? 3 : 2);
    }
    tx_append_bytes(out, spelling, strlen(spelling));
}

void tx_append_safe_ptx(Text *out, const char *text, const char *end) {
    Errata e = {.job = out->job, .reader = {out->job, text, end, .numbers = MEMORY + 1}};
    for (const PtxInstruction *in; (in = tx_next_ptx(&e.reader));) trace(&e, in);
    spread_origins(&e);

    e.reader.at = text;
    for (const PtxInstruction *in; (in = tx_next_ptx(&e.reader));) {
        const char *spelling = safe_spelling(&e, in), *after = in->text.at + in->text.size;
        tx_append_bytes(out, text, (size_t)((spelling ? in->text.at : after) - text));
        text = after;
        if (spelling) append_spelling(out, in, spelling);
        if (makes_constant_operand(&e, in)) append_spelling(out, in, DISGUISE);
    }
    tx_append_bytes(out, text, (size_t)(end - text));
}
