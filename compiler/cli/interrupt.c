/* interrupt.c: the command's signal handler, which may run on any thread. */
#include "interrupt.h"

#include "output.h"

#include <signal.h>
#include <stdatomic.h>

static atomic_bool is_held;
static atomic_int pending;

static void deliver(void) {
    if (!pending || is_held) return;
    output_discard();
    signal(pending, SIG_DFL);
    raise(pending);
}

static void on_signal(int number) {
    pending = number;
    deliver();
}

void interrupt_catch(void) {
    static const int endings[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE};
    const struct sigaction catching = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    for (size_t i = 0; i < sizeof endings / sizeof *endings; i++) {
        struct sigaction inherited;
        if (sigaction(endings[i], NULL, &inherited) == 0 && inherited.sa_handler != SIG_IGN)
            sigaction(endings[i], &catching, NULL);
    }
}

void interrupt_hold(bool holds) {
    is_held = holds;
    deliver();
}

int interrupt_is_pending(void *user, const char *step, size_t done, size_t total) {
    (void)user, (void)step, (void)done, (void)total;
    return pending;
}
