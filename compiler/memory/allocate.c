/* allocate.c: gives shared memory, TMEM and barriers their offsets. Needs layouts and replicated
 * buffers; moves their declarations to kernel->allocated.
 *
 * Buffers get room of their own if all fit, because sharing costs barriers. Otherwise those that
 * one role uses synchronously, at different times, overlap. */
#include "analysis/access.h"
#include "analysis/uniformity.h"
#include "ir/storage.h"
#include "memory/memory.h"
#include "support/numbers.h"

/* Kept free, if possible, for what lowering appends: reduction scratch and its own barriers. */
enum { LATE_BYTES = 4096 };

typedef struct Lifetime {
    Buffer *buffer;
    Stmt *declaration;
    int first, last; /* statement numbers; 0 if it is never used */
    const Stmt *role;
    bool is_pinned; /* something other than the order of statements governs its use */
} Lifetime;

typedef struct Allocator {
    Kernel *kernel;
    const Uniformity *uniformity;
    Lifetime *by_id;
    VEC(Lifetime *) lifetimes;
    int clock;
} Allocator;

static void extend(Lifetime *life, int first, int last) {
    if (life->first == 0 || first < life->first) life->first = first;
    if (last > life->last) life->last = last;
}

static bool pin_addressed(void *context, Expr *e) {
    Allocator *a = context;
    if (e->op == OP_ADDRESS) a->by_id[e->args[0]->view->buffer->id].is_pinned = true;
    if (e->op == OP_VIEW && e->view->peer) a->by_id[e->view->buffer->id].is_pinned = true;
    return true;
}

static void record_uses(Allocator *a, Stmt *s) {
    AccessList accesses = {0};
    tx_stmt_accesses(a->kernel->job, s, &accesses);
    tx_visit_stmt(s, pin_addressed, a);
    const Stmt *role = tx_enclosing(s, STMT_ROLE);
    for (int i = 0; i < accesses.count; i++) {
        Lifetime *life = &a->by_id[accesses.at[i].view->buffer->id];
        if (!life->buffer) continue;
        if (life->first == 0) life->role = role;
        life->is_pinned |= life->role != role || (tx_op_info(s->value->op)->effects & FX_ASYNC);
        extend(life, a->clock, a->clock);
    }
}

/* What is used in a loop and declared outside it lives through the loop. The groups of an `each`
 * run at their own pace, as do threads that part at a branch, so all that they use lives through.
 */
static void extend_through(Allocator *a, const Stmt *s, int begin) {
    bool is_apart = s->kind == STMT_EACH || !tx_runs_together(a->uniformity, s);
    if (!is_apart && !tx_is_loop(s)) return;
    for (int i = 0; i < a->lifetimes.count; i++) {
        Lifetime *life = a->lifetimes.at[i];
        if (life->last >= begin && (is_apart || !tx_contains(s, life->declaration)))
            extend(life, begin, a->clock);
    }
}

static void trace(Allocator *a, Block *block) {
    for (Stmt *s = block->first; s; s = s->next) {
        int begin = ++a->clock;
        if (s->kind == STMT_DECLARE && tx_needs_storage(s->buffer)) {
            Lifetime *life = &a->by_id[s->buffer->id];
            *life = (Lifetime){.buffer = s->buffer, .declaration = s};
            VEC_PUSH(a->kernel->job, &a->lifetimes, life);
        }
        record_uses(a, s);
        trace(a, &s->body);
        trace(a, &s->orelse);
        extend_through(a, s, begin);
    }
}

static bool may_share(const Lifetime *x, const Lifetime *y) {
    return !x->is_pinned && !y->is_pinned && x->first && y->first && x->role == y->role &&
           (x->last < y->first || y->last < x->first);
}

static int64_t lowest_free_offset(const Allocator *a, const Lifetime *life, bool shares) {
    const Buffer *buffer = life->buffer;
    int64_t size = tx_storage_size(buffer);
    int64_t offset = 0;
    for (bool moved = true; moved;) {
        moved = false;
        for (int i = 0; i < a->kernel->allocated.count; i++) {
            const Buffer *other = a->kernel->allocated.at[i];
            int64_t end = other->offset + tx_storage_size(other);
            if (other->space != buffer->space || end <= offset || other->offset >= offset + size ||
                (shares && may_share(life, &a->by_id[other->id])))
                continue;
            offset = tx_round_up64(end, tx_storage_alignment(buffer));
            moved = true;
        }
    }
    return offset;
}

/* The most strictly aligned come first, so that little is lost between them. */
static void place_space(Allocator *a, Space space, int64_t room) {
    int64_t total = 0;
    int strictest = 0;
    for (int i = 0; i < a->lifetimes.count; i++) {
        const Buffer *buffer = a->lifetimes.at[i]->buffer;
        if (buffer->space != space) continue;
        total += tx_slot_size(buffer);
        strictest = (int)tx_max64(strictest, tx_storage_alignment(buffer));
    }
    for (int alignment = strictest; alignment > 0; alignment /= 2) {
        for (int i = 0; i < a->lifetimes.count; i++) {
            Lifetime *life = a->lifetimes.at[i];
            if (life->buffer->space == space && tx_storage_alignment(life->buffer) == alignment)
                tx_place_buffer(a->kernel, life->buffer, lowest_free_offset(a, life, total > room));
        }
    }
}

void tx_allocate(Kernel *kernel) {
    Allocator a = {.kernel = kernel, .uniformity = tx_analyze_uniformity(kernel)};
    a.by_id = NEW_ARRAY(kernel->job, Lifetime, kernel->buffers.count);
    trace(&a, &kernel->body);
    place_space(&a, SPACE_SHARED, kernel->target->shared_bytes - LATE_BYTES);
    place_space(&a, SPACE_TMEM, TX_TMEM_COLUMNS);
    for (int i = 0; i < a.lifetimes.count; i++) {
        Buffer *buffer = a.lifetimes.at[i]->buffer;
        if (buffer->space == SPACE_TMEM && !kernel->target->has_tmem)
            tx_fail(kernel->job, buffer->loc, "%s has no tensor memory: `tmem` needs sm_100a",
                    kernel->target->name);
        if (buffer->space == SPACE_MBARRIER || buffer->space == SPACE_NAMED_BARRIER)
            tx_append_buffer(kernel, buffer);
        tx_remove(a.lifetimes.at[i]->declaration);
    }
}
