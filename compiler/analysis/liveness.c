/* liveness.c: whether what an on-chip buffer holds may still be read. It scans forward, round the
 * enclosing loops, until every path has read the contents or overwritten them. */
#include "analysis/dependence.h"
#include "ir/view.h"

typedef enum Flow {
    FLOW_THROUGH, /* the old contents may reach the end of the block */
    FLOW_ENDED,   /* every path overwrites them or jumps */
    FLOW_READ,
} Flow;

typedef struct Scan {
    Builder b;
    const Buffer *buffer;
    const Stmt *origin;
    VEC(const View *) written; /* on every path from where the scan began */
    bool has_jumped;           /* with the old contents, in a loop around the origin */
} Scan;

/* Disjoint boxes that add up to the buffer's size leave nothing of it. */
static bool is_overwritten(Scan *scan) {
    int64_t bytes = 0;
    for (int i = 0; i < scan->written.count; i++) {
        const View *view = scan->written.at[i];
        if (tx_view_is_whole(view)) return true;
        bool is_new = view->rank > 0 && !view->peer && !view->is_clipped;
        for (int j = 0; j < i && is_new; j++)
            is_new = !tx_may_overlap(&scan->b, scan->written.at[j], view);
        if (is_new) bytes += tx_view_bytes(view);
    }
    return bytes >= tx_shape_size(scan->buffer->shape) * tx_dtype_bytes(scan->buffer->dtype);
}

static bool is_covered(Scan *scan, const View *view) {
    for (int i = 0; i < scan->written.count; i++)
        if (tx_covers(&scan->b, scan->written.at[i], view)) return true;
    return false;
}

/* Of the statement alone, without its blocks. */
static Flow scan_accesses(Scan *scan, Stmt *s) {
    if (!tx_mentions_here(s, scan->buffer)) return FLOW_THROUGH;
    AccessList accesses = {0};
    tx_stmt_accesses(scan->b.job, s, &accesses);
    const View *written = NULL;
    for (int i = 0; i < accesses.count; i++) {
        Access access = accesses.at[i];
        if (access.view->buffer != scan->buffer) continue;
        if (access.reads && !is_covered(scan, access.view)) return FLOW_READ;
        if (!access.reads) written = access.view;
    }
    if (written) VEC_PUSH(scan->b.job, &scan->written, written);
    return written && is_overwritten(scan) ? FLOW_ENDED : FLOW_THROUGH;
}

static Flow scan_from(Scan *scan, Stmt *first);

static Flow scan_stmt(Scan *scan, Stmt *s) {
    if (tx_is_jump(s)) scan->has_jumped |= tx_contains(tx_enclosing_loop(s), scan->origin);
    if (tx_is_jump(s) || s->buffer == scan->buffer) return FLOW_ENDED;
    Flow own = scan_accesses(scan, s);
    if (own != FLOW_THROUGH) return own;
    Flow body = scan_from(scan, s->body.first);
    Flow orelse = scan_from(scan, s->orelse.first);
    if (body == FLOW_READ || orelse == FLOW_READ) return FLOW_READ;
    return body == FLOW_ENDED && orelse == FLOW_ENDED ? FLOW_ENDED : FLOW_THROUGH;
}

static Flow scan_from(Scan *scan, Stmt *first) {
    int outer_writes = scan->written.count;
    Flow flow = FLOW_THROUGH;
    for (Stmt *s = first; s && flow == FLOW_THROUGH; s = s->next) flow = scan_stmt(scan, s);
    scan->written.count = outer_writes;
    return flow;
}

/* From `first`, which is in the block of `origin` or NULL for that block's end. */
static bool is_live(Kernel *kernel, Stmt *origin, Stmt *first, const Buffer *buffer) {
    Scan scan = {.b = tx_build_before(kernel, origin), .buffer = buffer, .origin = origin};
    Flow flow = scan_from(&scan, first);
    for (Stmt *outer = tx_parent(origin); outer && flow != FLOW_READ; outer = tx_parent(outer)) {
        if (tx_is_loop(outer) && (flow == FLOW_THROUGH || scan.has_jumped)) {
            if (scan_stmt(&scan, outer) == FLOW_READ) return true;
            scan.has_jumped = false;
            flow = FLOW_THROUGH;
        }
        if (flow == FLOW_THROUGH) flow = scan_from(&scan, outer->next);
    }
    return flow == FLOW_READ;
}

bool tx_is_live_before(Kernel *kernel, Stmt *s, const Buffer *buffer) {
    return is_live(kernel, s, s, buffer);
}

bool tx_is_live_after(Kernel *kernel, Stmt *s, const Buffer *buffer) {
    return is_live(kernel, s, s->next, buffer);
}
