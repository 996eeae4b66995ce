/* parser.y: the subset of Python's grammar that .tirx has. Actions only build nodes. The targets of
 * assignments are read as expressions, and elaboration checks them. */
%require "3.8"
%define api.pure full
%define api.prefix {tx_yy}
%define api.token.prefix {TOKEN_}
%define api.location.type {Span}
%define parse.error custom
%locations
%expect 0
%param {Reader *reader}

%code requires {
#include "support/text.h"
#include "syntax/reader.h"
}

%code {
#define YYMALLOC(bytes) tx_alloc(reader->job, bytes)
#define YYFREE(memory) ((void)(memory))
#define YYLLOC_DEFAULT(span, parts, count) \
    ((span) = (count) ? (Span){YYRHSLOC(parts, 1).begin, YYRHSLOC(parts, count).end} \
                      : (Span){YYRHSLOC(parts, 0).end, YYRHSLOC(parts, 0).end})

#define NODE(span, ...) \
    tx_node(reader->job, &(Node){.loc = tx_reader_loc(reader, span), .kind = NODE_##__VA_ARGS__})
#define BINARY(span, a, operator, b) \
    NODE(span, BINARY, .left = a, .op = OPERATOR_##operator, .right = b)
#define UNARY(span, operator, a) NODE(span, UNARY, .op = operator, .value = a)
#define JOIN(first, last) ((Span){(first).begin, (last).end})
#define EMPTY ((NodeList){0})
#define ADD(list, node) add(reader, list, node)
#define ONE(node) ADD(EMPTY, node)

static NodeList add(Reader *reader, NodeList list, const Node *node) {
    VEC_PUSH(reader->job, &list, node);
    return list;
}

static NodeList add_all(Reader *reader, NodeList list, NodeList more) {
    for (int i = 0; i < more.count; i++) list = ADD(list, more.at[i]);
    return list;
}

static Text *start_text(Reader *reader, const char *first) {
    Text *text = NEW(reader->job, Text);
    text->job = reader->job;
    tx_append(text, "%s", first);
    return text;
}

/* Called only when the parser's stack is full. */
static void yyerror(const Span *span, Reader *reader, const char *message) {
    (void)message;
    tx_syntax_error(reader, *span, tx_format(reader->job,
        "the source nests deeper than the limit of %d levels", TX_MAX_SYNTAX_DEPTH));
}
}

%union {
    const Node *node;
    NodeList list;
    const char *text;
    Text *pieces;
    uint64_t integer;
    double real;
    Operator op;
}

%token END 0 "the end of the file"
%token START_FILE START_EXPRESSION INDENT DEDENT
%token NEWLINE "the end of the line"
%token <text> NAME "a name" STRING "a string"
%token <integer> INTEGER "an integer"
%token <real> REAL "a number"
%token <op> COMPARISON "a comparison" UPDATE "an assignment"
%token AND "`and`" AS "`as`" ASSERT "`assert`" BREAK "`break`" CLASS "`class`" CONTINUE "`continue`"
%token DEF "`def`" ELIF "`elif`" ELSE "`else`" FALSE "`False`" FOR "`for`" FROM "`from`" IF "`if`"
%token IMPORT "`import`" IN "`in`" IS "`is`" LAMBDA "`lambda`" NONE "`None`" NONLOCAL "`nonlocal`"
%token NOT "`not`" OR "`or`" PASS "`pass`" RETURN "`return`" TRUE "`True`" WHILE "`while`"
%token WITH "`with`" YIELD "`yield`"
%token POWER "`**`" FLOOR_DIV "`//`" SHL "`<<`" SHR "`>>`" ARROW "`->`" ELLIPSIS "`...`"

%type <list> statements statement line small_statements block else_part loop_else assigned names
%type <list> modules imports imported with_items bases parameters parameter_list lambda_parameters
%type <list> lambda_parameter_list item_list member_list target_list arguments argument_list
%type <list> index_list pairs pair_list clauses comparisons decorators
%type <node> small compound module module_name import name parameter lambda_parameter
%type <node> annotation default
%type <node> items optional_items item member targets target test optional_test logic comparison
%type <node> operand primary atom argument indices index pair for_clause
%type <pieces> dotted strings
%type <op> comparator

%left OR
%left AND
%precedence NOT
%left '|'
%left '^'
%left '&'
%left SHL SHR
%left '+' '-'
%left '*' '/' FLOOR_DIV '%' '@'
%precedence SIGN

%%

start
    : START_FILE                    {}
    | START_FILE statements         { reader->statements = $2; }
    | START_EXPRESSION items NEWLINE { reader->expression = $2; }
    ;

/* Statements */

statements
    : statement
    | statements statement { $$ = add_all(reader, $1, $2); }
    ;

statement
    : line
    | compound { $$ = ONE($1); }
    | error NEWLINE { $$ = EMPTY; }
    | error NEWLINE INDENT statements DEDENT else_part { $$ = EMPTY; }
    | error INDENT statements DEDENT { $$ = EMPTY; }
    ;

line: small_statements NEWLINE | small_statements ';' NEWLINE ;

small_statements
    : small                      { $$ = ONE($1); }
    | small_statements ';' small { $$ = ADD($1, $3); }
    ;

small
    : items                       { $$ = NODE(@$, EXPRESSION, .value = $1); }
    | assigned items              { $$ = NODE(@$, ASSIGN, .items = $1, .value = $2); }
    | items UPDATE items          { $$ = NODE(@$, UPDATE, .left = $1, .op = $2, .value = $3); }
    | items ':' test default      { $$ = NODE(@$, DECLARE, .left = $1, .right = $3, .value = $4); }
    | PASS                        { $$ = NODE(@$, PASS); }
    | BREAK                       { $$ = NODE(@$, BREAK); }
    | CONTINUE                    { $$ = NODE(@$, CONTINUE); }
    | RETURN optional_items       { $$ = NODE(@$, RETURN, .value = $2); }
    | YIELD optional_items        { $$ = NODE(@$, YIELD, .value = $2); }
    | YIELD FROM test             { $$ = NODE(@$, YIELD_FROM, .value = $3); }
    | ASSERT test                 { $$ = NODE(@$, ASSERT, .value = $2); }
    | ASSERT test ',' test        { $$ = NODE(@$, ASSERT, .value = $2, .right = $4); }
    | NONLOCAL names              { $$ = NODE(@$, NONLOCAL, .items = $2); }
    | IMPORT modules              { $$ = NODE(@$, IMPORT, .items = $2); }
    | FROM here dotted IMPORT imported {
        $$ = NODE(@$, IMPORT_FROM, .text = tx_text($3), .items = $5);
    }
    ;

assigned
    : items '='          { $$ = ONE($1); }
    | assigned items '=' { $$ = ADD($1, $2); }
    ;

name: NAME { $$ = NODE(@$, NAME, .text = $1); } ;
names: name { $$ = ONE($1); } | names ',' name { $$ = ADD($1, $3); } ;

dotted
    : NAME            { $$ = start_text(reader, $1); }
    | dotted '.' NAME { $$ = $1; tx_append($$, ".%s", $3); }
    ;

/* The importing file's folder is searched first anyway. */
here: %empty | '.' ;

modules: module { $$ = ONE($1); } | modules ',' module { $$ = ADD($1, $3); } ;
module: module_name | module_name AS NAME { $$ = NODE(@$, AS, .value = $1, .text = $3); } ;
module_name: dotted { $$ = NODE(@$, NAME, .text = tx_text($1)); } ;

imported: '*' { $$ = EMPTY; } | imports | '(' imports comma ')' { $$ = $2; } ;
imports: import { $$ = ONE($1); } | imports ',' import { $$ = ADD($1, $3); } ;
import: name | name AS NAME { $$ = NODE(@$, AS, .value = $1, .text = $3); } ;

comma: %empty | ',' ;

compound
    : IF test ':' block else_part {
        $$ = NODE(JOIN(@1, @2), IF, .value = $2, .body = $4, .orelse = $5);
    }
    | WHILE test ':' block loop_else { $$ = NODE(JOIN(@1, @2), WHILE, .value = $2, .body = $4); }
    | FOR targets IN items ':' block loop_else {
        $$ = NODE(JOIN(@1, @4), FOR, .left = $2, .value = $4, .body = $6);
    }
    | WITH with_items ':' block { $$ = NODE(JOIN(@1, @2), WITH, .items = $2, .body = $4); }
    | decorators DEF NAME '(' parameters ')' result ':' block {
        $$ = NODE(JOIN(@2, @3), DEF, .decorators = $1, .text = $3, .items = $5, .body = $9);
    }
    | decorators CLASS NAME bases ':' block {
        $$ = NODE(JOIN(@2, @3), CLASS, .decorators = $1, .text = $3, .items = $4, .body = $6);
    }
    ;

block: line | NEWLINE INDENT statements DEDENT { $$ = $3; } ;

else_part
    : %empty         { $$ = EMPTY; }
    | ELSE ':' block { $$ = $3; }
    | ELIF test ':' block else_part {
        $$ = ONE(NODE(JOIN(@1, @2), IF, .value = $2, .body = $4, .orelse = $5));
    }
    ;

loop_else
    : %empty { $$ = EMPTY; }
    | ELSE ':' block {
        tx_syntax_error(reader, @1, "Python's `else` after a loop is not in the language");
        $$ = $3;
    }
    ;

/* `with (a, b as c):` is read as a tuple. */
with_items
    : member                { $$ = $1->kind == NODE_TUPLE ? $1->items : ONE($1); }
    | with_items ',' member { $$ = ADD($1, $3); }
    ;

decorators: %empty { $$ = EMPTY; } | decorators '@' test NEWLINE { $$ = ADD($1, $3); } ;
result: %empty | ARROW test ;
bases: %empty { $$ = EMPTY; } | '(' arguments ')' { $$ = $2; } ;

parameters: %empty { $$ = EMPTY; } | parameter_list comma ;
parameter_list: parameter { $$ = ONE($1); } | parameter_list ',' parameter { $$ = ADD($1, $3); } ;
parameter
    : NAME annotation default { $$ = NODE(@1, PARAMETER, .text = $1, .left = $2, .value = $3); }
    | '*'                     { $$ = NODE(@$, PARAMETER, .op = OPERATOR_MUL); }
    | '*' NAME annotation     { $$ = NODE(@2, PARAMETER, .op = OPERATOR_MUL, .text = $2); }
    | POWER NAME annotation   { $$ = NODE(@2, PARAMETER, .op = OPERATOR_POW, .text = $2); }
    ;
annotation: %empty { $$ = NULL; } | ':' test { $$ = $2; } ;
default: %empty { $$ = NULL; } | '=' test { $$ = $2; } ;

lambda_parameters: %empty { $$ = EMPTY; } | lambda_parameter_list comma ;
lambda_parameter_list
    : lambda_parameter                           { $$ = ONE($1); }
    | lambda_parameter_list ',' lambda_parameter { $$ = ADD($1, $3); }
    ;
lambda_parameter
    : NAME default { $$ = NODE(@1, PARAMETER, .text = $1, .value = $2); }
    | '*' NAME     { $$ = NODE(@2, PARAMETER, .op = OPERATOR_MUL, .text = $2); }
    | POWER NAME   { $$ = NODE(@2, PARAMETER, .op = OPERATOR_POW, .text = $2); }
    ;

/* Lists of expressions. A comma makes a tuple. */

optional_items: %empty { $$ = NULL; } | items ;
items
    : item
    | item ','        { $$ = NODE(@$, TUPLE, .items = ONE($1)); }
    | item_list comma { $$ = NODE(@$, TUPLE, .items = $1); }
    ;
item_list: item ',' item { $$ = ADD(ONE($1), $3); } | item_list ',' item { $$ = ADD($1, $3); } ;
item: test | '*' operand { $$ = NODE(@$, STAR, .value = $2); } ;

member_list: member { $$ = ONE($1); } | member_list ',' member { $$ = ADD($1, $3); } ;
member: item | test AS NAME { $$ = NODE(@$, AS, .value = $1, .text = $3); } ;

targets
    : target
    | target ','        { $$ = NODE(@$, TUPLE, .items = ONE($1)); }
    | target_list comma { $$ = NODE(@$, TUPLE, .items = $1); }
    ;
target_list
    : target ',' target      { $$ = ADD(ONE($1), $3); }
    | target_list ',' target { $$ = ADD($1, $3); }
    ;
target: primary | '*' primary { $$ = NODE(@$, STAR, .value = $2); } ;

/* Expressions, from the loosest to the tightest */

optional_test: %empty { $$ = NULL; } | test ;
test
    : logic
    | logic IF logic ELSE test { $$ = NODE(@$, CONDITIONAL, .left = $1, .value = $3, .right = $5); }
    | LAMBDA lambda_parameters ':' test {
        NodeList body = ONE(NODE(@4, RETURN, .value = $4));
        $$ = NODE(@$, LAMBDA, .text = "lambda", .items = $2, .body = body);
    }
    ;

logic
    : comparison
    | logic OR logic  { $$ = NODE(@$, OR, .left = $1, .right = $3); }
    | logic AND logic { $$ = NODE(@$, AND, .left = $1, .right = $3); }
    | NOT logic       { $$ = NODE(@$, NOT, .value = $2); }
    ;

comparison: operand | operand comparisons { $$ = NODE(@$, COMPARE, .left = $1, .items = $2); } ;
comparisons
    : comparator operand             { $$ = ONE(UNARY(@$, $1, $2)); }
    | comparisons comparator operand { $$ = ADD($1, UNARY(JOIN(@2, @3), $2, $3)); }
    ;
comparator
    : COMPARISON
    | IN     { $$ = OPERATOR_IN; }
    | NOT IN { $$ = OPERATOR_NOT_IN; }
    | IS     { $$ = OPERATOR_IS; }
    | IS NOT { $$ = OPERATOR_IS_NOT; }
    ;

operand
    : primary
    | operand '|' operand              { $$ = BINARY(@$, $1, OR, $3); }
    | operand '^' operand              { $$ = BINARY(@$, $1, XOR, $3); }
    | operand '&' operand              { $$ = BINARY(@$, $1, AND, $3); }
    | operand SHL operand              { $$ = BINARY(@$, $1, SHL, $3); }
    | operand SHR operand              { $$ = BINARY(@$, $1, SHR, $3); }
    | operand '+' operand              { $$ = BINARY(@$, $1, ADD, $3); }
    | operand '-' operand              { $$ = BINARY(@$, $1, SUB, $3); }
    | operand '*' operand              { $$ = BINARY(@$, $1, MUL, $3); }
    | operand '/' operand              { $$ = BINARY(@$, $1, DIV, $3); }
    | operand FLOOR_DIV operand        { $$ = BINARY(@$, $1, FLOOR_DIV, $3); }
    | operand '%' operand              { $$ = BINARY(@$, $1, MOD, $3); }
    | operand '@' operand              { $$ = BINARY(@$, $1, AT, $3); }
    | '+' operand %prec SIGN           { $$ = UNARY(@$, OPERATOR_ADD, $2); }
    | '-' operand %prec SIGN           { $$ = UNARY(@$, OPERATOR_SUB, $2); }
    | '~' operand %prec SIGN           { $$ = UNARY(@$, OPERATOR_INVERT, $2); }
    | primary POWER operand %prec SIGN { $$ = BINARY(@$, $1, POW, $3); }
    ;

primary
    : atom
    | primary '.' NAME          { $$ = NODE(@$, ATTRIBUTE, .value = $1, .text = $3); }
    | primary '(' arguments ')' { $$ = NODE(@$, CALL, .value = $1, .items = $3); }
    | primary '[' indices ']'   { $$ = NODE(@$, SUBSCRIPT, .value = $1, .right = $3); }
    ;

atom
    : name
    | INTEGER                         { $$ = NODE(@$, INTEGER, .integer = $1); }
    | REAL                            { $$ = NODE(@$, REAL, .real = $1); }
    | strings                         { $$ = NODE(@$, STRING, .text = tx_text($1)); }
    | TRUE                            { $$ = NODE(@$, BOOL, .integer = 1); }
    | FALSE                           { $$ = NODE(@$, BOOL, .integer = 0); }
    | NONE                            { $$ = NODE(@$, NONE); }
    | ELLIPSIS                        { $$ = NODE(@$, ELLIPSIS); }
    | '(' ')'                         { $$ = NODE(@$, TUPLE); }
    | '(' member_list ')' { $$ = $2.count == 1 ? $2.at[0] : NODE(@$, TUPLE, .items = $2); }
    | '(' member_list ',' ')'         { $$ = NODE(@$, TUPLE, .items = $2); }
    | '(' test clauses ')'            { $$ = NODE(@$, GENERATOR, .value = $2, .items = $3); }
    | '[' ']'                         { $$ = NODE(@$, LIST); }
    | '[' member_list comma ']'       { $$ = NODE(@$, LIST, .items = $2); }
    | '[' test clauses ']'            { $$ = NODE(@$, COMPREHENSION, .value = $2, .items = $3); }
    | '{' pairs '}'                   { $$ = NODE(@$, DICT, .items = $2); }
    | '{' items '}' {
        tx_syntax_error(reader, @$, "Python's sets are not in the language; use a tuple");
        $$ = $2;
    }
    | '{' pair clauses '}' {
        tx_syntax_error(reader, @$, "Python's dictionary comprehensions are not in the language");
        $$ = $2;
    }
    ;

strings
    : STRING         { $$ = start_text(reader, $1); }
    | strings STRING { $$ = $1; tx_append($$, "%s", $2); }
    ;

clauses
    : for_clause         { $$ = ONE($1); }
    | clauses for_clause { $$ = ADD($1, $2); }
    | clauses IF logic   { $$ = ADD($1, NODE(JOIN(@2, @3), IF, .value = $3)); }
    ;
for_clause: FOR targets IN logic { $$ = NODE(@$, FOR, .left = $2, .value = $4); } ;

pairs: %empty { $$ = EMPTY; } | pair_list comma ;
pair_list: pair { $$ = ONE($1); } | pair_list ',' pair { $$ = ADD($1, $3); } ;
pair: test ':' test { $$ = NODE(@$, PAIR, .left = $1, .right = $3); } ;

arguments: %empty { $$ = EMPTY; } | argument_list comma ;
argument_list: argument { $$ = ONE($1); } | argument_list ',' argument { $$ = ADD($1, $3); } ;
argument
    : item
    | test clauses  { $$ = NODE(@$, GENERATOR, .value = $1, .items = $2); }
    | NAME '=' test { $$ = NODE(@$, KEYWORD, .text = $1, .value = $3); }
    | POWER test    { $$ = NODE(@$, DOUBLE_STAR, .value = $2); }
    ;

indices
    : index_list     { $$ = $1.count == 1 ? $1.at[0] : NODE(@$, TUPLE, .items = $1); }
    | index_list ',' { $$ = NODE(@$, TUPLE, .items = $1); }
    ;
index_list: index { $$ = ONE($1); } | index_list ',' index { $$ = ADD($1, $3); } ;
index
    : item
    | optional_test ':' optional_test { $$ = NODE(@$, SLICE, .left = $1, .right = $3); }
    | optional_test ':' optional_test ':' optional_test {
        $$ = NODE(@$, SLICE, .left = $1, .right = $3, .value = $5);
    }
    ;

%%

static bool accepts(const yysymbol_kind_t *expected, int count, yysymbol_kind_t symbol) {
    for (int i = 0; i < count; i++)
        if (expected[i] == symbol) return true;
    return false;
}

/* Dozens of tokens may be legal at once. Names the one that was most likely left out. */
static const char *likely_wanted(const yypcontext_t *context) {
    static const struct {
        int token;
        const char *words;
    } guesses[] = {
        {TOKEN_INDENT, "an indented block"}, {TOKEN_INTEGER, "an expression"},
        {TOKEN_ELSE, "`else`"},              {')', "`,` or `)`"},
        {']', "`,` or `]`"},                 {TOKEN_NEWLINE, "the end of the line"},
        {':', "`:`"},                        {TOKEN_NAME, "a name"},
        {TOKEN_IMPORT, "`import`"},          {TOKEN_IN, "`in`"},
        {'}', "`,` or `}`"},                 {'(', "`(`"},
        {TOKEN_DEF, "`def`"},
    };
    yysymbol_kind_t expected[YYNTOKENS];
    int count = yypcontext_expected_tokens(context, expected, YYNTOKENS);
    if (accepts(expected, count, YYSYMBOL_WHILE)) return "a statement";
    for (int i = 0; i < TX_COUNT(guesses); i++)
        if (accepts(expected, count, YYTRANSLATE(guesses[i].token))) return guesses[i].words;
    return "something else";
}

static int yyreport_syntax_error(const yypcontext_t *context, Reader *reader) {
    yysymbol_kind_t found = yypcontext_token(context);
    Span span = *yypcontext_location(context);
    const char *seen = yysymbol_name(found);
    if (found != YYSYMBOL_NEWLINE && found != YYSYMBOL_STRING && span.end > span.begin)
        seen = tx_format(reader->job, "`%.*s`", (int)(span.end - span.begin),
                         reader->source->text + span.begin);
    else if (found == YYSYMBOL_DEDENT)
        seen = yysymbol_name(YYSYMBOL_YYEOF);

    const char *message =
        found == YYSYMBOL_INDENT  ? "unexpected indentation"
        : found == YYSYMBOL_YIELD ? "`yield` is only a statement; it has no value"
        : tx_format(reader->job, "expected %s, but found %s", likely_wanted(context), seen);
    tx_syntax_error(reader, span, message);
    return 0;
}
