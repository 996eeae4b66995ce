/* math.c: division, roots and transcendentals of f32 and f64, with no library and no branch.
 *
 * f32 rests on the hardware's approximations, and f64 on polynomials. docs/math.md has the errors.
 * Coefficients come lowest power first. Those that are no Taylor series are least-squares fits at
 * Chebyshev nodes, weighted by their effect on the result. */
#include "backend/codegen.h"

#include <float.h>
#include <math.h>

#define LN_2 0.6931471805599453
#define LOG2_E 1.4426950408889634

/* ---- Arithmetic on one type, f32 or f64 ---- */

typedef LLVMValueRef Real;

static bool is_double(Real x) {
    return LLVMGetTypeKind(LLVMTypeOf(x)) == LLVMDoubleTypeKind;
}

static Real scale(Codegen *g, Real x, double k) {
    return LLVMBuildFMul(g->ir, x, tx_real_like(x, k), "");
}

static Real offset(Codegen *g, Real x, double k) {
    return LLVMBuildFAdd(g->ir, x, tx_real_like(x, k), "");
}

static Real square(Codegen *g, Real x) {
    return LLVMBuildFMul(g->ir, x, x, "");
}

static Real fused(Codegen *g, Real x, Real y, Real z) {
    return tx_call(g, "llvm.fma", LLVMTypeOf(x), LLVM_ARGS(x, y, z));
}

static Real unary(Codegen *g, const char *name, Real x) {
    return tx_call(g, name, LLVMTypeOf(x), 1, &x);
}

/* `yes` if `x predicate k`, else `no`. */
static Real pick(Codegen *g, Real x, LLVMRealPredicate predicate, double k, Real yes, Real no) {
    LLVMValueRef holds = LLVMBuildFCmp(g->ir, predicate, x, tx_real_like(x, k), "");
    return LLVMBuildSelect(g->ir, holds, yes, no, "");
}

/* These keep NaN. */
static Real at_most(Codegen *g, Real x, double k) {
    return pick(g, x, LLVMRealOGT, k, tx_real_like(x, k), x);
}

static Real at_least(Codegen *g, Real x, double k) {
    return pick(g, x, LLVMRealOLT, k, tx_real_like(x, k), x);
}

static Real with_sign_of(Codegen *g, Real size, Real x) {
    return tx_call(g, "llvm.copysign", LLVMTypeOf(x), LLVM_ARGS(size, x));
}

static Real polynomial(Codegen *g, Real x, const double *coefficients, int count) {
    Real sum = tx_real_like(x, coefficients[count - 1]);
    for (int i = count - 2; i >= 0; i--) sum = fused(g, sum, x, tx_real_like(x, coefficients[i]));
    return sum;
}

/* The polynomial NAME_F32 or NAME_F64, as the type of x asks. */
#define POLYNOMIAL(g, x, NAME)                                         \
    (is_double(x) ? polynomial(g, x, NAME##_F64, TX_COUNT(NAME##_F64)) \
                  : polynomial(g, x, NAME##_F32, TX_COUNT(NAME##_F32)))

/* For an x far from the ends of the range. */
static Real reciprocal(Codegen *g, Real x) {
    if (is_double(x)) return LLVMBuildFDiv(g->ir, tx_real_like(x, 1), x, "");
    return tx_call(g, "llvm.nvvm.rcp.approx.ftz.f", NULL, 1, &x);
}

/* ---- Exponentials ---- */

/* 2^k for an i32 k in the range of normal numbers. */
static Real power_of_two(Codegen *g, LLVMValueRef k) {
    LLVMValueRef biased = LLVMBuildAdd(g->ir, k, tx_int_like(k, DBL_MAX_EXP - 1), "");
    LLVMValueRef bits = LLVMBuildZExt(g->ir, biased, tx_llvm_type(g, DT_U64), "");
    bits = LLVMBuildShl(g->ir, bits, tx_int_like(bits, DBL_MANT_DIG - 1), "");
    return LLVMBuildBitCast(g->ir, bits, tx_llvm_type(g, DT_F64), "");
}

/* e^r * 2^k in f64, for |r| <= ln(2) / 2 and a whole k. Two factors reach the subnormals and
 * infinity. */
static Real scaled_exp(Codegen *g, Real r, Real k) {
    double taylor[14] = {1};
    for (int i = 1; i < TX_COUNT(taylor); i++) taylor[i] = taylor[i - 1] / i;
    Real result = polynomial(g, r, taylor, TX_COUNT(taylor));
    LLVMValueRef whole = tx_call(g, "llvm.nvvm.d2i.rz", NULL, 1, &k);
    LLVMValueRef half = LLVMBuildAShr(g->ir, whole, tx_int_like(whole, 1), "");
    result = LLVMBuildFMul(g->ir, result, power_of_two(g, half), "");
    return LLVMBuildFMul(g->ir, result, power_of_two(g, LLVMBuildSub(g->ir, whole, half, "")), "");
}

/* Beyond these bounds an f64 exponential is 0 or infinite in either base. */
static Real clamp_exponent(Codegen *g, Real x) {
    return at_least(g, at_most(g, x, 1100), -1100);
}

static Real exp2_of(Codegen *g, Real x) {
    if (!is_double(x)) return unary(g, "llvm.nvvm.ex2.approx.ftz", x);
    x = clamp_exponent(g, x);
    Real k = unary(g, "llvm.rint", x);
    return scaled_exp(g, scale(g, LLVMBuildFSub(g->ir, x, k, ""), LN_2), k);
}

static Real exp_of(Codegen *g, Real x) {
    if (!is_double(x)) return exp2_of(g, scale(g, x, LOG2_E));
    const double rest_of_ln_2 = 2.3190468138462996e-17;
    x = clamp_exponent(g, x);
    Real k = unary(g, "llvm.rint", scale(g, x, LOG2_E));
    Real r = fused(g, k, tx_real_like(x, -LN_2), x);
    return scaled_exp(g, fused(g, k, tx_real_like(x, -rest_of_ln_2), r), k);
}

/* ---- Logarithms ---- */

/* ln(m) = 2 (s + s^3/3 + s^5/5 + ...) with s = (m - 1) / (m + 1), for m near 1. Since
 * 2s = f - fs with f = m - 1, which is exact, the error of s touches only the smaller terms. */
static Real ln_near_one(Codegen *g, Real m) {
    double series[10];
    for (int i = 0; i < TX_COUNT(series); i++) series[i] = 2.0 / (2 * i + 3);
    Real f = offset(g, m, -1);
    Real s = LLVMBuildFMul(g->ir, f, reciprocal(g, offset(g, m, 1)), "");
    Real z = square(g, s);
    Real tail = polynomial(g, z, series, is_double(m) ? TX_COUNT(series) : 4);
    return fused(g, s, fused(g, z, tail, LLVMBuildFNeg(g->ir, f, "")), f);
}

/* The hardware's error is absolute near 1, where the logarithm is small. */
static Real log_single(Codegen *g, Real x, bool is_natural) {
    Real far = tx_call(g, "llvm.nvvm.lg2.approx.f", NULL, 1, &x);
    Real near = ln_near_one(g, x);
    if (is_natural)
        far = scale(g, far, LN_2);
    else
        near = scale(g, near, LOG2_E);
    Real distance = unary(g, "llvm.fabs", offset(g, x, -1.0625));
    return pick(g, distance, LLVMRealOLT, 0.375, near, far); /* 11/16 < x < 23/16 */
}

/* x = m * 2^k, with m between 1/sqrt(2) and sqrt(2). */
static Real log_double(Codegen *g, Real x, bool is_natural) {
    const int64_t bits_of_root_half = 0x3fe6a09e667f3bcd;
    LLVMBuilderRef ir = g->ir;
    LLVMTypeRef type = LLVMTypeOf(x);
    Real normal = pick(g, x, LLVMRealOLT, DBL_MIN, scale(g, x, 0x1p54), x);
    Real lifted = pick(g, x, LLVMRealOLT, DBL_MIN, tx_real_like(x, 54), tx_real_like(x, 0));
    LLVMValueRef bits = LLVMBuildBitCast(ir, normal, tx_llvm_type(g, DT_I64), "");
    LLVMValueRef fraction_bits = tx_int_like(bits, DBL_MANT_DIG - 1);
    LLVMValueRef exponent = LLVMBuildSub(ir, bits, tx_int_like(bits, bits_of_root_half), "");
    exponent = LLVMBuildAShr(ir, exponent, fraction_bits, "");
    bits = LLVMBuildSub(ir, bits, LLVMBuildShl(ir, exponent, fraction_bits, ""), "");
    Real k = LLVMBuildFSub(ir, LLVMBuildSIToFP(ir, exponent, type, ""), lifted, "");

    Real ln_m = ln_near_one(g, LLVMBuildBitCast(ir, bits, type, ""));
    Real result = is_natural ? fused(g, k, tx_real_like(x, LN_2), ln_m)
                             : fused(g, ln_m, tx_real_like(x, LOG2_E), k);
    result = pick(g, x, LLVMRealOEQ, INFINITY, x, result);
    result = pick(g, x, LLVMRealOEQ, 0, tx_real_like(x, -INFINITY), result);
    return pick(g, x, LLVMRealULT, 0, tx_real_like(x, NAN), result);
}

/* ---- Odd functions that level off at 1 ---- */

/* (tanh(x) / x - 1) / x^2 in x^2, for |x| < 0.625. */
static const double TANH_F32[] = {-0.333332813, 0.133314318, -0.0537391565, 0.0206378615,
                                  -0.00570404252};
static const double TANH_F64[] = {
    -0.3333333333333285,     0.13333333333261532,   -0.05396825393114249,   0.021869487574973215,
    -0.008863221001908643,   0.003591989240119084,  -0.001454959463096882,  0.0005863189975412841,
    -0.00022856992745814506, 7.715145163688556e-05, -1.6076230392177118e-05};

static Real tanh_of(Codegen *g, Real x) {
    Real size = unary(g, "llvm.fabs", x), z = square(g, x);
    Real near = fused(g, size, LLVMBuildFMul(g->ir, z, POLYNOMIAL(g, z, TANH), ""), size);
    Real growth = exp2_of(g, scale(g, size, 2 * LOG2_E));
    Real far =
        fused(g, reciprocal(g, offset(g, growth, 1)), tx_real_like(x, -2), tx_real_like(x, 1));
    return with_sign_of(g, pick(g, size, LLVMRealOLT, 0.625, near, far), x);
}

/* erf(x) / x - 1 in x^2, for |x| < 1. */
static const double ERF_F32[] = {0.128379127,   -0.376123498,  0.112803644,
                                 -0.0267163851, 0.00492327767, -0.000565410586};
static const double ERF_F64[] = {
    0.12837916709551256,     -0.37612638903183543,    0.1128379167094513,
    -0.026866170643256995,   0.005223977607269946,    -0.0008548325982543225,
    0.00012055295112667001,  -1.4924740785377576e-05, 1.6447471190594618e-06,
    -1.6208829856810202e-07, 1.3721520406351094e-08,  -7.798543850549947e-10};

/* log2(1 - erf(x)) in x - 1, from 1 to where erf rounds to 1: 4 in f32, and 6 in f64. */
static const double ERF_TAIL_F32[] = {-2.66841684,  -3.80721253,  -1.21651758,
                                      -0.059194743, 0.0130313399, -0.00166394318};
static const double ERF_TAIL_F64[] = {
    -2.6684166967816,       -3.8072253458535026,     -1.2163466576917346,
    -0.059959989920877386,  0.014475748828386498,    -0.00285350199461954,
    0.00034234985419349516, 3.800719648636392e-05,   -3.9373958348630634e-05,
    1.4138652762783479e-05, -3.2632281038259024e-06, 4.3395242965487756e-07,
    9.127727981975776e-09,  -1.9310591535513505e-08, 4.48874826591062e-09,
    -5.087100859232594e-10, 2.4372262217477573e-11};

static Real erf_of(Codegen *g, Real x) {
    Real size = unary(g, "llvm.fabs", x), z = square(g, x);
    Real near = fused(g, size, POLYNOMIAL(g, z, ERF), size);
    Real beyond = offset(g, at_most(g, size, is_double(x) ? 6 : 4), -1);
    Real tail = exp2_of(g, POLYNOMIAL(g, beyond, ERF_TAIL));
    Real far = LLVMBuildFSub(g->ir, tx_real_like(x, 1), tail, "");
    return with_sign_of(g, pick(g, size, LLVMRealOLT, 1, near, far), x);
}

/* ---- Approximations. Rounding an f32 root exactly would call a subroutine. ---- */

static Real quotient(Codegen *g, Real x, Real y) {
    if (is_double(x)) return LLVMBuildFDiv(g->ir, x, y, "");
    return tx_call(g, "llvm.nvvm.div.full", NULL, LLVM_ARGS(x, y));
}

static Real sigmoid_of(Codegen *g, Real x) {
    return reciprocal(g, offset(g, exp_of(g, LLVMBuildFNeg(g->ir, x, "")), 1));
}

/* LLVM has no intrinsic for it. */
static Real quick_tanh(Codegen *g, Real x) {
    if (is_double(x)) return tanh_of(g, x);
    Value operand = tx_scalar_value(g, DT_F32, x);
    return tx_pure_asm(g, "tanh.approx.f32 $0, $1;", tx_scalar_type(DT_F32), 1, &operand).lane[0];
}

static Real root(Codegen *g, Real x) {
    return unary(g, is_double(x) ? "llvm.sqrt" : "llvm.nvvm.sqrt.approx.f", x);
}

LLVMValueRef tx_generate_math(Codegen *g, Op op, LLVMValueRef x, LLVMValueRef y) {
    switch (op) {
    case OP_DIV:
    case OP_APPROX_DIVIDE: return quotient(g, x, y);
    case OP_SQRT: return root(g, x);
    case OP_RSQRT:
        return is_double(x) ? reciprocal(g, root(g, x)) : unary(g, "llvm.nvvm.rsqrt.approx.f", x);
    case OP_EXP: return exp_of(g, x);
    case OP_EXP2: return exp2_of(g, x);
    case OP_LOG:
    case OP_LOG2: return (is_double(x) ? log_double : log_single)(g, x, op == OP_LOG);
    case OP_TANH: return tanh_of(g, x);
    case OP_ERF: return erf_of(g, x);
    case OP_APPROX_TANH: return quick_tanh(g, x);
    case OP_APPROX_SIGMOID: return sigmoid_of(g, x);
    case OP_APPROX_SIN: return unary(g, "llvm.nvvm.sin.approx.f", x);
    case OP_APPROX_COS: return unary(g, "llvm.nvvm.cos.approx.f", x);
    default: tx_internal(g->job, g->loc, "`%s` of floats", tx_op_info(op)->spelling);
    }
}
