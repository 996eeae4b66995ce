/* footprints.c: works out indices for every thread; see footprints.h. */
#include "memory/footprints.h"

#include "ir/affine.h"
#include "support/numbers.h"

enum { MAX_NODES = 64, MAX_THREADS = TX_MAX_WARPS * TX_WARP_THREADS, SLOTS = 2 * MAX_THREADS };

/* The sum of `common`, which is the same in all threads, and `own`, which their numbers decide. */
typedef struct Index {
    bool is_known;
    Affine common, own;
    uint32_t *values; /* of `own`, by thread; worked out when first needed */
} Index;

struct Footprint {
    const View *view;
    Index *index; /* by dimension */
    int threads;
};

/* A role counts its threads anew, so a number that was taken outside it says nothing. */
static Expr *definition_of(const Hazards *h, const Expr *e) {
    const Stmt *s = e->var->kind == VAR_LET ? tx_definition(h->uniformity, e->var) : NULL;
    bool counts = s && s->kind == STMT_LET && tx_enclosing(s, STMT_ROLE) == h->scope.role;
    return counts ? s->value : NULL;
}

static bool is_computable(const Hazards *h, const Expr *e, int *nodes) {
    if (!e || e->type.dtype != DT_I32 || e->type.lanes != 1 || ++*nodes > MAX_NODES) return false;
    int64_t k = e->count == 2 ? tx_constant_or(e->args[1], -1) : -1;
    switch (e->op) {
    case OP_CONST:
    case OP_THREAD_ID:
    case OP_WARP_ID:
    case OP_LANE_ID: return true;
    case OP_VAR: return is_computable(h, definition_of(h, e), nodes);
    case OP_FLOOR_DIV:
    case OP_MOD: return k > 0 && is_computable(h, e->args[0], nodes);
    case OP_SHL:
    case OP_SHR: return k >= 0 && k < 32 && is_computable(h, e->args[0], nodes);
    case OP_ADD:
    case OP_SUB:
    case OP_MUL:
    case OP_AND:
    case OP_OR:
    case OP_XOR: return is_computable(h, e->args[0], nodes) && is_computable(h, e->args[1], nodes);
    default: return false;
    }
}

static uint32_t compute(const Hazards *h, const Expr *e, uint32_t thread) {
    if (e->op == OP_VAR) return compute(h, definition_of(h, e), thread);
    uint32_t x = e->count == 2 ? compute(h, e->args[0], thread) : 0;
    uint32_t y = e->count == 2 ? compute(h, e->args[1], thread) : 0;
    switch (e->op) {
    case OP_THREAD_ID: return thread;
    case OP_WARP_ID: return thread / TX_WARP_THREADS;
    case OP_LANE_ID: return thread % TX_WARP_THREADS;
    case OP_FLOOR_DIV: return (uint32_t)tx_floor_div64((int32_t)x, e->args[1]->integer);
    case OP_MOD: return (uint32_t)tx_floor_mod64((int32_t)x, e->args[1]->integer);
    case OP_SHL: return x << y;
    case OP_SHR: return (uint32_t)tx_floor_div64((int32_t)x, INT64_C(1) << y);
    case OP_ADD: return x + y;
    case OP_SUB: return x - y;
    case OP_MUL: return x * y;
    case OP_AND: return x & y;
    case OP_OR: return x | y;
    case OP_XOR: return x ^ y;
    default: return (uint32_t)e->integer;
    }
}

static bool is_common(const Hazards *h, Expr *e) {
    return e->is_stable && tx_level_of(h->uniformity, e) <= tx_scope_level(h->scope);
}

static Index split_index(const Hazards *h, Expr *e) {
    Affine form = tx_affine(e);
    Index index = {.is_known = true, .own.constant = form.constant};
    for (const Term *term = form.terms; term < form.terms + form.count; term++) {
        int nodes = 0;
        bool is_own = is_computable(h, term->atom, &nodes);
        Affine *part = is_own ? &index.own : &index.common;
        part->terms[part->count++] = *term;
        index.is_known &= is_own || is_common(h, term->atom);
    }
    return index;
}

Footprint *tx_footprint(Hazards *h, const Stmt *s, const View *element) {
    if (element->peer || tx_enclosing(s, STMT_ROLE) != h->scope.role) return NULL;
    int rank = element->buffer->shape.rank;
    Index indices[TX_MAX_RANK];
    bool tells_threads = false;
    for (int d = 0; d < rank; d++) {
        indices[d] = split_index(h, element->start[d]);
        tells_threads |= indices[d].is_known && indices[d].own.count > 0;
    }
    if (!tells_threads) return NULL;
    Footprint *f = NEW(h->b.job, Footprint);
    *f = (Footprint){element, NEW_ARRAY(h->b.job, Index, rank),
                     tx_role_threads(h->b.kernel, h->scope)};
    for (int d = 0; d < rank; d++) f->index[d] = indices[d];
    return f;
}

bool tx_footprints_equal(const Footprint *x, const Footprint *y) {
    return x && y && tx_view_equal(x->view, y->view);
}

static const uint32_t *values_of(Hazards *h, Footprint *f, int dim) {
    Index *index = &f->index[dim];
    if (index->values) return index->values;
    index->values = NEW_ARRAY(h->b.job, uint32_t, f->threads);
    for (int t = 0; t < f->threads; t++) {
        uint32_t value = (uint32_t)index->own.constant;
        for (const Term *term = index->own.terms; term < index->own.terms + index->own.count;
             term++)
            value += (uint32_t)term->factor * compute(h, term->atom, (uint32_t)t);
        index->values[t] = value;
    }
    return index->values;
}

/* Whether the common parts cancel, so that the indices are equal only where the own parts are. */
static bool are_comparable(const Index *x, const Index *y, const Stmt *across) {
    if (!x->is_known || !y->is_known || x->common.count != y->common.count) return false;
    for (const Term *a = x->common.terms; a < x->common.terms + x->common.count; a++) {
        bool cancels = false;
        for (const Term *b = y->common.terms; b < y->common.terms + y->common.count; b++)
            cancels |= a->factor == b->factor && tx_expr_equal(a->atom, b->atom);
        if (!cancels || (across && tx_uses_var_of(a->atom, across))) return false;
    }
    return true;
}

/* Keys are hashes of elements. Two elements with one key count as one, which costs a barrier. */
static bool do_keys_meet(const uint64_t *x, const uint64_t *y, int threads) {
    int16_t first[SLOTS] = {0}; /* 1 + the first thread that has a key in `x` */
    bool is_shared[SLOTS] = {0};
    for (int pass = 0; pass < 2; pass++)
        for (int t = 0; t < threads; t++) {
            uint64_t key = pass == 0 ? x[t] : y[t];
            int slot = (int)((key >> 40) % SLOTS);
            while (first[slot] && x[first[slot] - 1] != key) slot = (slot + 1) % SLOTS;
            if (pass == 1 && first[slot] && (is_shared[slot] || first[slot] != t + 1)) return true;
            if (pass == 0 && first[slot]) is_shared[slot] = true;
            if (pass == 0 && !first[slot]) first[slot] = (int16_t)(t + 1);
        }
    return false;
}

bool tx_may_threads_meet(Hazards *h, Footprint *earlier, Footprint *later, const Stmt *across) {
    static const uint64_t MIX = UINT64_C(0x9E3779B97F4A7C15);
    if (earlier->view->buffer != later->view->buffer || earlier->view->dtype != later->view->dtype)
        return true;
    uint64_t x[MAX_THREADS] = {0}, y[MAX_THREADS] = {0};
    for (int d = 0; d < later->view->buffer->shape.rank; d++) {
        if (!are_comparable(&earlier->index[d], &later->index[d], across)) continue;
        const uint32_t *from = values_of(h, earlier, d), *to = values_of(h, later, d);
        for (int t = 0; t < later->threads; t++) {
            x[t] = (x[t] + from[t]) * MIX;
            y[t] = (y[t] + to[t]) * MIX;
        }
    }
    return do_keys_meet(x, y, later->threads);
}
