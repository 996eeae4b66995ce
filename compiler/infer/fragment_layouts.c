/* fragment_layouts.c: layouts for fragments, by the cost of all their uses.
 *
 * A gemm's operands take what its instruction needs. The rest form groups (group.h). A trial lays a
 * group out from the layouts around it, then from what TMEM copies want, and last from seeds. The
 * first trial follows links in source order and coalesces each seed for its own accesses. If that
 * wastes much, further trials change one choice at a time, and the cheapest stays (costs.h). */
#include "infer/costs.h"
#include "infer/group.h"
#include "layout/hardware.h"

enum {
    SEARCHED_SEEDS = 4, /* of a group; later ones are small */
    MAX_COSTED = 20000, /* statements in all trials, which bounds the time to compile */
};

/* The model is rough, so only a clear gain replaces the first trial. */
static const double CLEAR_GAIN = 0.75;

typedef struct Choices {
    bool is_busiest_first;
    const Deal *deals[SEARCHED_SEEDS]; /* by seed, in the order of planting */
} Choices;

typedef struct Trial {
    Choices choices;
    const Member *seeds[SEARCHED_SEEDS];
    Cost cost;
} Trial;

/* Whether the accumulator starts anew each time that the gemm runs. One that a loop adds to is
 * better shared by all, who can then leave its MMAs in flight. */
static bool is_own_sum(const Stmt *gemm, const Buffer *accumulator) {
    while (gemm && gemm->buffer != accumulator) gemm = gemm->prev;
    return gemm != NULL;
}

static void anchor_gemm_operands(Kernel *kernel, int index) {
    TX_EACH_STMT (s, &kernel->body) {
        if (!tx_is_gemm(s) || !tx_is_view_in(s->value->args[index], SPACE_FRAGMENT)) continue;
        Buffer *buffer = s->value->args[index]->view->buffer;
        Site site = tx_site(kernel, s);
        Layout layout;
        if (buffer->layout || tx_mma_operand_layout(&site, index, SPACE_FRAGMENT, &layout))
            continue;
        if (index == GEMM_ACC && is_own_sum(s, buffer) && tx_one_warpgroup_layout(&site, &layout)) {
            buffer->layout_is_printed = true;
            tx_remark(kernel->job, s->loc,
                      "one warpgroup computes `%s` for all, since each would read all of `%s`",
                      buffer->name, s->value->args[GEMM_A]->view->buffer->name);
        }
        tx_set_layout(kernel, buffer, &layout);
        int64_t copies = tx_iters_size(&layout.replica);
        if (index == GEMM_ACC && copies > 1)
            tx_remark(kernel->job, s->loc,
                      "`%s` does not divide among %d warps, so %lld groups of them each compute "
                      "all of it",
                      buffer->name, site.scope.threads / TX_WARP_THREADS, (long long)copies);
    }
}

/* Several layouts can move to and from TMEM, so one that a neighbour brings is tried first. */
static void anchor_tmem_copies(Group *group) {
    for (int i = 0; i < group->stmts.count; i++) {
        Stmt *s = group->stmts.at[i];
        int index = tx_is_op(s, OP_COPY) ? tx_tmem_operand(s) : -1;
        if (index < 0) continue;
        const View *fragment = s->value->args[COPY_SRC - index]->view;
        Layout layout;
        if (!fragment->buffer->layout && tx_tmem_transfer_layout(group->b.kernel, s, &layout) &&
            tx_adopt_layout(group, fragment, layout))
            tx_propagate(group, STEP_NARROW);
    }
}

static Trial lay_out(Group *group, Choices choices) {
    Trial trial = {.choices = choices};
    tx_forget_layouts(group);
    group->is_busiest_first = choices.is_busiest_first;
    tx_propagate(group, STEP_NARROW);
    anchor_tmem_copies(group);
    for (int n = 0;; n++) {
        tx_propagate(group, STEP_WIDEN);
        Member *seed = tx_next_seed(group);
        if (!seed) return trial;
        tx_plant_seed(group, seed, n < SEARCHED_SEEDS ? choices.deals[n] : NULL);
        if (n < SEARCHED_SEEDS) trial.seeds[n] = seed;
    }
}

typedef struct Search {
    Group *group;
    int *budget; /* statements left to cost */
    Trial first, best;
} Search;

static bool can_afford(const Search *search) {
    return *search->budget >= search->group->stmts.count;
}

static Cost cost_of_trial(Search *search) {
    *search->budget -= search->group->stmts.count;
    return tx_group_cost(search->group);
}

/* A conversion is a warning, so no trial may add one. */
static void try_choices(Search *search, Choices choices) {
    if (!can_afford(search)) return;
    Trial trial = lay_out(search->group, choices);
    trial.cost = cost_of_trial(search);
    if (trial.cost.cycles < search->best.cost.cycles &&
        trial.cost.cycles < CLEAR_GAIN * search->first.cost.cycles &&
        trial.cost.conversions <= search->first.cost.conversions)
        search->best = trial;
}

static bool may_gain(const Search *search) {
    return search->best.cost.least_cycles < CLEAR_GAIN * search->best.cost.cycles;
}

static void explain(const Search *search) {
    const Trial *best = &search->best;
    Job *job = search->group->b.job;
    for (int n = 0; job->explain && n < SEARCHED_SEEDS && best->seeds[n]; n++) {
        const Buffer *seed = best->seeds[n]->buffer;
        if (best->choices.deals[n])
            tx_remark(
                job, seed->loc,
                "this tile is laid out as %s: its uses then cost %.0f%% of what they would if "
                "it were coalesced for its own accesses",
                tx_layout_text(job, seed->layout),
                100 * best->cost.cycles / search->first.cost.cycles);
    }
}

static void choose(Group *group, int *budget) {
    for (int i = 0; i < group->members.count; i++) tx_find_habits(&group->b, group->members.at[i]);
    Search search = {.group = group, .budget = budget, .first = lay_out(group, (Choices){0})};
    if (!can_afford(&search)) return;
    search.first.cost = cost_of_trial(&search);
    search.best = search.first;
    int before = *budget;

    if (search.first.cost.conversions > 0)
        try_choices(&search, (Choices){.is_busiest_first = true});
    for (int n = 0; n < SEARCHED_SEEDS && search.best.seeds[n] && may_gain(&search); n++) {
        Choices choices = search.best.choices;
        DealList deals = tx_seed_deals(group, search.best.seeds[n], search.best.cost.is_strided);
        for (int i = 0; i < deals.count; i++) {
            choices.deals[n] = &deals.at[i];
            try_choices(&search, choices);
        }
    }
    if (*budget != before) lay_out(group, search.best.choices);
    explain(&search);
}

void tx_choose_fragment_layouts(Kernel *kernel) {
    anchor_gemm_operands(kernel, GEMM_ACC);
    anchor_gemm_operands(kernel, GEMM_A);
    GroupList groups = tx_find_groups(kernel);
    int budget = MAX_COSTED;
    for (int i = 0; i < groups.count; i++) choose(&groups.at[i], &budget);
}
