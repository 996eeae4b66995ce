/* warp.c: run a warp's instructions, as its lanes diverge and meet again.
 *
 * Lanes at one instruction form a path. The path of lowest rank (see ptx/flow.c) runs, and paths
 * merge when they reach the same instruction. While that path is blocked, the others wait for it,
 * until the scheduler finds that nothing else can move. */
#include "check/registers.h"
#include "check/report.h"
#include "isa/tmem.h"
#include "machine/lanes.h"

static void split(Warp *w, uint32_t lanes, uint32_t pc, uint32_t rank) {
    w->path->lanes &= ~lanes;
    w->paths[w->path_count++] = (Path){.pc = pc, .lanes = lanes, .rank = rank};
}

void tx_jump(Warp *w, uint32_t lanes, uint32_t target) {
    const Instr *to = tx_instr_at(w->launch, target);
    uint32_t rank = to->rank <= w->instr->rank ? MAX(to->loop_end_rank, to->rank) : to->rank;
    if (lanes != w->path->lanes) {
        split(w, lanes, target, rank);
        return;
    }
    w->path->pc = target;
    w->path->rank = rank;
}

static void remove_path(Warp *w, Path *path) {
    *path = w->paths[--w->path_count];
}

void tx_exit_lanes(Warp *w) {
    w->live &= ~w->active;
    w->launch->changes++;
    if (w->active == w->path->lanes) {
        remove_path(w, w->path);
    } else {
        w->path->lanes &= ~w->active;
        tx_jump(w, w->path->lanes, w->path->pc + 1);
    }
    for (uint32_t i = 0; i < w->path_count; i++)
        if (w->paths[i].state == PATH_GATHERING) w->paths[i].state = PATH_READY;
    if (!w->live) tx_warp_exited(w);
}

Step tx_block(Warp *w, const uint32_t *watched, Wait wait) {
    wait.instr = w->instr;
    w->path->wait = wait;
    w->path->state = PATH_BLOCKED;
    w->path->watched = watched;
    w->path->watched_value = *watched;
    return STEP_BLOCK;
}

Step tx_suspend(Warp *w, const uint32_t *watched, Wait wait) {
    tx_block(w, watched, wait);
    w->path->state = PATH_SUSPENDED;
    return STEP_BLOCK;
}

Step tx_poll(Warp *w, Wait wait) {
    wait.instr = w->instr;
    w->path->wait = wait;
    return STEP_YIELD;
}

static bool can_merge(const Path *path) {
    return path->state == PATH_READY || path->state == PATH_GATHERING;
}

static void merge_paths(Warp *w) {
    for (Path *path = w->paths; path < w->paths + w->path_count; path++) {
        for (Path *other = w->paths + w->path_count - 1; other > path; other--) {
            if (other->pc != path->pc || !can_merge(path) || !can_merge(other)) continue;
            path->lanes |= other->lanes;
            path->rank = MAX(path->rank, other->rank);
            path->state = PATH_READY;
            remove_path(w, other);
        }
    }
}

/* The path that is furthest behind among those with any of the lanes, bar those at a collective. */
static Path *earliest_path(Warp *w, uint32_t lanes) {
    Path *earliest = NULL;
    for (Path *path = w->paths; path < w->paths + w->path_count; path++) {
        if (!(path->lanes & lanes)) continue;
        if (path->state == PATH_GATHERING || path->state == PATH_FOLLOWING) continue;
        if (!earliest || path->rank < earliest->rank ||
            (path->rank == earliest->rank && path->pc < earliest->pc))
            earliest = path;
    }
    return earliest;
}

static bool is_runnable(const Warp *w, const Path *path) {
    return path->state == PATH_READY || *path->watched != path->watched_value ||
           (path->state == PATH_SUSPENDED && w->launch->timing_out);
}

/* The lanes that have to run `in` together with `active`. */
static uint32_t needed_lanes(Warp *w, const Instr *in, uint32_t active) {
    if (in->gather == GATHER_LIVE) return w->live;
    if (in->gather == GATHER_WARP) return ALL_LANES;
    const uint32_t *masks = w->rows[in->operands[in->operand_count - 1].row];
    uint32_t members = 0;
    FOR_BITS (lane, active) {
        if (!(masks[lane] >> lane & 1))
            tx_fault(w, CUDA_ERROR_ILLEGAL_INSTRUCTION,
                     "lane %u runs %s but is not in its member mask 0x%08x", lane, in->noun,
                     masks[lane]);
        members |= masks[lane];
    }
    return members & w->live;
}

static _Noreturn void report_partial_collective(Warp *w) {
    const Path *path = &w->paths[0];
    w->instr = tx_instr_at(w->launch, path->pc);
    uint32_t missing = needed_lanes(w, w->instr, path->lanes) & ~path->lanes;
    tx_begin_fault(w, "not all its threads reach %s: lanes 0x%08x are here, and 0x%08x never come",
                   w->instr->noun, path->lanes, missing);
    for (path++; path < w->paths + w->path_count; path++)
        tx_note(w->launch, tx_instr_at(w->launch, path->pc), "lanes 0x%08x wait here, at %s",
                path->lanes, tx_instr_at(w->launch, path->pc)->noun);
    if (missing & ~w->live)
        tx_note(w->launch, w->instr, "lanes 0x%08x have exited or were never launched",
                missing & ~w->live);
    tx_fail(w->launch->job, CUDA_ERROR_LAUNCH_FAILED);
}

/* Whether the missing lanes all wait at collectives like this one; then they follow it. */
static bool recruit_followers(Warp *w, const Instr *in, uint32_t missing) {
    uint32_t followers = 0;
    for (uint32_t i = 0; i < w->path_count; i++) {
        const Path *path = &w->paths[i];
        const Instr *other = tx_instr_at(w->launch, path->pc);
        if (path->state != PATH_GATHERING || !(path->lanes & missing)) continue;
        if (other->run != in->run || !(other->flags & FLAG_ANYWHERE)) continue;
        followers |= 1u << i;
        missing &= ~path->lanes;
    }
    if (missing) return false;
    FOR_BITS (i, followers) w->paths[i].state = PATH_FOLLOWING;
    return true;
}

static void release_followers(Warp *w) {
    for (Path *path = w->paths; path < w->paths + w->path_count; path++) {
        if (path->state != PATH_FOLLOWING) continue;
        path->state = PATH_READY;
        path->rank = tx_instr_at(w->launch, ++path->pc)->rank;
    }
}

static Step execute(Warp *w, const Instr *in) {
    if (in->gather && !w->resumed) {
        uint32_t missing = needed_lanes(w, in, w->active) & ~w->active;
        if (missing && !(in->flags & FLAG_ANYWHERE && recruit_followers(w, in, missing))) {
            w->path->state = PATH_GATHERING;
            return STEP_BLOCK;
        }
    }
    if (w->wgmma) tx_check_registers(w, in);
    if (w->is_loading_tmem) tx_follow_tmem_loads(w, in);
    Step step = in->run(w, in);
    if (step == STEP_BLOCK) return step;
    tx_counters(w)->instructions++;
    if (in->flags & FLAG_ANYWHERE) release_followers(w);
    return step;
}

static _Noreturn void report_endless_loop(Warp *w) {
    tx_fault(w, CUDA_ERROR_LAUNCH_TIMEOUT,
             "this loop may never end: one warp has reached the step limit of %llu instructions "
             "(TIRX_SIM_STEPS raises it)",
             (unsigned long long)w->launch->settings->step_limit);
}

/* Runs the path until another may have its turn. Says whether the warp's slice goes on. */
static bool run_path(Warp *w, Path *path, uint64_t last_step) {
    w->path = path;
    w->resumed = path->state != PATH_READY;
    path->state = PATH_READY;
    for (;; w->resumed = false) {
        const Instr *in = w->instr = tx_instr_at(w->launch, path->pc);
        path->rank = in->rank;
        w->active = in->guard.words ? path->lanes & tx_true_lanes(w, in->guard) : path->lanes;
        if (++w->steps > w->launch->settings->step_limit && in->target_count)
            report_endless_loop(w);
        if (w->undefined) tx_follow_undefined(w, in);
        Step step = w->active ? execute(w, in) : STEP_NEXT;
        if (step == STEP_BLOCK) {
            uint32_t skipping = path->lanes & ~w->active;
            if (skipping) tx_jump(w, skipping, path->pc + 1);
            return path->state == PATH_GATHERING;
        }
        if (step == STEP_MOVED) return w->steps < last_step;
        if (in[1].starts_block)
            tx_jump(w, path->lanes, path->pc + 1);
        else
            path->pc++;
        if (step == STEP_YIELD || w->steps >= last_step) return false;
        if (w->path_count > 1 && (in[1].starts_block || in->gather)) return true;
    }
}

static bool run_lanes(Warp *w, uint32_t lanes, uint32_t fuel) {
    uint64_t last_step = w->steps + fuel;
    while (w->live & lanes) {
        if (w->path_count > 1) merge_paths(w);
        Path *path = earliest_path(w, lanes);
        if (!path && !earliest_path(w, ALL_LANES)) report_partial_collective(w);
        if (!path || !is_runnable(w, path) || !run_path(w, path, last_step)) break;
    }
    return w->steps >= last_step;
}

bool tx_run_warp(Warp *w, uint32_t fuel) {
    return run_lanes(w, ALL_LANES, fuel);
}

bool tx_run_stragglers(Warp *w, uint32_t fuel) {
    return w->path_count > 1 && run_lanes(w, w->paths[w->turn++ % w->path_count].lanes, fuel);
}
