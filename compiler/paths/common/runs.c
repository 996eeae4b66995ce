/* runs.c: finds the runs of a view, and for a gather their condition; see runs.h. */
#include "paths/common/runs.h"

#include "ir/affine.h"
#include "ir/gather.h"
#include "paths/common/spread.h"
#include "support/numbers.h"

/* How an integer tile or a mask changes within each run along its last dimension. */
typedef enum Slope {
    LEVEL,  /* not at all */
    RISING, /* by one for each element, from a multiple of the width; so it cannot wrap */
    UNEVEN,
} Slope;

typedef struct Search {
    Builder *b;
    int width;
    Expr *condition;
} Search;

static bool require(Search *s, Expr *condition) {
    s->condition = tx_and(s->b, s->condition, condition);
    return !tx_is_value(s->condition, false);
}

/* Whether all its elements are multiples of the width, if the condition holds. */
static bool is_multiple(Search *s, Expr *e) {
    if (e->facts.divisor % s->width == 0) return true;
    if (!tx_is_tile(e))
        return tx_is_multiple(e, s->width) ||
               require(s, tx_op_k(s->b, OP_EQ, tx_op_k(s->b, OP_AND, e, s->width - 1), 0));
    Expr *const *args = e->args;
    switch (e->op) {
    case OP_ADD:
    case OP_SUB: return is_multiple(s, args[0]) && is_multiple(s, args[1]);
    case OP_MUL: return is_multiple(s, args[!tx_is_tile(args[1])]);
    case OP_CONVERT: return tx_is_integer(args[0]->type.dtype) && is_multiple(s, args[0]);
    default: return false;
    }
}

static bool divides_into_runs(Search *s, Expr *divisor) {
    return !tx_is_tile(divisor) && is_multiple(s, divisor) &&
           require(s, tx_op_k(s->b, OP_GT, divisor, 0));
}

/* The slope of `e`, of which one operand rises and any other is level. */
static Slope slope_after_rise(Search *s, const Expr *e, int rising) {
    if (e->op == OP_CONVERT) return tx_is_integer(e->type.dtype) ? RISING : UNEVEN;
    if (e->count != 2) return UNEVEN;
    Expr *other = e->args[!rising];
    bool is_first = rising == 0;
    switch (e->op) {
    case OP_ADD: return is_multiple(s, other) ? RISING : UNEVEN;
    case OP_SUB: return is_first && is_multiple(s, other) ? RISING : UNEVEN;
    case OP_MOD: return is_first && divides_into_runs(s, other) ? RISING : UNEVEN;
    case OP_FLOOR_DIV: return is_first && divides_into_runs(s, other) ? LEVEL : UNEVEN;
    case OP_AND: return (~tx_constant_or(other, 0) & (s->width - 1)) == 0 ? RISING : UNEVEN;
    case OP_SHR: return is_first && tx_constant_or(other, 0) >= tx_log2(s->width) ? LEVEL : UNEVEN;
    case OP_LT:
    case OP_GE: return is_first && is_multiple(s, other) ? LEVEL : UNEVEN;
    case OP_GT:
    case OP_LE: return !is_first && is_multiple(s, other) ? LEVEL : UNEVEN;
    default: return UNEVEN;
    }
}

static bool varies(const Expr *e) {
    return e && tx_is_tile(e) && e->type.shape.extent[e->type.shape.rank - 1] > 1;
}

static Slope slope_of(Search *s, const Expr *e) {
    if (!varies(e)) return LEVEL;
    if (e->op == OP_ARANGE) return e->args[0]->integer == e->type.shape.rank - 1 ? RISING : LEVEL;
    if (!(tx_op_info(e->op)->effects & FX_ELEMENTWISE)) return UNEVEN;
    int rising = -1;
    for (int i = 0; i < e->count; i++) {
        Slope slope = slope_of(s, e->args[i]);
        if (slope == UNEVEN || (slope == RISING && rising >= 0)) return UNEVEN;
        if (slope == RISING) rising = i;
    }
    return rising < 0 ? LEVEL : slope_after_rise(s, e, rising);
}

/* A level mask puts whole runs outside the edges, which are tested at a run's first element. */
static Slope slope_of_index(Search *s, const Expr *e) {
    if (e->op != OP_WHERE || !tx_is_value(e->args[2], -1)) return slope_of(s, e);
    return slope_of(s, e->args[0]) == LEVEL ? slope_of_index(s, e->args[1]) : UNEVEN;
}

static bool has_aligned_rows(Search *s, const View *view) {
    const Buffer *tensor = view->buffer;
    int last = tensor->shape.rank - 1;
    return tensor->is_aligned && !tensor->has_odd_rows && is_multiple(s, view->start[last]) &&
           is_multiple(s, view->low[last]) && is_multiple(s, view->high[last]);
}

static Runs runs_of_gather(Builder *b, const View *view, bool is_store) {
    const Buffer *tensor = view->buffer;
    int dim = view->rank - 1, last = tensor->shape.rank - 1;
    int64_t width = tx_gcd64(TX_VECTOR_BYTES / tx_dtype_bytes(view->dtype),
                             tx_constant_or(view->extent[dim], 1));
    Search s = {b, (int)width, tx_bool(b, true)};
    if (width == 1 || view->along[dim] >= 0 || tensor->is_volatile || tensor->is_polled ||
        tensor->is_atomic)
        return tx_no_runs(b);
    bool any_varies = varies(view->index[last]);
    for (int along = 0; along < last; along++) {
        if (!view->index[along]) continue;
        if (slope_of(&s, view->index[along]) != LEVEL) return tx_no_runs(b);
        any_varies |= varies(view->index[along]);
    }
    Slope slope = view->index[last] ? slope_of_index(&s, view->index[last]) : LEVEL;
    bool has_runs =
        slope == RISING ? has_aligned_rows(&s, view) : slope == LEVEL && any_varies && !is_store;
    return has_runs ? (Runs){dim, s.width, s.condition, slope == LEVEL} : tx_no_runs(b);
}

Runs tx_no_runs(Builder *b) {
    return (Runs){-1, 1, tx_bool(b, true), false};
}

Runs tx_runs(Builder *b, const View *view, bool is_store) {
    int dim = tx_contiguous_dim(view);
    if (dim < 0 && view->buffer->space == SPACE_GLOBAL && tx_is_gathered(view))
        return runs_of_gather(b, view, is_store);
    return (Runs){dim, tx_vector_width(b, view), tx_bool(b, true), false};
}
