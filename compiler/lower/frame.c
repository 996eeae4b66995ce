/* frame.c: what the compiler does around a kernel: thread numbers, barrier set-up, taking and
 * returning TMEM, and keeping a cluster's CTAs alive for each other. */
#include "analysis/access.h"
#include "ir/storage.h"
#include "ir/walk.h"
#include "lower/driver.h"
#include "support/numbers.h"
#include "support/text.h"

enum { MIN_TMEM_COLUMNS = 32, MAX_UNROLLED_INITS = 16 };

typedef struct Survey {
    bool reaches_peers, shares_memory, signals_peers, is_paired, narrows, meets_peers;
} Survey;

static bool survey_expr(void *context, Expr *e) {
    Survey *survey = context;
    if (e->op == OP_VIEW && e->view->peer) {
        survey->reaches_peers = true;
        survey->shares_memory |= e->view->buffer->space == SPACE_SHARED;
    }
    survey->signals_peers |= e->op == OP_ARRIVE && e->args[0]->view->peer;
    survey->is_paired |= e->op == OP_GEMM_ASYNC && tx_constant_or(e->args[GEMM_PAIR], 0);
    survey->reaches_peers |= survey->is_paired || e->op == OP_ASM || e->op == OP_TRY_CANCEL ||
                             (e->op == OP_COPY_ASYNC && e->args[ASYNC_MULTICAST]) ||
                             (e->op == OP_MMA_COMMIT && e->args[1]);
    survey->meets_peers |= e->op == OP_CLUSTER_SYNC;
    survey->narrows |= e->op == OP_GEMM || (tx_op_info(e->op)->effects & FX_ASYNC);
    return true;
}

static Survey survey_kernel(const Kernel *kernel) {
    Survey survey = {0};
    TX_EACH_STMT (s, &kernel->body) {
        survey.narrows |= s->kind == STMT_ROLE || s->kind == STMT_EACH || s->kind == STMT_ONE;
        tx_visit_stmt(s, survey_expr, &survey);
    }
    survey.reaches_peers &= tx_cluster_size(kernel) > 1;
    return survey;
}

/* Only loads through the read-only cache may overtake stores. That matters in a loop over single
 * elements, and where a load follows a store in straight-line code. */
static bool wants_read_only_cache(Kernel *kernel) {
    const Block *stored_in = NULL;
    AccessList accesses = {0};
    TX_EACH_STMT (s, &kernel->body) {
        bool follows_store = s->parent == stored_in;
        bool is_in_loop = s->kind == STMT_WHILE || tx_enclosing_loop(s);
        accesses.count = 0;
        tx_stmt_accesses(kernel->job, s, &accesses);
        for (const Access *a = accesses.at; a != VEC_END(&accesses); a++) {
            if (a->writes && a->view->buffer->space == SPACE_GLOBAL) stored_in = s->parent;
            if (tx_is_constant_tensor(kernel, a->view->buffer) &&
                (follows_store || (a->view->rank == 0 && is_in_loop)))
                return true;
        }
    }
    return false;
}

static void number_threads(Lowering *l, bool needs_uniform_warp) {
    Builder *b = &l->b;
    int warps = l->kernel->warps;
    Expr *thread = tx_special_register(b, "tid.x", (Facts){0, warps * TX_WARP_THREADS - 1, 1});
    Expr *warp = tx_op_k(b, OP_FLOOR_DIV, thread, TX_WARP_THREADS);
    /* A shuffle shows ptxas that the warp agrees, so that it may use uniform registers. */
    if (needs_uniform_warp && warps > 1)
        warp = tx_intrinsic(
            b, "shfl.sync.idx.i32", tx_scalar_type(DT_I32),
            TX_ARGS(tx_i32(b, -1), warp, tx_i32(b, 0), tx_i32(b, TX_WARP_THREADS - 1)));
    l->thread = l->cta_thread = l->state->role_thread = thread;
    l->warp = l->cta_warp = l->state->role_warp =
        tx_let_ranged(b, "warp", warp, (Facts){0, warps - 1, 1});
    l->instance = tx_i32(b, 0);
}

/* Where exchanges alone reach the peers, a CTA does its own work while those start, and waits for
 * them at its first exchange. The cluster has one barrier, so nothing else may use that meanwhile.
 */
static void prepare_exchanges(Lowering *l, Survey *survey) {
    Kernel *kernel = l->kernel;
    TX_EACH_STMT (s, &kernel->body)
        if (tx_is_op(s, OP_CLUSTER_EXCHANGE))
            VEC_PUSH(kernel->job, &l->exchanged, s->value->args[COPY_DST]->view->buffer);
    if (l->exchanged.count == 0 || tx_cluster_size(kernel) == 1) return;
    survey->reaches_peers |= survey->meets_peers;
    if (!survey->reaches_peers)
        l->has_met_peers = tx_variable(&l->b, "has_met_peers", tx_bool(&l->b, false));
}

void tx_await_peers(Lowering *l) {
    if (!l->has_met_peers) return;
    Builder first = tx_build_if(&l->b, tx_not(&l->b, tx_ref(&l->b, l->has_met_peers)));
    tx_void_intrinsic(&first, "barrier.cluster.wait.aligned", 0, NULL);
    tx_set(&l->b, l->has_met_peers, tx_bool(&l->b, true));
}

Frame tx_open_frame(Lowering *l) {
    Kernel *kernel = l->kernel;
    Survey survey = survey_kernel(kernel);
    l->is_paired = survey.is_paired;
    l->shares_memory =
        survey.shares_memory || (survey.signals_peers && tx_tensors_cross_barriers(kernel));
    l->state->uses_tmem = kernel->tmem_columns > 0;
    number_threads(l, survey.narrows || kernel->tmem_columns > 0);
    prepare_exchanges(l, &survey);
    Frame frame = {.reaches_peers = survey.reaches_peers};
    frame.wants_read_only_cache = wants_read_only_cache(kernel);
    frame.start = l->b.before ? l->b.before->prev : kernel->body.last;
    if (kernel->tmem_columns == 0) return frame;

    Type word = tx_scalar_type(DT_U32);
    frame.tmem_slot = tx_new_buffer(kernel, "tmem_address", kernel->launch_loc, SPACE_SHARED,
                                    tx_tile_type(DT_U32, (Shape){1, {1}}));
    tx_append_buffer(kernel, frame.tmem_slot);
    l->tmem_base = tx_let(&l->b, "tmem", tx_read(&l->b, frame.tmem_slot, tx_i32(&l->b, 0), word));
    return frame;
}

static void initialise(Builder b, Buffer *barriers) {
    int count = barriers->shape.extent[0];
    Expr *index = NULL;
    if (count > MAX_UNROLLED_INITS) {
        Stmt *loop = tx_for(&b, "i", tx_i32(&b, 0), tx_i32(&b, count), tx_i32(&b, 1));
        b = tx_build_inside(b.kernel, loop);
        index = tx_ref(&b, loop->var);
    }
    for (int i = 0; i < (index ? 1 : count); i++) {
        View barrier = tx_whole_view(&b, barriers);
        tx_view_index(&b, &barrier, 0, index ? index : tx_i32(&b, i));
        Expr *address = tx_barrier_address(&b, &barrier);
        tx_void_intrinsic(&b, "mbarrier.init.shared",
                          TX_ARGS(address, tx_i32(&b, barriers->arrivals)));
    }
}

/* Returns whether there were any. */
static bool initialise_barriers(Lowering *l) {
    Kernel *kernel = l->kernel;
    Builder one = {0};
    for (int i = 0; i < kernel->allocated.count; i++) {
        Buffer *buffer = kernel->allocated.at[i];
        if (buffer->space != SPACE_MBARRIER) continue;
        if (!one.kernel) one = tx_build_elected(l);
        one.loc = buffer->loc;
        initialise(one, buffer);
    }
    if (one.kernel && kernel->target->has_clusters)
        tx_void_intrinsic(&one, "fence.mbarrier_init.release.cluster", 0, NULL);
    return one.kernel != NULL;
}

/* The last warp fetches the descriptors while the first sets up barriers. */
static void prefetch_tensor_maps(Lowering *l) {
    Kernel *kernel = l->kernel;
    if (kernel->tensor_maps.count == 0) return;
    Builder warp = tx_build_if(&l->b, tx_op_k(&l->b, OP_EQ, l->cta_warp, kernel->warps - 1));
    Builder one = tx_build_if(&warp, tx_elect(&warp));
    for (int i = 0; i < kernel->tensor_maps.count; i++) {
        Expr *map =
            tx_typed_op(&one, OP_TENSOR_MAP, tx_scalar_type(DT_U64), TX_ARGS(tx_i32(&one, i)));
        tx_void_asm(&one, "prefetch.tensormap [$0];", TX_ARGS(map)); /* LLVM's comes out twice */
    }
}

/* Runs a TMEM management instruction in the first warp. */
static void manage_tmem(Lowering *l, const char *name, Expr *address) {
    Builder b = tx_build_if(&l->b, tx_op_k(&l->b, OP_EQ, l->cta_warp, 0));
    int64_t columns = tx_max64(MIN_TMEM_COLUMNS, tx_next_pow2(l->kernel->tmem_columns));
    const char *full_name = tx_format(b.job, "tcgen05.%s.cg%d", name, l->is_paired ? 2 : 1);
    tx_void_intrinsic(&b, full_name, address ? 2 : 0, (Expr *[]){address, tx_i32(&b, columns)});
}

static void set_up(Lowering *l, const Frame *frame) {
    prefetch_tensor_maps(l);
    bool has_barriers = initialise_barriers(l);
    /* No CTA may touch a peer before that has started and set up its barriers. */
    if (frame->reaches_peers) tx_emit_cluster_sync(l, false);
    if (l->has_met_peers)
        tx_void_intrinsic(&l->b, "barrier.cluster.arrive.relaxed.aligned", 0, NULL);
    if (frame->tmem_slot) {
        manage_tmem(l, "alloc.shared", tx_buffer_expr(&l->b, frame->tmem_slot));
        manage_tmem(l, "relinq.alloc.permit", NULL);
    }
    if (l->is_paired)
        tx_emit_cluster_sync(l, true);
    else if (frame->tmem_slot || (has_barriers && !frame->reaches_peers))
        tx_emit_scope_sync(l);
}

/* It may wrap, which costs only time. */
static Expr *count_ctas(Lowering *l) {
    Builder *b = &l->b;
    Expr *count = tx_i32(b, 1);
    for (int axis = 0; axis < 3; axis++)
        count = tx_mul(b, count, tx_lower_scalars(l, b, TX_OP(b, OP_CTA_COUNT, tx_i32(b, axis))));
    return count;
}

/* The next kernel may start once each CTA has said so or has ended. A CTA that says so takes the
 * GPU twice as long to launch, 1.3 ns on an H200, which matters if it is one of many small ones. */
static void admit_next_kernel(Lowering *l) {
    enum { FEW_CTAS = 1000, FEW_ON_AN_SM = 4 };
    Builder b = l->b;
    if ((int64_t)l->kernel->shared_bytes * FEW_ON_AN_SM <= l->kernel->target->shared_bytes)
        b = tx_build_if(&l->b, tx_op_k(&l->b, OP_LE, count_ctas(l), FEW_CTAS));
    tx_void_intrinsic(&b, "griddepcontrol.launch.dependents", 0, NULL);
}

/* Set-up touches no tensor, so it can overlap the end of the stream's previous kernel. The price is
 * the read-only cache, which serves only what does not change in all of a kernel's life. */
static void follow_previous_kernel(Lowering *l, const Frame *frame) {
    if (!l->kernel->target->has_dependent_launch) return;
    l->kernel->starts_early = l->kernel->tensor_maps.count > 0 || !frame->wants_read_only_cache;
    if (!l->kernel->starts_early) return;
    tx_emit_ordered(&l->b, "griddepcontrol.wait;");
    admit_next_kernel(l);
}

static void tear_down(Lowering *l, const Frame *frame) {
    tx_await_peers(l); /* each arrival at the cluster's barrier has its wait */
    if (frame->reaches_peers)
        tx_emit_cluster_sync(l, true);
    else if (frame->tmem_slot)
        tx_emit_scope_sync(l);
    if (frame->tmem_slot) manage_tmem(l, "dealloc", l->tmem_base);
}

void tx_close_frame(Lowering *l, const Frame *frame) {
    Kernel *kernel = l->kernel;
    l->b = tx_build_after(kernel, frame->start);
    set_up(l, frame);
    follow_previous_kernel(l, frame);
    l->b = tx_build_at_end(kernel, &kernel->body, kernel->launch_loc);
    tear_down(l, frame);
}
