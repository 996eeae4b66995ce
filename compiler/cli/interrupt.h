/* interrupt.h: what Ctrl-C and its like do. The command ends by that signal, and leaves nothing. */
#ifndef TIRXC_INTERRUPT_H
#define TIRXC_INTERRUPT_H

#include <stdbool.h>
#include <stddef.h>

void interrupt_catch(void);

/* A compilation has a ptxas to kill and a folder to remove. While one runs, a signal is held back,
 * and only makes the progress handler below ask for a stop. Letting go delivers it. */
void interrupt_hold(bool holds);
int interrupt_is_pending(void *user, const char *step, size_t done, size_t total);

#endif
