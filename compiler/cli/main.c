/* main.c: picks the subcommand. */
#include "cli.h"
#include "interrupt.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

static const struct {
    const char *name;
    void (*main)(int argc, char **argv);
    const char *summary;
} commands[] = {
    {"run", cli_run, "run a kernel on a GPU or the simulator"},
    {"tune", cli_tune, "find the fastest of a kernel's candidates"},
    {"report", cli_report, "show a kernel's resources, bank conflicts and roofline"},
    {"layout", cli_layout, "show where the elements of a tile live"},
};

enum { COMMAND_COUNT = sizeof commands / sizeof *commands };

void cli_print_commands(void) {
    puts("\nOther commands, each with its own --help:");
    for (size_t i = 0; i < COMMAND_COUNT; i++)
        printf("  tirxc %-15s %s\n", commands[i].name, commands[i].summary);
}

static void dispatch(int argc, char **argv) {
    for (size_t i = 0; argc > 1 && i < COMMAND_COUNT; i++) {
        if (strcmp(argv[1], commands[i].name) == 0) {
            commands[i].main(argc - 1, argv + 1);
            return;
        }
    }
    cli_compile(argc, argv);
}

int main(int argc, char **argv) {
    signal(SIGXFSZ, SIG_IGN); /* a file size limit is then a write error like any other */
    interrupt_catch();
    dispatch(argc, argv);
    if (fflush(stdout) != 0 || ferror(stdout))
        cli_fail(EXIT_INPUT, "cannot write to standard output: %s", strerror(errno));
    return EXIT_DONE;
}
