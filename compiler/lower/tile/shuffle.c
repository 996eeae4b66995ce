/* shuffle.c: an assignment between two layouts that differ within a warp (layout/shuffle.h).
 *
 *   before: a[:] = p
 *   after:  a[0] = where(lane is odd, shuffle(p[1], from), shuffle(p[0], from))      and so on
 *
 * Narrow elements travel as the words that hold them, so neighbours share a shuffle. */
#include "layout/shuffle.h"

#include <string.h>

#include "layout/fragment.h"
#include "lower/tile/registers.h"
#include "lower/tile/tile.h"

enum { LANES = TX_SHUFFLE_LANES, WORD_BYTES = 4 };

/* One pattern of lanes to read from, and the words that have been fetched by it. */
typedef struct Route {
    int lane[LANES];
    Expr *from;
    Expr **words;
} Route;

typedef struct Shuffler {
    Builder *b;
    Registers src, dst;
    Share share;
    Expr *lane;
    int bytes, size_bytes; /* of an element, and of all that a thread has of the source's buffer */
    VEC(Route) routes;
} Shuffler;

static Route *find_route(Shuffler *sh, const LaneSources *sources, const Register *r) {
    Builder *b = sh->b;
    for (Route *route = sh->routes.at; route != VEC_END(&sh->routes); route++)
        if (memcmp(route->lane, sources->lane, sizeof route->lane) == 0) return route;
    Route route = {.words = NEW_ARRAY(b->job, Expr *, sh->size_bytes / WORD_BYTES + 1)};
    memcpy(route.lane, sources->lane, sizeof route.lane);
    Expr *thread = tx_i32(b, 0);
    for (int d = 0; d < sh->src.layout.shape.rank; d++) {
        Expr *at = tx_op_k(b, OP_ADD, sh->share.coordinate[d], r->coordinate[d]);
        thread = tx_add(b, thread, tx_iters_expr(b, &sh->src.layout.dims[d], at, AXIS_TX));
    }
    route.from = tx_let(b, "from", tx_op_k(b, OP_MOD, thread, LANES));
    VEC_PUSH(b->job, &sh->routes, route);
    return &sh->routes.at[sh->routes.count - 1];
}

/* The last word of a buffer may be short, and is filled up. */
static Expr *read_word(const Shuffler *sh, int word) {
    Builder *b = sh->b;
    Buffer *buffer = sh->src.view->buffer;
    int first = word * WORD_BYTES, count = WORD_BYTES / sh->bytes;
    if (first + WORD_BYTES <= sh->size_bytes)
        return tx_read(b, buffer, tx_i32(b, first), tx_scalar_type(DT_U32));
    DType bits = tx_unsigned_of(sh->bytes);
    Expr *parts[WORD_BYTES];
    for (int i = 0, at = first; i < count; i++, at += sh->bytes)
        parts[i] = at < sh->size_bytes ? tx_read(b, buffer, tx_i32(b, at), tx_scalar_type(bits))
                                       : tx_int(b, bits, 0);
    return tx_bitcast(b, DT_U32, tx_pack(b, count, parts));
}

static Expr *fetch(const Shuffler *sh, Route *route, int index) {
    Builder *b = sh->b;
    int count = WORD_BYTES / sh->bytes, word = index / count;
    if (!route->words[word]) {
        Expr *own = read_word(sh, word);
        route->words[word] =
            tx_intrinsic(b, "shfl.sync.idx.i32", own->type,
                         TX_ARGS(tx_i32(b, -1), own, route->from, tx_i32(b, LANES - 1)));
    }
    Expr *bits = tx_op_k(b, OP_SHR, route->words[word], (int64_t)8 * sh->bytes * (index % count));
    return tx_convert(b, tx_unsigned_of(sh->bytes), bits);
}

static Expr *fetch_register(Shuffler *sh, const Register *r) {
    Builder *b = sh->b;
    LaneSources sources = tx_lane_sources(&sh->src.layout, &sh->dst.layout, r->coordinate);
    Route *route = find_route(sh, &sources, r);
    Expr *value = NULL;
    uint32_t served = 0;
    for (int lane = 0; lane < LANES; lane++) {
        if (served >> lane & 1) continue;
        uint32_t takers = 0;
        for (int other = lane; other < LANES; other++)
            takers |= (uint32_t)(sources.index[other] == sources.index[lane]) << other;
        served |= takers;
        Expr *fetched = fetch(sh, route, sources.index[lane]);
        Expr *bit = tx_op_k(b, OP_AND, TX_OP(b, OP_SHR, tx_int(b, DT_U32, takers), sh->lane), 1);
        value = value ? TX_OP(b, OP_WHERE, tx_op_k(b, OP_NE, bit, 0), fetched, value) : fetched;
    }
    return tx_let(b, sh->dst.view->buffer->name, tx_bitcast(b, sh->dst.view->dtype, value));
}

bool tx_lower_shuffle(Lowering *l, const View *dst, const Expr *value) {
    if (value->op != OP_VIEW || value->view->buffer->space != SPACE_FRAGMENT ||
        dst->buffer->space != SPACE_FRAGMENT)
        return false;
    Builder *b = &l->b;
    Shuffler sh = {.b = b, .src = tx_registers(b, value->view), .dst = tx_registers(b, dst)};
    if (tx_layout_supplies(&sh.src.layout, &sh.dst.layout)) return false;

    const Buffer *buffer = value->view->buffer;
    sh.bytes = tx_dtype_bytes(dst->dtype);
    sh.size_bytes = (int)tx_layout_span(buffer->layout, AXIS_M) * tx_dtype_bytes(buffer->dtype);
    sh.share = tx_registers_share(l, &sh.dst);
    sh.lane = tx_let(b, "lane", tx_convert(b, DT_U32, tx_op_k(b, OP_MOD, l->thread, LANES)));
    /* The two may be one buffer: every value comes before the first write. */
    StepList registers = sh.share.registers;
    Expr **values = NEW_ARRAY(b->job, Expr *, registers.count);
    for (int i = 0; i < registers.count; i++) values[i] = fetch_register(&sh, &registers.at[i]);
    for (int i = 0; i < registers.count; i++)
        tx_write_registers(b, &sh.dst, &sh.share, &registers.at[i], values[i]);
    return true;
}
