/* approximate.h: the errors of the .approx instructions and of div.full. */
#ifndef SIM_APPROXIMATE_H
#define SIM_APPROXIMATE_H

#include "ptx/program.h"

/* What the instruction gives for its sources `a` and `b`, before that is rounded to its type. */
typedef double Approximation(const Instr *in, double a, double b);

Approximation tx_approximate_div, tx_approximate_full_div, tx_approximate_rcp, tx_approximate_sqrt,
    tx_approximate_rsqrt, tx_approximate_sin, tx_approximate_cos, tx_approximate_lg2,
    tx_approximate_ex2, tx_approximate_tanh;

#endif
