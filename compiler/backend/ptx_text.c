/* ptx_text.c: splits PTX into instructions and operands, and numbers the names in them. */
#include "backend/ptx_text.h"

#include <ctype.h>
#include <string.h>

bool tx_ptx_starts(PtxSpan span, const char *prefix) {
    return strlen(prefix) <= (size_t)span.size && memcmp(span.at, prefix, strlen(prefix)) == 0;
}

bool tx_ptx_is(PtxSpan span, const char *text) {
    return strlen(text) == (size_t)span.size && tx_ptx_starts(span, text);
}

static PtxName *slot_of(const PtxReader *r, PtxSpan text) {
    uint32_t hash = 2166136261u;
    for (int i = 0; i < text.size; i++) hash = (hash ^ (unsigned char)text.at[i]) * 16777619u;
    for (;; hash++) {
        PtxName *slot = &r->table[hash & (r->table_capacity - 1)];
        if (!slot->text.at) return slot;
        if (slot->text.size == text.size && !memcmp(slot->text.at, text.at, (size_t)text.size))
            return slot;
    }
}

static int number_of(PtxReader *r, PtxSpan text) {
    if (2 * r->table_count >= r->table_capacity) {
        PtxReader old = *r;
        r->table_capacity = old.table_capacity ? 2 * old.table_capacity : 1024;
        r->table = NEW_ARRAY(r->job, PtxName, r->table_capacity);
        for (size_t i = 0; i < old.table_capacity; i++)
            if (old.table[i].text.at) *slot_of(r, old.table[i].text) = old.table[i];
    }
    PtxName *slot = slot_of(r, text);
    if (!slot->text.at) {
        *slot = (PtxName){.text = text, .number = r->numbers++};
        r->table_count++;
    }
    return slot->number;
}

static char peek(const PtxReader *r, int ahead) {
    return ahead < r->end - r->at ? r->at[ahead] : '\0';
}

static void skip_to(PtxReader *r, const char *stops) {
    while (peek(r, 0) && !strchr(stops, *r->at)) r->at++;
}

static void skip_blanks(PtxReader *r) {
    for (;;) {
        if (isspace((unsigned char)peek(r, 0))) {
            r->at++;
        } else if (peek(r, 0) == '/' && peek(r, 1) == '/') {
            skip_to(r, "\n");
        } else if (peek(r, 0) == '/' && peek(r, 1) == '*') {
            for (r->at += 2; peek(r, 0) && !(peek(r, 0) == '*' && peek(r, 1) == '/');) r->at++;
            r->at += peek(r, 0) ? 2 : 0;
        } else {
            return;
        }
    }
}

/* A name, a number, a guard or an opcode, in which `::` may stand. */
static PtxSpan read_word(PtxReader *r) {
    const char *start = r->at;
    for (char c; (c = peek(r, 0)); r->at++) {
        if (c == ':' && peek(r, 1) == ':')
            r->at++;
        else if (!isalnum((unsigned char)c) && !strchr("_$%.@!", c))
            break;
    }
    return (PtxSpan){start, (int)(r->at - start)};
}

static void read_operand(PtxReader *r, PtxInstruction *in) {
    PtxSpan operand = {r->at, 0};
    for (int depth = 0; peek(r, 0) && *r->at != ';' && (*r->at != ',' || depth > 0);) {
        PtxSpan word = read_word(r);
        if (word.size == 0) {
            depth += (strchr("{[(", *r->at) != NULL) - (strchr("}])", *r->at) != NULL);
            r->at++;
        } else if (!isdigit((unsigned char)*word.at)) {
            VEC_PUSH(r->job, &in->names, (PtxName){word, number_of(r, word), in->operands.count});
        }
        operand.size = (int)(r->at - operand.at);
        skip_blanks(r);
    }
    VEC_PUSH(r->job, &in->operands, operand);
}

static const PtxInstruction *read_instruction(PtxReader *r, PtxSpan first_word) {
    PtxInstruction *in = &r->instruction;
    bool is_guarded = *first_word.at == '@';
    in->operands.count = in->names.count = 0;
    in->guard = is_guarded ? first_word : (PtxSpan){"", 0};
    in->opcode = is_guarded ? read_word(r) : first_word;
    for (skip_blanks(r); peek(r, 0) && *r->at != ';'; skip_blanks(r)) {
        read_operand(r, in);
        r->at += peek(r, 0) == ',';
    }
    r->at += peek(r, 0) == ';';
    in->text = (PtxSpan){first_word.at, (int)(r->at - first_word.at)};
    return in;
}

const PtxInstruction *tx_next_ptx(PtxReader *r) {
    for (skip_blanks(r); peek(r, 0); skip_blanks(r)) {
        PtxSpan word = read_word(r);
        if (word.size == 0) {
            r->at++; /* a brace, or a label's colon */
        } else if (*word.at == '.') {
            skip_to(r, ";\n"); /* a directive */
        } else {
            skip_blanks(r);
            if (peek(r, 0) != ':') return read_instruction(r, word);
        }
    }
    return NULL;
}
