/* ast.h: the syntax tree of a .tirx file. One node type serves expressions and statements; each
 * kind lists the fields that it uses. A field in brackets may be NULL. */
#ifndef TX_SYNTAX_AST_H
#define TX_SYNTAX_AST_H

#include "support/job.h"

enum {
    TX_MAX_SOURCE_BYTES = 4 << 20,
    TX_MAX_NAME_BYTES = 200,
    TX_MAX_SYNTAX_DEPTH = 256, /* of the tree, so that whatever walks it may recurse */
};

typedef enum NodeKind {
    NODE_NAME,    /* text */
    NODE_INTEGER, /* integer */
    NODE_REAL,    /* real */
    NODE_STRING,  /* text */
    NODE_BOOL,    /* integer */
    NODE_NONE,
    NODE_ELLIPSIS,
    NODE_TUPLE,         /* items */
    NODE_LIST,          /* items */
    NODE_DICT,          /* items, each a PAIR */
    NODE_PAIR,          /* left: right */
    NODE_COMPREHENSION, /* [value items], each item a FOR or an IF with no body */
    NODE_GENERATOR,     /* (value items), the same */
    NODE_UNARY,         /* op value */
    NODE_BINARY,        /* left op right */
    NODE_COMPARE,       /* left items, each a UNARY that holds one comparison and its right side */
    NODE_AND,           /* left and right */
    NODE_OR,            /* left or right */
    NODE_NOT,           /* not value */
    NODE_CONDITIONAL,   /* left if value else right */
    NODE_CALL,          /* value(items) */
    NODE_KEYWORD,       /* text=value */
    NODE_STAR,          /* *value */
    NODE_DOUBLE_STAR,   /* **value */
    NODE_ATTRIBUTE,     /* value.text */
    NODE_SUBSCRIPT,     /* value[right] */
    NODE_SLICE,         /* [left]:[right]:[value] */
    NODE_AS,            /* value as text */
    NODE_PARAMETER,     /* op text: [left] = [value]; op is MUL for * and POW for **; [text] */
    NODE_LAMBDA,        /* lambda items: body, which is one RETURN */

    NODE_EXPRESSION, /* value */
    NODE_ASSIGN,     /* items = value */
    NODE_UPDATE,     /* left op= value */
    NODE_DECLARE,    /* left: right = [value] */
    NODE_PASS,
    NODE_BREAK,
    NODE_CONTINUE,
    NODE_RETURN,      /* return [value] */
    NODE_YIELD,       /* yield [value] */
    NODE_YIELD_FROM,  /* yield from value */
    NODE_ASSERT,      /* assert value, [right] */
    NODE_NONLOCAL,    /* nonlocal items */
    NODE_IMPORT,      /* import items, each a NAME, perhaps dotted, or an AS */
    NODE_IMPORT_FROM, /* from text import items; no items stands for * */
    NODE_IF,          /* if value: body, else: orelse */
    NODE_WHILE,       /* while value: body */
    NODE_FOR,         /* for left in value: body */
    NODE_WITH,        /* with items: body */
    NODE_DEF,         /* @decorators def text(items): body */
    NODE_CLASS,       /* @decorators class text(items): body */
} NodeKind;

typedef enum Operator {
    OPERATOR_NONE,
    OPERATOR_ADD,
    OPERATOR_SUB,
    OPERATOR_MUL,
    OPERATOR_DIV,
    OPERATOR_FLOOR_DIV,
    OPERATOR_MOD,
    OPERATOR_POW,
    OPERATOR_AT,
    OPERATOR_SHL,
    OPERATOR_SHR,
    OPERATOR_AND,
    OPERATOR_OR,
    OPERATOR_XOR,
    OPERATOR_INVERT,
    OPERATOR_EQ,
    OPERATOR_NE,
    OPERATOR_LT,
    OPERATOR_LE,
    OPERATOR_GT,
    OPERATOR_GE,
    OPERATOR_IN,
    OPERATOR_NOT_IN,
    OPERATOR_IS,
    OPERATOR_IS_NOT,
} Operator;

typedef struct Node Node;
typedef VEC(const Node *) NodeList;

struct Node {
    NodeKind kind;
    Operator op;
    Loc loc; /* of a compound statement: its first line */
    int depth;
    bool yields; /* holds a `yield` that is in no inner function; of a DEF: is a generator */
    union {
        uint64_t integer;
        double real;
        const char *text;
    };
    const Node *left, *right, *value;
    NodeList items, body;
    union {
        NodeList orelse, decorators;
    };
};

/* Copies the node into the job, and works out `depth` and `yields`. */
const Node *tx_node(Job *job, const Node *fields);

/* Both report every syntax error that they find, and then abandon the job if there was any. */
NodeList tx_parse(Job *job, const Source *source);
const Node *tx_parse_expression(Job *job, const Source *source);

#endif
