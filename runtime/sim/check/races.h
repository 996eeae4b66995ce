/* races.h: the history of shared memory and TMEM, against which each access is checked.
 *
 * An asynchronous operation is checked and recorded when it is issued, with the stamp that its
 * completion will publish. Whatever touches its bytes without having seen that stamp races with it,
 * whichever of the two the scheduler happens to finish first. */
#ifndef SIM_RACES_H
#define SIM_RACES_H

#include "machine/machine.h"

typedef uint8_t Mode;
enum {
    MODE_READ = 1,
    MODE_WRITE = 2,
    MODE_STRONG = 4,        /* atomic or volatile: two of these never race */
    MODE_SILENT = 8,        /* a store of the bytes that were there */
    MODE_NO_RECORD = 16,    /* checked, but not remembered */
    MODE_TO_REGISTERS = 32, /* unwritten bytes only set the warp's met_unwritten */
    MODE_OBSERVES = 64      /* a strong access that gives its thread the value */
};

static inline const char *tx_verb(Mode mode) {
    if (mode & MODE_STRONG && mode & MODE_WRITE) return "updates";
    return mode & MODE_WRITE ? "writes" : "reads";
}

/* Why a barrier between two CTAs has not ordered their accesses. */
#define TX_NARROW_BARRIER                                                                          \
    "the barrier between the two is relaxed or has only a CTA's scope; it needs .release.cluster " \
    "and .acquire.cluster"

/* Whether reading unwritten memory this way is a fault at once. */
static inline bool tx_consumes(Mode mode) {
    return (mode & (MODE_READ | MODE_TO_REGISTERS)) == MODE_READ;
}

/* How an access reaches memory, which decides the fences that it needs. */
typedef enum {
    ROUTE_THREAD,     /* the generic proxy */
    ROUTE_CP_ASYNC,   /* the generic proxy, finishing late */
    ROUTE_CONTROL,    /* mbarrier operations and the like, which need no proxy fence */
    ROUTE_ENGINE,     /* the async proxy: bulk copies and wgmma */
    ROUTE_TENSOR_MMA, /* the async proxy: tcgen05.mma */
    ROUTE_TENSOR_CP,  /* the async proxy: tcgen05.cp */
    ROUTE_TMEM        /* tcgen05.ld and tcgen05.st */
} Route;

/* The time of a bulk load until it lands, when its barrier's phase is known. */
#define IN_FLIGHT UINT32_MAX

enum { WHOLE_WARP = LANES };

typedef struct {
    Warp *warp;
    const Clock *clock; /* what precedes it */
    Mode mode;
    Route route;
    Agent agent;
    uint32_t time;
    const Clock *tensor_view; /* for tcgen05: the clock at the last fence::after_thread_sync */
    const uint8_t *data;      /* of a plain store */
    uint8_t lane;             /* WHOLE_WARP unless one lane's load, store or atomic */
} Access;

static inline Access tx_access(Warp *w, Mode mode, Route route, Agent agent, uint32_t time) {
    return (Access){w, &w->clock, mode, route, agent, time, .lane = WHOLE_WARP};
}

/* An access that is done when the warp's instruction is. */
static inline Access tx_thread_access(Warp *w, Mode mode, Route route) {
    return tx_access(w, mode, route, w->agent, tx_known(&w->clock, w->agent).seen);
}

typedef struct Shadow Shadow;

/* A set of TMEM lanes. */
typedef struct {
    uint16_t bits[TMEM_LANES / 16];
} LaneSet;

Shadow *tx_new_shared_shadow(Cta *cta);
Shadow *tx_new_tmem_shadow(Cta *cta);

/* These check and record an access. A null shadow means that checking is off. A read that is
 * consumed at once counts as uninitialised only if none of the bytes, or none of a column's lanes,
 * were written. */
void tx_touch_shared(const Access *access, Cta *cta, uint32_t offset, uint32_t bytes);
void tx_touch_tmem(const Access *access, Shadow *shadow, const LaneSet *lanes, uint32_t column,
                   uint32_t columns);

bool tx_is_shared_written(const Cta *cta, uint32_t offset);
/* Marks the lane of `result` as undefined if this cell is unwritten. */
void tx_check_tmem_cell(Warp *w, const Shadow *shadow, uint32_t tmem_lane, uint32_t column,
                        Operand result, uint32_t lane);

/* Gives the accesses in flight of `agent` to these bytes their time. */
void tx_land_shared(Cta *cta, uint32_t offset, uint32_t bytes, Agent agent, uint32_t time);
/* Makes freshly allocated columns unwritten, and the origin of the columns in reports. */
void tx_renew_tmem(Shadow *shadow, uint32_t column, uint32_t columns);
/* Called for a CTA's last warp: nothing may still be using the CTA's shared memory. */
void tx_check_exit(Warp *w);

#endif
