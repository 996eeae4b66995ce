/* seeds.c: layouts for the fragments that no instruction and no link gives one. */
#include "infer/group.h"
#include "layout/hardware.h"
#include "paths/common/runs.h"
#include "support/numbers.h"

static const View *memory_partner(const Access *access) {
    if (!tx_is_op(access->stmt, OP_COPY) && !tx_is_atomic(access->stmt->value)) return NULL;
    Expr *const *args = access->stmt->value->args;
    if (args[0]->view != access->view && args[1]->view != access->view) return NULL; /* an index */
    return args[args[0]->view == access->view ? 1 : 0]->view;
}

void tx_find_habits(Builder *b, Member *member) {
    const Buffer *buffer = member->buffer;
    member->block = buffer->shape;
    member->contiguous = buffer->shape.rank - 1;
    for (const Access *a = member->accesses.at; a != VEC_END(&member->accesses); a++) {
        for (int d = 0; d < buffer->shape.rank && a->view->dtype == buffer->dtype; d++) {
            int dim = tx_view_dim_along(a->view, d);
            int64_t cut = tx_gcd64(tx_constant_or(a->view->start[d], 0),
                                   dim < 0 ? 1 : a->view->extent[dim]->integer);
            member->block.extent[d] = (int32_t)tx_gcd64(member->block.extent[d], cut);
        }
        const View *memory = memory_partner(a);
        int reach = !memory ? 0 : memory->buffer->space == SPACE_GLOBAL ? 2 : 1;
        if (reach <= member->reach) continue;
        int dim = tx_view_dim_along(memory, memory->buffer->shape.rank - 1);
        if (dim < 0 && reach == 2) dim = tx_runs(b, memory, a->reads).dim;
        if (dim < 0 || a->view->along[dim] < 0) continue;
        member->reach = reach;
        member->contiguous = a->view->along[dim];
    }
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
static bool goes_before(const Member *x, const Member *y) {
    int64_t order[] = {tx_shape_size(x->buffer->shape) - tx_shape_size(y->buffer->shape),
                       tx_shape_size(y->block) - tx_shape_size(x->block), x->reach - y->reach};
    for (int i = 0; i < TX_COUNT(order); i++)
        if (order[i] != 0) return order[i] > 0;
    return false;
}

Member *tx_next_seed(const Group *group) {
    Member *seed = NULL;
    for (int i = 0; i < group->members.count; i++) {
        Member *member = group->members.at[i];
        if (!member->buffer->layout && (!seed || goes_before(member, seed))) seed = member;
    }
    return seed;
}

/* The seed's layout will spread to its equals, and the narrowest of them needs the longest runs. */
static int narrowest_bytes(const Group *group, const Member *seed) {
    int bytes = tx_dtype_bytes(DT_F64);
    for (int i = 0; i < group->members.count; i++) {
        const Buffer *buffer = group->members.at[i]->buffer;
        if (group->members.at[i]->reach &&
            tx_shape_size(buffer->shape) == tx_shape_size(seed->buffer->shape))
            bytes = (int)tx_min64(bytes, tx_dtype_bytes(buffer->dtype));
    }
    return bytes;
}

/* With one layout for every block, the slices of a tile can meet without changing threads. */
void tx_plant_seed(const Group *group, Member *seed, const Deal *deal) {
    int bytes = narrowest_bytes(group, seed);
    Layout layout = deal ? tx_layout_dealt(seed->block, deal, seed->threads)
                         : coalesced_along(seed->block, seed->contiguous, bytes, seed->threads);
    if (!tx_repeat_block(&layout, seed))
        layout = coalesced_along(seed->buffer->shape, seed->contiguous, bytes, seed->threads);
    tx_give_layout(seed, &layout);
}

DealList tx_seed_deals(const Group *group, const Member *seed, bool is_strided) {
    Job *job = group->b.job;
    Shape block = seed->block;
    int own = seed->contiguous, longest = TX_VECTOR_BYTES / narrowest_bytes(group, seed);
    DealList deals = {0};
    if (block.rank == 0) return deals;
    tx_list_deals(job, block, own, -1, longest, seed->threads, &deals);
    for (int other = block.rank - 1; is_strided && other >= 0; other--) {
        if (other == own || block.extent[other] == 1) continue;
        tx_list_deals(job, block, other, own, longest, seed->threads, &deals);
        tx_list_deals(job, block, own, other, longest, seed->threads, &deals);
        tx_list_deals(job, block, other, -1, longest, seed->threads, &deals);
    }
    return deals;
}
