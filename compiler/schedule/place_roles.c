/* place_roles.c: gives each role its warps and registers, and the CTA its size. Leaves the roles
 * side by side in the kernel's block, in kernel->roles too.
 *
 *   roles:  load (1 warp, regs=40), mma (8 warps, regs=232)
 *   warps:  0-7 mma, 8 load, 9-11 idle: setmaxnreg acts on whole warpgroups
 *
 * Roles of whole warpgroups come first; the smaller ones share what follows. */
#include "analysis/access.h"
#include "schedule/schedule.h"
#include "support/numbers.h"
#include "support/text.h"

enum { DEFAULT_WARPS = 4, MIN_REGISTERS = 24, MAX_REGISTERS = 256 };
enum { MAX_GROUPS = TX_MAX_WARPS / TX_WARPGROUP_WARPS };

typedef struct Group {
    int warps, registers;
} Group;

typedef struct Placer {
    Kernel *kernel;
    StmtList roles;
    Group groups[MAX_GROUPS];
    int group_count;
} Placer;

static bool only_names(Job *job, Stmt *s) {
    AccessList accesses = {0};
    tx_stmt_accesses(job, s, &accesses);
    return s->kind == STMT_DECLARE || (s->kind == STMT_LET && accesses.count == 0 &&
                                       !(tx_op_info(s->value->op)->effects & FX_EFFECT));
}

static void check_role(Job *job, const Stmt *s) {
    Role role = s->role;
    if (s->parent->owner)
        tx_fail(job, s->loc,
                "a role stands at the top level of the kernel, outside run-time control and other "
                "scopes");
    if (role.warps < 1 || role.warps > TX_MAX_WARPS)
        tx_fail(job, s->loc, "a role has 1 to %d warps", TX_MAX_WARPS);
    if (role.registers && (role.registers < MIN_REGISTERS || role.registers > MAX_REGISTERS ||
                           role.registers % TX_REGISTER_STEP != 0))
        tx_fail(job, s->loc, "regs is a multiple of %d from %d to %d, not %d", TX_REGISTER_STEP,
                MIN_REGISTERS, MAX_REGISTERS, role.registers);
}

/* Finds the roles, and moves the names that are bound between them to before the first. */
static StmtList gather_roles(Kernel *kernel) {
    StmtList roles = {0};
    TX_EACH_STMT (s, &kernel->body) {
        if (s->kind != STMT_ROLE) continue;
        check_role(kernel->job, s);
        VEC_PUSH(kernel->job, &roles, s);
    }
    for (int i = 1; i < roles.count; i++) {
        Builder before = tx_build_before(kernel, roles.at[0]);
        for (Stmt *s; (s = roles.at[i - 1]->next) != roles.at[i];) {
            if (!only_names(kernel->job, s))
                tx_fail(kernel->job, s->loc,
                        "roles run side by side, so no work may stand between them: "
                        "move this into a role, or before the first");
            tx_move(&before, s);
        }
    }
    return roles;
}

static void place(Placer *p, Stmt *s) {
    Role *role = &s->role;
    for (int g = 0; g < p->group_count; g++) {
        Group *group = &p->groups[g];
        bool agrees = !role->registers || !group->registers || role->registers == group->registers;
        if (group->warps + role->warps > TX_WARPGROUP_WARPS || !agrees) continue;
        role->first_warp = g * TX_WARPGROUP_WARPS + group->warps;
        group->warps += role->warps;
        if (role->registers) group->registers = role->registers;
        return;
    }
    role->first_warp = p->group_count * TX_WARPGROUP_WARPS;
    for (int left = role->warps; left > 0; left -= TX_WARPGROUP_WARPS) {
        if (p->group_count == MAX_GROUPS)
            tx_fail(p->kernel->job, s->loc,
                    "the roles, padded to warpgroups, need more than a CTA's %d warps",
                    TX_MAX_WARPS);
        /* The rest of a larger role's last warpgroup stays idle. */
        int warps = role->warps < TX_WARPGROUP_WARPS ? role->warps : TX_WARPGROUP_WARPS;
        p->groups[p->group_count++] = (Group){warps, role->registers};
    }
}

static _Noreturn void fail_budget(const Placer *p, int total, int most) {
    Text sum = {.job = p->kernel->job};
    for (int g = 0; g < p->group_count; g++)
        tx_append(&sum, "%s%d", g ? " + " : "", p->groups[g].registers);
    const Stmt *largest = p->roles.at[0];
    for (int i = 1; i < p->roles.count; i++)
        if (p->roles.at[i]->role.registers > largest->role.registers) largest = p->roles.at[i];
    tx_fail(p->kernel->job, largest->loc,
            "the roles' registers do not fit: the warpgroups ask for %s = %d a thread, but %d "
            "warpgroups share %d x %d = %d of the register file",
            tx_text(&sum), total, p->group_count, p->group_count, most, p->group_count * most);
}

/* Every thread starts with the same count, and setmaxnreg only moves those registers around.
 * Warpgroups that name no count share what the others leave. */
static void budget_registers(Placer *p) {
    int given = 0;
    int unnamed = 0;
    for (int g = 0; g < p->group_count; g++) {
        given += p->groups[g].registers;
        unnamed += !p->groups[g].registers;
    }
    if (given == 0) return;
    int fair = TX_REGISTER_FILE / (p->group_count * TX_WARPGROUP_THREADS);
    int most = (int)tx_min64(fair, MAX_REGISTERS - 1) / TX_REGISTER_STEP * TX_REGISTER_STEP;
    int spare = unnamed ? (most * p->group_count - given) / unnamed : 0;
    spare =
        (int)tx_max64(MIN_REGISTERS, tx_min64(spare, most) / TX_REGISTER_STEP * TX_REGISTER_STEP);
    for (int g = 0; g < p->group_count; g++)
        if (!p->groups[g].registers) p->groups[g].registers = spare;
    int total = given + unnamed * spare;
    if (total > most * p->group_count) fail_budget(p, total, most);
    p->kernel->entry_registers =
        (int)tx_round_up64(tx_ceil_div64(total, p->group_count), TX_REGISTER_STEP);
    for (int i = 0; i < p->roles.count; i++) {
        Role *role = &p->roles.at[i]->role;
        role->registers = p->groups[role->first_warp / TX_WARPGROUP_WARPS].registers;
    }
}

static int total_registers(const Kernel *kernel, const Stmt *first) {
    int by_group[MAX_GROUPS] = {0}, total = 0;
    for (const Stmt *s = first; s && s->kind == STMT_ROLE; s = s->next)
        for (int warp = 0; warp < s->role.warps; warp++)
            by_group[(s->role.first_warp + warp) / TX_WARPGROUP_WARPS] = s->role.registers;
    for (int g = 0; g < kernel->warps / TX_WARPGROUP_WARPS; g++) total += by_group[g];
    return total;
}

/* Sets those of every role in the warpgroup that `role` starts in. */
static void set_registers(Kernel *kernel, Stmt *first, Role role, int registers) {
    int group = role.first_warp / TX_WARPGROUP_WARPS;
    for (Stmt *s = first; s && s->kind == STMT_ROLE; s = s->next)
        if (s->role.first_warp / TX_WARPGROUP_WARPS == group) s->role.registers = registers;
    for (Role *r = kernel->roles.at; r != VEC_END(&kernel->roles); r++)
        if (r->first_warp / TX_WARPGROUP_WARPS == group) r->registers = registers;
}

void tx_raise_registers(Kernel *kernel, Stmt *role, int least) {
    if (!kernel->entry_registers || role->role.registers >= least) return;
    Stmt *first = role;
    while (first->prev && first->prev->kind == STMT_ROLE) first = first->prev;
    set_registers(kernel, first, role->role, least);
    int groups = kernel->warps / TX_WARPGROUP_WARPS;
    while (total_registers(kernel, first) > kernel->entry_registers * groups) {
        const Stmt *largest = first;
        for (const Stmt *s = first; s && s->kind == STMT_ROLE; s = s->next)
            if (s->role.registers > largest->role.registers) largest = s;
        if (largest->role.registers > least)
            set_registers(kernel, first, largest->role, largest->role.registers - TX_REGISTER_STEP);
        else
            kernel->entry_registers = least;
    }
}

static void size_cta(Placer *p) {
    Kernel *kernel = p->kernel;
    const Stmt *after = p->roles.at[p->roles.count - 1]->next;
    if (kernel->entry_registers && after)
        tx_fail(kernel->job, after->loc,
                "nothing may follow roles that set `regs`: move this into one");
    int idle =
        kernel->entry_registers ? 0 : TX_WARPGROUP_WARPS - p->groups[p->group_count - 1].warps;
    int needed = p->group_count * TX_WARPGROUP_WARPS - idle;
    if (kernel->entry_registers && kernel->warps > needed)
        tx_fail(kernel->job, kernel->launch_loc,
                "roles that set `regs` decide the CTA's size, %d warps: leave out `warps`", needed);
    if (kernel->warps >= needed) return;
    for (Stmt *s = kernel->body.first; s && kernel->warps; s = s->next)
        if (s->kind != STMT_ROLE && !only_names(kernel->job, s))
            tx_fail(kernel->job, s->loc,
                    "this runs on all %d warps that the roles need, not on the launch's %d: "
                    "leave out `warps`, or say warps=%d",
                    needed, kernel->warps, needed);
    kernel->warps = needed;
}

void tx_place_roles(Kernel *kernel) {
    if (kernel->roles.count > 0) return;
    Placer p = {.kernel = kernel, .roles = gather_roles(kernel)};
    if (p.roles.count == 0) {
        if (kernel->warps == 0) kernel->warps = DEFAULT_WARPS;
        return;
    }
    for (int small = 0; small < 2; small++)
        for (int i = 0; i < p.roles.count; i++)
            if ((p.roles.at[i]->role.warps < TX_WARPGROUP_WARPS) == small) place(&p, p.roles.at[i]);
    budget_registers(&p);
    size_cta(&p);
    for (int i = 0; i < p.roles.count; i++)
        VEC_PUSH(kernel->job, &kernel->roles, p.roles.at[i]->role);
}
