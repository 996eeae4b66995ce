/* body.c: a kernel's statements: nested blocks, labels, source lines, and calls, which are expanded
 * in place so that a warp needs no call stack. */
#include <stdlib.h>

#include "ptx/parser.h"

enum { MOST_NESTING = 48, MOST_INSTRUCTIONS = 1 << 21 };

static void parse_block(Parser *p);

static void open_scope(Parser *p) {
    if (++p->depth > MOST_NESTING) tx_syntax_error(p, "blocks and calls are nested too deeply");
    *PUSH(p->scratch, p->scope_parents) = p->scope;
    p->scope = p->scope_parents.count - 1;
}

static void close_scope(Parser *p, uint32_t symbol_count) {
    p->symbols.count = symbol_count;
    p->scope = p->scope_parents.items[p->scope];
    p->depth--;
}

static Label *add_label(Parser *p, const char *name) {
    Label *label = PUSH(p->scratch, p->labels);
    *label = (Label){name, p->scope, p->kernel->code.count, NULL};
    return label;
}

/* Makes `label` the target of the instruction that is being decoded. */
void tx_add_jump(Parser *p, const char *label) {
    *PUSH(p->scratch, p->jumps) = (Jump){label, p->scope, p->kernel->code.count};
}

static void parse_label(Parser *p) {
    Label *label = add_label(p, tx_expect_name(p));
    tx_expect(p, ":");
    if (!tx_accept(p, ".branchtargets")) return;
    label->targets = p->token;
    do tx_expect_name(p);
    while (tx_accept(p, ","));
    tx_expect(p, ";");
}

static SourceLine parse_source_line(Parser *p) {
    SourceLine source = {.file = (uint32_t)tx_parse_integer(p, UINT32_MAX)};
    source.line = (uint32_t)tx_parse_integer(p, UINT32_MAX);
    source.column = (uint32_t)tx_parse_integer(p, UINT32_MAX);
    return source;
}

static InlinedLine *find_inlined(Parser *p, SourceLine line) {
    for (uint32_t i = 0; i < p->inlined_lines.count; i++)
        if (memcmp(&p->inlined_lines.items[i].line, &line, sizeof line) == 0)
            return &p->inlined_lines.items[i];
    return NULL;
}

/* Inlined code counts as the line of its outermost call, which is the one that the user wrote. */
static void parse_location(Parser *p) {
    SourceLine source = parse_source_line(p);
    while (p->token->kind != TOKEN_END && p->token->line == p->statement_line) {
        if (!tx_accept(p, "inlined_at")) {
            p->token++;
            continue;
        }
        InlinedLine inlined = {source, parse_source_line(p)};
        InlinedLine *caller = find_inlined(p, inlined.outermost), *known = find_inlined(p, source);
        if (caller) inlined.outermost = caller->outermost;
        *(known ? known : PUSH(p->scratch, p->inlined_lines)) = inlined;
        source = inlined.outermost;
    }
    if (source.line) p->source = source;
}

typedef ARRAY(Symbol) Symbols;

static Symbols parse_arguments(Parser *p) {
    Symbols arguments = {0};
    if (!tx_accept(p, "(") || tx_accept(p, ")")) return arguments;
    do {
        const Symbol *symbol = tx_find_symbol(p, tx_expect_name(p));
        if (!symbol || symbol->space != SPACE_LOCAL)
            tx_syntax_error(p, "a call's arguments must be .param variables");
        *PUSH(p->scratch, arguments) = *symbol;
    } while (tx_accept(p, ","));
    tx_expect(p, ")");
    return arguments;
}

/* Lets the callee's parameters name the caller's variables. */
static void bind_arguments(Parser *p, const Token *parameters, Symbols arguments) {
    for (uint32_t i = 0; i < arguments.count; i++) {
        if (!parameters) tx_syntax_error(p, "the call has too many arguments");
        if (i == 0) p->token = parameters;
        tx_expect(p, i == 0 ? "(" : ",");
        tx_expect(p, ".param");
        arguments.items[i].name = tx_parse_variable(p, SPACE_LOCAL).name;
        *PUSH(p->scratch, p->symbols) = arguments.items[i];
    }
}

static void expand_call(Parser *p, Function *callee, const Term *guard, Symbols results,
                        Symbols arguments) {
    if (callee->active)
        tx_syntax_error(p, "recursion, as in '%.80s', is not simulated", callee->name);
    const Token *resume = p->token;
    uint32_t symbol_count = p->symbols.count;
    open_scope(p);
    if (guard) {
        Term skip = *guard, end = {.kind = TERM_NAME, .text = RETURN_LABEL};
        skip.negated = !skip.negated;
        tx_decode(p, "bra", &skip, &end, 1);
    }
    bind_arguments(p, callee->results, results);
    bind_arguments(p, callee->parameters, arguments);
    callee->active = true;
    p->call_depth++;
    p->token = callee->body;
    parse_block(p);
    p->call_depth--;
    callee->active = false;
    add_label(p, RETURN_LABEL);
    close_scope(p, symbol_count);
    p->token = resume;
}

/* call: ('(' results ')' ',')? name (',' '(' arguments ')')? ';' */
static void parse_call(Parser *p, const Term *guard) {
    Symbols results = parse_arguments(p), arguments = {0};
    if (results.count) tx_expect(p, ",");
    const char *name = tx_expect_name(p);
    if (tx_accept(p, ",")) arguments = parse_arguments(p);
    tx_expect(p, ";");
    for (uint32_t i = 0; i < p->functions.count; i++) {
        if (strcmp(p->functions.items[i].name, name) != 0) continue;
        expand_call(p, &p->functions.items[i], guard, results, arguments);
        return;
    }
    if (strcmp(name, "__assertfail") != 0)
        tx_syntax_error(p, "'%.80s' is called, but the module does not define it", name);
    if (!arguments.count) tx_syntax_error(p, "'__assertfail' takes a message");
    Term message = {.kind = TERM_INTEGER, .text = name, .value = arguments.items[0].address};
    tx_decode(p, "tirx.assertfail", guard, &message, 1);
}

/* instruction: ('@' predicate)? mnemonic (term (',' term)*)? ';' */
static void parse_instruction(Parser *p) {
    if (p->kernel->code.count >= MOST_INSTRUCTIONS)
        tx_syntax_error(p, "a kernel may have at most %d instructions", MOST_INSTRUCTIONS);
    Term predicate, *guard = NULL;
    if (tx_accept(p, "@")) {
        predicate = tx_parse_term(p);
        guard = &predicate;
    }
    if (tx_accept(p, "call") || tx_accept(p, "call.uni")) {
        parse_call(p, guard);
        return;
    }
    if (p->token->kind != TOKEN_WORD || p->token->text[0] == '.')
        tx_unexpected(p, "an instruction");
    const char *mnemonic = p->token++->text;
    ARRAY(Term) terms = {0};
    if (!tx_at(p, ";")) {
        do *PUSH(p->scratch, terms) = tx_parse_term(p);
        while (tx_accept(p, ","));
    }
    tx_expect(p, ";");
    tx_decode(p, mnemonic, guard, terms.items, terms.count);
}

static void declare_variable(Parser *p, Space space) {
    Symbol variable = tx_parse_variable(p, space);
    tx_place_variable(p, &variable);
    *PUSH(p->scratch, p->symbols) = variable;
    tx_expect(p, ";");
}

static void parse_statement(Parser *p) {
    p->statement_line = p->token->line;
    if (tx_at(p, "{")) {
        parse_block(p);
    } else if (tx_accept(p, ".loc")) {
        parse_location(p);
    } else if (tx_accept(p, ".reg")) {
        tx_declare_registers(p);
    } else if (tx_accept(p, ".shared")) {
        declare_variable(p, SPACE_SHARED);
    } else if (tx_accept(p, ".local") || tx_accept(p, ".param")) {
        declare_variable(p, SPACE_LOCAL);
    } else if (tx_accept(p, ".pragma")) {
        while (p->token->kind == TOKEN_STRING || tx_at(p, ",")) p->token++;
        tx_expect(p, ";");
    } else if (p->token->kind == TOKEN_WORD && strcmp(p->token[1].text, ":") == 0) {
        parse_label(p);
    } else if (!tx_accept(p, ";")) {
        parse_instruction(p);
    }
}

static void parse_block(Parser *p) {
    uint32_t symbol_count = p->symbols.count;
    tx_expect(p, "{");
    open_scope(p);
    while (!tx_accept(p, "}")) parse_statement(p);
    close_scope(p, symbol_count);
}

static int compare_labels(const void *left, const void *right) {
    const Label *a = left, *b = right;
    if (a->scope != b->scope) return a->scope < b->scope ? -1 : 1;
    return strcmp(a->name, b->name);
}

static const Label *find_label(Parser *p, const char *name, uint32_t scope) {
    for (; p->labels.count; scope = p->scope_parents.items[scope]) {
        Label key = {.name = name, .scope = scope};
        const Label *found =
            bsearch(&key, p->labels.items, p->labels.count, sizeof key, compare_labels);
        if (found) return found;
        if (!scope) break;
    }
    tx_syntax_error(p, "label '%.80s' is not defined", name);
}

static void resolve_jump(Parser *p, const Jump *jump) {
    Instr *in = &p->kernel->code.items[jump->pc];
    p->statement_line = in->ptx_line;
    const Label *label = find_label(p, jump->name, jump->scope);
    const Token *list = label->targets; /* names with commas between them */
    in->target_count = 1;
    while (list && list[2 * in->target_count - 1].text[0] == ',') in->target_count++;
    in->targets = NEW(&p->module->arena, uint32_t, in->target_count);
    for (uint32_t i = 0; i < in->target_count; i++)
        in->targets[i] = list ? find_label(p, list[2 * i].text, label->scope)->pc : label->pc;
}

void tx_parse_body(Parser *p) {
    parse_block(p);
    p->statement_line = p->token[-1].line;
    tx_decode(p, "exit", NULL, NULL, 0);

    if (p->labels.count) qsort(p->labels.items, p->labels.count, sizeof(Label), compare_labels);
    for (uint32_t i = 1; i < p->labels.count; i++) {
        const Label *label = &p->labels.items[i];
        if (compare_labels(label - 1, label) != 0) continue;
        p->statement_line = p->kernel->code.items[MAX(label[-1].pc, label->pc)].ptx_line;
        tx_syntax_error(p, "label '%.80s' is defined twice", label->name);
    }
    for (uint32_t i = 0; i < p->jumps.count; i++) resolve_jump(p, &p->jumps.items[i]);
}
