/* approximate.c: results that are as inexact as a GPU's, though not in the same bits.
 *
 * Each is the true value with an error that depends on the operand alone, and that stays within the
 * ISA's bound once the result is rounded. As with the hardware's tables, the error is a wave over
 * the operand's mantissa or fraction, and is zero where that is: 2^n, 1 / 2^n and log2(2^n) are
 * exact. Zeros, infinities and NaN get none. */
#include "isa/approximate.h"

#include <math.h>
#include <string.h>

/* The largest relative error of rounding to f32. */
static const double ROUNDOFF = 0x1p-24;
static const double TURN = 6.283185307179586; /* 2 pi */

/* A triangle wave between -1 and 1. It is odd, and zero at whole numbers. */
static double wave(double x) {
    enum { CRESTS = 61 }; /* a prime, so that short fractions do not fall on its zeros */
    if (!isfinite(x)) return 0;
    double phase = CRESTS * (x - trunc(x));
    phase = 4 * (phase - rint(phase));
    return fabs(phase) <= 1 ? phase : copysign(2, phase) - phase;
}

static double mantissa_wave(double x) {
    int exponent;
    return wave(2 * frexp(fabs(x), &exponent));
}

/* Half of what rounding to a 16-bit type adds, or `single` for an f32. */
static double amplitude(const Instr *in, double single) {
    Type type = tx_types[in->type].element;
    return type == F32 ? single : ldexp(0.25, -tx_types[type].fraction_bits);
}

/* The .ftz forms for f64 read and write only the upper word. */
static double upper_word(double x) {
    if (isnan(x)) return x;
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    bits &= ~(uint64_t)UINT32_MAX;
    memcpy(&x, &bits, sizeof x);
    return x;
}

/* Within 1 ulp, with 24 bits and any exponent. One step of Newton's method makes the hardware's
 * estimate correctly rounded, and exact division rests on that. So where the step would not mend
 * the error, there is none. */
static double reciprocal(double x) {
    if (x == 0 || !isfinite(x)) return 1 / x;
    int exponent;
    float y = (float)frexp(x, &exponent), nearest = 1 / y;
    float r = (float)((1 + 0.5 * ROUNDOFF * mantissa_wave(y)) / y);
    if (fmaf(r, fmaf(-y, r, 1), r) != nearest) r = nearest;
    return ldexp(r, -exponent);
}

double tx_approximate_rcp(const Instr *in, double a, double b) {
    (void)b;
    return in->type == F64 ? upper_word(1 / upper_word(a)) : reciprocal(a);
}

/* Within 2 ulp. The product rounds again, so even a whole quotient may be missed. */
double tx_approximate_full_div(const Instr *in, double a, double b) {
    (void)in;
    return a * reciprocal(b);
}

/* The same, but that a subnormal reciprocal is zero. */
double tx_approximate_div(const Instr *in, double a, double b) {
    return fabs(b) > 0x1p126 ? a * copysign(0, b) : tx_approximate_full_div(in, a, b);
}

/* Within 0.9 ulp, as an H100 is, so a root that an f32 holds is exact. */
double tx_approximate_sqrt(const Instr *in, double a, double b) {
    (void)in, (void)b;
    return sqrt(a) * (1 + 0.4 * ROUNDOFF * mantissa_wave(a));
}

/* Within 2^-23, relative. Without .ftz an f64 is refined by a subroutine, and gets no error. */
double tx_approximate_rsqrt(const Instr *in, double a, double b) {
    (void)b;
    if (in->type == F32) return (1 + ROUNDOFF * mantissa_wave(a)) / sqrt(a);
    return in->flags & FLAG_FTZ ? upper_word(1 / sqrt(upper_word(a))) : 1 / sqrt(a);
}

/* Within 2^-20.5 up to 2 pi, absolute. The error grows with the angle, which hardware first turns
 * into an f32 of revolutions. */
static double with_angle_error(double value, double angle) {
    value += (4 + fabs(angle)) * ROUNDOFF * wave(angle / TURN);
    return fabs(value) > 1 ? copysign(1, value) : value;
}

double tx_approximate_sin(const Instr *in, double a, double b) {
    (void)in, (void)b;
    return a == 0 ? a : with_angle_error(sin(a), a);
}

double tx_approximate_cos(const Instr *in, double a, double b) {
    (void)in, (void)b;
    return with_angle_error(cos(a), fabs(a));
}

/* Within 2^-22: absolute near 1, and relative elsewhere. */
double tx_approximate_lg2(const Instr *in, double a, double b) {
    (void)in, (void)b;
    return log2(a) + 2 * ROUNDOFF * mantissa_wave(a);
}

/* Within 1.75 ulp of an f32. */
double tx_approximate_ex2(const Instr *in, double a, double b) {
    (void)b;
    return exp2(a) * (1 + amplitude(in, 1.25 * ROUNDOFF) * wave(a));
}

/* Within 2^-16 of an f32, relative. The error fades as the result nears 1. */
double tx_approximate_tanh(const Instr *in, double a, double b) {
    (void)b;
    double value = tanh(a);
    return value * (1 + amplitude(in, 0x1p-17) * (1 - value * value) * mantissa_wave(value));
}
