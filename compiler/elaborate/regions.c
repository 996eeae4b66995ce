/* regions.c: following run-time control while interpreting at compile time.
 *
 * A `return`, or a `break` of an unrolled loop, sets el->jump, and the interpreter unwinds. If it
 * reaches its Exit without leaving a region, the jump cost no code. Otherwise the region's end sets
 * the Exit's flag, interpreting goes on in a guard, and exits.c later makes the flag take effect.
 */
#include "elaborate/elaborator.h"
#include "ir/walk.h"

Stmt *tx_first_since(const Elaborator *el, Stmt *previous) {
    return previous ? previous->next : el->b.block->first;
}

Builder tx_build_since(Elaborator *el, Stmt *previous) {
    Builder b = el->b;
    b.before = tx_first_since(el, previous);
    return b;
}

void tx_open_region(Elaborator *el, Block *block) {
    Region *parent = el->at.region;
    Region *region = NEW(el->job, Region);
    *region = (Region){.parent = parent, .block = block, .opened_at = el->steps};
    region->depth = parent ? parent->depth + 1 : 0;
    region->is_unreachable = (parent && parent->is_unreachable) || tx_is_ruled_out(block);
    tx_check_limit(el, region->depth, TX_MAX_REGION_DEPTH,
                   "levels of run-time control inside each other");
    el->at.region = region;
    el->b.block = block;
}

bool tx_is_level_with(const Elaborator *el, const Region *region) {
    const Region *here = el->at.region;
    while (here != region && here->is_guard) here = here->parent;
    return here == region;
}

bool tx_repeats_within(const Elaborator *el, const Region *region) {
    for (const Region *here = el->at.region; here && here != region; here = here->parent)
        if (!here->is_guard && here->block->owner && tx_is_loop(here->block->owner)) return true;
    return false;
}

/* Of two Exits' depths, where 0 is none. */
static int outermost(int a, int b) {
    return a && (!b || a < b) ? a : b;
}

static Builder head_of(Elaborator *el, const Exit *exit) {
    Builder b = el->b;
    b.block = exit->region->block;
    b.before = exit->previous ? exit->previous->next : b.block->first;
    return b;
}

/* Turns the jump under way into one at run time. */
static void emit_jump(Elaborator *el) {
    Exit *exit = el->jump;
    if (!exit || exit == &el->nowhere) return;
    if (!exit->flag) {
        Builder head = head_of(el, exit);
        exit->flag = tx_variable(&head, "done", tx_bool(&head, false));
    }
    Stmt *set = tx_set(&el->b, exit->flag, tx_bool(&el->b, true));
    VEC_PUSH(el->job, &exit->results,
             (Arm){exit->result, tx_build_before(el->b.kernel, set), el->steps});
    el->at.region->left_for = outermost(el->at.region->left_for, exit->depth);
    el->jump = &el->nowhere;
}

/* Closes the regions inside `outer`, and guards what follows if control may have left them for an
 * Exit that is still ahead. */
static void close_down_to(Elaborator *el, Region *outer) {
    int left_for = 0;
    for (Region *region = el->at.region; region != outer; region = region->parent) {
        region->is_closed = true;
        left_for = outermost(left_for, region->left_for);
    }
    el->at.region = outer;
    el->b.block = outer->block;
    if (!left_for || left_for > el->at.exit_depth) return;
    tx_open_region(el, outer->block);
    el->at.region->is_guard = true;
    el->at.region->left_for = left_for;
}

bool tx_close_region(Elaborator *el) {
    bool reaches_end = !el->jump;
    emit_jump(el);
    el->jump = NULL;
    Region *region = el->at.region;
    while (region->is_guard) region = region->parent;
    close_down_to(el, region->parent);
    return reaches_end;
}

Exit *tx_begin_exit(Elaborator *el) {
    Exit *exit = NEW(el->job, Exit);
    *exit = (Exit){.depth = ++el->at.exit_depth,
                   .region = el->at.region,
                   .previous = el->b.block->last,
                   .buffers_before = el->b.kernel->buffers.count,
                   .result = TX_NONE};
    return exit;
}

Value tx_end_exit(Elaborator *el, Exit *exit) {
    el->at.exit_depth--;
    exit->is_passed = true;
    if (!exit->flag) {
        if (el->jump != exit) return TX_NONE;
        el->jump = NULL;
        return exit->result;
    }
    if (!el->jump || el->jump == exit)
        VEC_PUSH(el->job, &exit->results,
                 (Arm){el->jump ? exit->result : TX_NONE, el->b, el->steps});
    else
        emit_jump(el);
    el->jump = NULL;
    close_down_to(el, exit->region);

    Value result = tx_merge(el, head_of(el, exit), exit->buffers_before, exit->results.count,
                            exit->results.at);
    tx_resolve_jumps(el, head_of(el, exit).before, exit->flag);
    return result;
}
