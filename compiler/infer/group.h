/* group.h: fragments whose layouts are chosen together.
 *
 * An assignment links its destination to each operand, and a layout travels along links in both
 * directions. A group is the fragments without a layout that links join. Each trial lays all of
 * them out anew, so that the search can compare what the group's statements cost. */
#ifndef TX_INFER_GROUP_H
#define TX_INFER_GROUP_H

#include "infer/steps.h"
#include "layout/spread.h"

/* `narrow` broadcasts to `wide` or, if `axis` is not negative, is its reduction along that.
 * With a `move`, they are its operand and its result, of which `wide` is the larger. */
typedef struct Link {
    const View *wide, *narrow;
    int axis;
    double traffic; /* the bytes that a conversion here would move, over all trips */
    const Expr *move;
    bool is_of_index; /* `narrow` places the elements of `wide`, and has no say in their layout */
    bool is_spent;
} Link;

/* The ways that a layout may travel. An earlier one loses less, so it goes first. */
typedef enum Step { STEP_SAME, STEP_NARROW, STEP_WIDEN } Step;

typedef struct Member {
    Buffer *buffer;
    const Stmt *declaration;
    int threads;
    AccessList accesses;
    Layout layout; /* the buffer points here once a trial has reached it */

    /* How it is cut up and how it meets memory; set by tx_find_habits. */
    Shape block;    /* every slice is made of whole blocks */
    int reach;      /* 2 if it meets a tensor, else 1 if it meets shared memory */
    int contiguous; /* the dimension that is contiguous there */
} Member;

typedef struct Group {
    Builder b;             /* for questions alone */
    VEC(Member *) members; /* by rising id */
    Member **member_by_id; /* of the whole kernel; NULL for what had a layout */
    VEC(Link) links;       /* in source order */
    StmtList stmts;        /* that use a member, in source order */
    bool is_busiest_first; /* layouts take the links with the most traffic first */
} Group;

typedef VEC(Group) GroupList;

/* group.c */
GroupList tx_find_groups(Kernel *kernel);

/* propagate.c */
void tx_forget_layouts(Group *group);
void tx_give_layout(Member *member, const Layout *layout);
/* Gives the view's buffer a layout under which the view has this one, if there is a good one. */
bool tx_adopt_layout(Group *group, const View *view, Layout layout);
/* Carries layouts along links, by steps up to `last`, for as long as one can be taken. */
void tx_propagate(Group *group, Step last);
/* Repeats the layout of a block in further registers until it covers the member. Fails if that
 * takes many more registers than an even split would. */
bool tx_repeat_block(Layout *layout, const Member *member);

/* seeds.c: a seed is the member that is laid out next when no link brings a layout. */
void tx_find_habits(Builder *b, Member *member);
Member *tx_next_seed(const Group *group); /* NULL if all have layouts */
/* Lays the seed out by `deal` or, if that is NULL, coalesced for its own loads and stores. */
void tx_plant_seed(const Group *group, Member *seed, const Deal *deal);
/* The other deals worth trying. `is_strided` adds those for memory that runs another way. */
DealList tx_seed_deals(const Group *group, const Member *seed, bool is_strided);

#endif
