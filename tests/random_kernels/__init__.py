"""Seeded random sequential kernels, held to NumPy on the simulator and on a GPU.

    command.py       the command: `python tests/random_kernels --help`
    generate.py      the features, and which of them a seed gets
    writer.py        a kernel's text, parameters and arguments
    control.py       the loops, branches and jumps that all threads take together
    parts/           the statements of each feature
    check.py         compiles and runs one program, and compares the results
    shrink.py        cuts a failing program down
    workers.py       processes that may crash or hang

Every program has one right result, to the bit, and must compile. Each CTA writes only its own part
of a tensor, and no two threads write one element on one line.
"""
