/* fragment_layouts.c: layouts for fragments.
 *
 * An assignment links its destination to each operand, and a layout travels along links in both
 * directions. It starts from the layouts that exist, then from what gemms and TMEM copies want, and
 * last from the largest fragment still without one, which is coalesced for its memory accesses.
 * The first layout to reach a fragment stays; convert_layouts.c mends what then disagrees. */
#include "infer/steps.h"
#include "layout/fragment.h"
#include "layout/hardware.h"
#include "support/numbers.h"

/* `narrow` broadcasts to `wide` or, if `axis` is not negative, is its reduction along that. */
typedef struct Link {
    const View *wide, *narrow;
    int axis;
    bool is_spent;
} Link;

/* The ways that a layout may travel. An earlier one loses less, so it goes first. */
typedef enum Step { STEP_SAME, STEP_NARROW, STEP_WIDEN } Step;

typedef struct Inference {
    Kernel *kernel;
    Builder b; /* for questions alone */
    Stmt **declarations;
    VEC(Link) links;
    AccessList *accesses; /* by fragment */
} Inference;

static int threads_of(const Inference *in, const Buffer *buffer) {
    return tx_scope_of(in->kernel, in->declarations[buffer->id]).threads;
}

static int64_t view_size(const View *view) {
    return tx_shape_size(tx_view_shape(view));
}

/* Whether the layout holds its tile in not many more registers than an even split would. */
static bool is_frugal(const Layout *layout, int threads) {
    enum { FEW_REGISTERS = 16 };
    int64_t even = tx_ceil_div64(tx_shape_size(layout->shape), threads);
    return tx_layout_span(layout, AXIS_M) <= tx_max64(2 * even, FEW_REGISTERS);
}

/* Repeats the layout of a block in further registers until it covers `shape`. */
static bool repeat_to_cover(Layout *layout, Shape shape) {
    for (int d = shape.rank - 1; d >= 0; d--) {
        int64_t count = tx_ceil_div64(shape.extent[d], layout->shape.extent[d]);
        if (!tx_layout_tile(layout, d, count, tx_layout_span(layout, AXIS_M), AXIS_M)) return false;
        layout->shape.extent[d] = shape.extent[d];
    }
    return true;
}

/* Gives the view's buffer a layout under which the view has this one, if there is a good one. */
static bool adopt(Inference *in, const View *view, Layout layout) {
    Buffer *buffer = view->buffer;
    if (!tx_layout_recast(&layout, tx_dtype_bytes(view->dtype), tx_dtype_bytes(buffer->dtype)))
        return false;
    int from[TX_MAX_RANK];
    for (int d = 0; d < buffer->shape.rank; d++) from[d] = tx_view_dim_along(view, d);
    tx_layout_permute(&layout, buffer->shape.rank, from);
    if (!tx_view_is_whole(view)) {
        for (int d = 0; d < buffer->shape.rank; d++)
            if (from[d] >= 0 && tx_constant_or(view->start[d], 0) % view->extent[from[d]]->integer)
                return false;
        if (!repeat_to_cover(&layout, buffer->shape) || !is_frugal(&layout, threads_of(in, buffer)))
            return false;
    }
    tx_set_layout(in->kernel, buffer, &layout);
    return true;
}

/* Links */

static void add_links(Inference *in, const Stmt *s) {
    Job *job = in->kernel->job;
    if (!tx_is_op(s, OP_ASSIGN) || !tx_is_view_in(s->value->args[0], SPACE_FRAGMENT)) return;
    const View *dst = s->value->args[0]->view;
    Expr *value = s->value->args[1];
    if (tx_is_reduction(value)) {
        VEC_PUSH(job, &in->links,
                 (Link){value->args[0]->view, dst, tx_reduction_axis(value), false});
        return;
    }
    ExprList operands = {0};
    tx_tile_operands(job, value, &operands);
    for (int i = 0; i < operands.count; i++)
        VEC_PUSH(job, &in->links, (Link){dst, operands.at[i]->view, -1, false});
}

static Step step_of(const Link *link) {
    bool widens = !link->wide->buffer->layout;
    if (view_size(link->wide) != view_size(link->narrow)) return widens ? STEP_WIDEN : STEP_NARROW;
    return tx_view_is_whole(widens ? link->wide : link->narrow) ? STEP_SAME : STEP_NARROW;
}

static bool narrow_along(Inference *in, const Link *link) {
    Layout layout;
    if (!tx_view_fixed_layout(&in->b, link->wide, &layout)) return false;
    bool exists = link->axis >= 0 ? tx_layout_of_reduction(&layout, link->axis)
                                  : tx_layout_project(&layout, tx_view_shape(link->narrow));
    return exists && adopt(in, link->narrow, layout);
}

static bool widen_along(Inference *in, const Link *link) {
    Layout layout;
    if (!tx_view_fixed_layout(&in->b, link->narrow, &layout)) return false;
    if (link->axis >= 0) tx_layout_insert_dim(&layout, link->axis);
    int run = TX_VECTOR_BYTES / tx_dtype_bytes(link->wide->dtype);
    if (!tx_layout_expand(&layout, tx_view_shape(link->wide), run)) return false;
    bool grew = view_size(link->wide) > view_size(link->narrow);
    if (grew && !is_frugal(&layout, threads_of(in, link->wide->buffer))) return false;
    return adopt(in, link->wide, layout);
}

static bool take_step(Inference *in, Step step) {
    bool moved = false;
    for (Link *link = in->links.at; link != VEC_END(&in->links); link++) {
        bool has_wide = link->wide->buffer->layout, has_narrow = link->narrow->buffer->layout;
        if (link->is_spent || has_wide == has_narrow || step_of(link) != step) continue;
        link->is_spent = true;
        moved |= has_wide ? narrow_along(in, link) : widen_along(in, link);
        if (moved && step != STEP_SAME) break;
    }
    return moved;
}

static void propagate(Inference *in, Step last) {
    for (Step step = STEP_SAME; step <= last;) step = take_step(in, step) ? STEP_SAME : step + 1;
}

/* Anchors */

static void anchor_gemm_operands(Inference *in, int index) {
    TX_EACH_STMT (s, &in->kernel->body) {
        if (!tx_is_gemm(s) || !tx_is_view_in(s->value->args[index], SPACE_FRAGMENT)) continue;
        Buffer *buffer = s->value->args[index]->view->buffer;
        Site site = tx_site(in->kernel, s);
        Layout layout;
        if (buffer->layout || tx_mma_operand_layout(&site, index, SPACE_FRAGMENT, &layout))
            continue;
        tx_set_layout(in->kernel, buffer, &layout);
        int64_t copies = tx_iters_size(&layout.replica);
        if (index == GEMM_ACC && copies > 1)
            tx_remark(in->kernel->job, s->loc,
                      "`%s` does not divide among %d warps, so %lld groups of them each compute "
                      "all of it",
                      buffer->name, site.scope.threads / TX_WARP_THREADS, (long long)copies);
    }
}

/* Several layouts can move to and from TMEM, so one that a neighbour brings is tried first. */
static void anchor_tmem_copies(Inference *in) {
    TX_EACH_STMT (s, &in->kernel->body) {
        int index = tx_is_op(s, OP_COPY) ? tx_tmem_operand(s) : -1;
        if (index < 0) continue;
        const View *fragment = s->value->args[COPY_SRC - index]->view;
        Layout layout;
        if (!fragment->buffer->layout && tx_tmem_transfer_layout(in->kernel, s, &layout) &&
            adopt(in, fragment, layout))
            propagate(in, STEP_NARROW);
    }
}

/* Fragments that nothing anchors */

/* How a fragment is cut up and how it meets memory. */
typedef struct Habits {
    Shape block;    /* every slice is made of whole blocks */
    int reach;      /* 2 if it meets a tensor, else 1 if it meets shared memory */
    int contiguous; /* the dimension that is contiguous there */
} Habits;

static const View *memory_partner(const Access *access) {
    if (!tx_is_op(access->stmt, OP_COPY) && !tx_is_op(access->stmt, OP_ATOMIC_ADD)) return NULL;
    Expr *const *args = access->stmt->value->args;
    return args[args[0]->view == access->view ? 1 : 0]->view;
}

static Habits habits_of(const Inference *in, const Buffer *buffer) {
    Habits habits = {.block = buffer->shape, .contiguous = buffer->shape.rank - 1};
    const AccessList *accesses = &in->accesses[buffer->id];
    for (const Access *a = accesses->at; a != VEC_END(accesses); a++) {
        for (int d = 0; d < buffer->shape.rank && a->view->dtype == buffer->dtype; d++) {
            int dim = tx_view_dim_along(a->view, d);
            int64_t cut = tx_gcd64(tx_constant_or(a->view->start[d], 0),
                                   dim < 0 ? 1 : a->view->extent[dim]->integer);
            habits.block.extent[d] = (int32_t)tx_gcd64(habits.block.extent[d], cut);
        }
        const View *memory = memory_partner(a);
        int reach = !memory ? 0 : memory->buffer->space == SPACE_GLOBAL ? 2 : 1;
        if (reach <= habits.reach) continue;
        int dim = tx_view_dim_along(memory, memory->buffer->shape.rank - 1);
        if (dim < 0 || a->view->along[dim] < 0) continue;
        habits.reach = reach;
        habits.contiguous = a->view->along[dim];
    }
    return habits;
}

static Layout coalesced_along(Shape shape, int contiguous, int element_bytes, int threads) {
    int last = shape.rank - 1, from[TX_MAX_RANK];
    Shape swapped = shape;
    for (int d = 0; d <= last; d++) {
        from[d] = d == contiguous ? last : d == last ? contiguous : d;
        swapped.extent[d] = shape.extent[from[d]];
    }
    Layout layout = tx_layout_coalesced(swapped, element_bytes, threads);
    tx_layout_permute(&layout, shape.rank, from);
    return layout;
}

/* The largest goes first; of equals, the most finely sliced, and then the nearest to a tensor. */
static bool goes_before(const Buffer *x, Habits x_habits, const Buffer *y, Habits y_habits) {
    int64_t order[] = {tx_shape_size(x->shape) - tx_shape_size(y->shape),
                       tx_shape_size(y_habits.block) - tx_shape_size(x_habits.block),
                       x_habits.reach - y_habits.reach};
    for (int i = 0; i < TX_COUNT(order); i++)
        if (order[i] != 0) return order[i] > 0;
    return false;
}

static bool is_open(const Inference *in, const Buffer *buffer) {
    return buffer->space == SPACE_FRAGMENT && !buffer->layout && in->declarations[buffer->id];
}

static bool seed_one(Inference *in, const Habits *habits, int count) {
    Buffer **buffers = in->kernel->buffers.at, *seed = NULL;
    for (int id = 0; id < count; id++)
        if (is_open(in, buffers[id]) &&
            (!seed || goes_before(buffers[id], habits[id], seed, habits[seed->id])))
            seed = buffers[id];
    if (!seed) return false;

    /* Its layout will spread to its equals, and the narrowest of them needs the longest runs. */
    int bytes = habits[seed->id].reach ? tx_dtype_bytes(seed->dtype) : tx_dtype_bytes(DT_F64);
    for (int id = 0; id < count; id++)
        if (is_open(in, buffers[id]) && habits[id].reach &&
            tx_shape_size(buffers[id]->shape) == tx_shape_size(seed->shape))
            bytes = (int)tx_min64(bytes, tx_dtype_bytes(buffers[id]->dtype));

    /* With one layout for every block, the slices of a tile can meet without changing threads. */
    Habits own = habits[seed->id];
    int threads = threads_of(in, seed);
    Layout layout = coalesced_along(own.block, own.contiguous, bytes, threads);
    if (!repeat_to_cover(&layout, seed->shape) || !is_frugal(&layout, threads))
        layout = coalesced_along(seed->shape, own.contiguous, bytes, threads);
    tx_set_layout(in->kernel, seed, &layout);
    return true;
}

void tx_choose_fragment_layouts(Kernel *kernel) {
    Job *job = kernel->job;
    int count = kernel->buffers.count;
    Inference in = {.kernel = kernel,
                    .b = tx_build_at_end(kernel, &kernel->body, kernel->loc),
                    .declarations = tx_declarations(kernel),
                    .accesses = NEW_ARRAY(job, AccessList, count)};
    AccessList accesses = {0};
    TX_EACH_STMT (s, &kernel->body) {
        add_links(&in, s);
        tx_stmt_accesses(job, s, &accesses);
    }
    for (const Access *a = accesses.at; a != VEC_END(&accesses); a++)
        VEC_PUSH(job, &in.accesses[a->view->buffer->id], *a);

    anchor_gemm_operands(&in, GEMM_ACC);
    anchor_gemm_operands(&in, GEMM_A);
    propagate(&in, STEP_NARROW);
    anchor_tmem_copies(&in);

    Habits *habits = NEW_ARRAY(job, Habits, count);
    for (int id = 0; id < count; id++)
        if (is_open(&in, kernel->buffers.at[id]))
            habits[id] = habits_of(&in, kernel->buffers.at[id]);
    do propagate(&in, STEP_WIDEN);
    while (seed_one(&in, habits, count));
}
