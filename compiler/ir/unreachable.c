/* unreachable.c: removes the code that a constant condition or a jump keeps from running.
 *
 *   before: for k in range(n):         after: for k in range(n):
 *               if True:                          continue
 *                   continue
 *               ring.wait() */
#include "ir/unreachable.h"

#include "ir/walk.h"

void tx_drop_unreachable(Kernel *kernel) {
    StmtList all = tx_list_stmts(kernel->job, &kernel->body);
    for (int i = all.count - 1; i >= 0; i--) {
        Stmt *s = all.at[i];
        if (s->kind == STMT_WHILE && tx_is_value(s->value, false)) tx_remove(s);
        if (s->kind != STMT_IF || !tx_is_constant(s->value, NULL)) continue;
        Builder b = tx_build_before(kernel, s);
        tx_move_all(&b, s->value->integer ? &s->body : &s->orelse);
        tx_remove(s);
    }
    TX_EACH_STMT (s, &kernel->body)
        while (tx_is_jump(s) && s->next) tx_remove(s->next);
}
