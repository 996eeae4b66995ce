/* allocate.c: gives shared memory, TMEM and barriers the offsets that the allocator finds. Needs
 * layouts and replicated buffers; moves their declarations to kernel->allocated. */
#include "ir/storage.h"
#include "memory/allocator.h"
#include "memory/memory.h"

/* From the lowest offset up, so that an error lists what lies below the one that does not fit. */
static void place_space(Allocator *a, Space space) {
    tx_lay_out(a, space);
    LifetimeList order = {0};
    for (Lifetime **life = a->lifetimes.at; life != VEC_END(&a->lifetimes); life++) {
        if ((*life)->buffer->space != space) continue;
        VEC_PUSH(a->kernel->job, &order, *life);
        int i = order.count - 1;
        for (; i > 0 && order.at[i - 1]->offset > (*life)->offset; i--)
            order.at[i] = order.at[i - 1];
        order.at[i] = *life;
    }
    for (int i = 0; i < order.count; i++)
        tx_place_buffer(a->kernel, order.at[i]->buffer, order.at[i]->offset);
}

void tx_allocate(Kernel *kernel) {
    Allocator a = tx_allocator(kernel, (Forecast){0});
    for (int i = 0; i < a.lifetimes.count; i++)
        a.lifetimes.at[i]->copies = 1; /* each already holds those of all groups */
    place_space(&a, SPACE_SHARED);
    place_space(&a, SPACE_TMEM);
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
