/* The pointwise steps, written once for the CPU and the GPU.
 *
 * To add one: give it a value in polytap_step_kind, a function here and a row in the table. The
 * functions have no branches or library calls, so that a loop over one vectorises. */
#ifndef PT_POINTWISE_H
#define PT_POINTWISE_H

#include "core/portable.h"

/* Unlike fmaxf and fminf, these keep a NaN from either side. */
#ifdef __CUDACC_RTC__
PT_INLINE float pt_max(float a, float b) {
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
}
PT_INLINE float pt_min(float a, float b) {
    asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
}
/* Within one unit in the last place, without the slow path of a division. */
PT_INLINE float pt_reciprocal(float x) {
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}
#else
PT_INLINE float pt_max(float a, float b) { return ((a > b) | (a != a)) ? a : b; }
PT_INLINE float pt_min(float a, float b) { return ((a < b) | (a != a)) ? a : b; }
PT_INLINE float pt_reciprocal(float x) { return 1.0F / x; }
#endif

/* With PT_ROUGH, a GPU's own exp, sine and division serve. They are good to about 2^-21, which is
 * far more than TF32 or 16 bits keep. */
#ifndef PT_ROUGH
#define PT_ROUGH 0
#endif
#ifdef __CUDACC_RTC__
PT_INLINE float pt_rough_exp2(float x) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}
PT_INLINE float pt_rough_sine(float x) { return __sinf(x); }
PT_INLINE float pt_rough_divide(float a, float b) {
    asm("div.full.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
}
#else
PT_INLINE float pt_rough_exp2(float x) { return exp2f(x); }
PT_INLINE float pt_rough_sine(float x) { return sinf(x); }
PT_INLINE float pt_rough_divide(float a, float b) { return a / b; }
#endif

/* ---- Elementary functions. The polynomials are minimax fits, good to float32's rounding. ---- */

/* Adding this to a small float leaves the nearest integer in the sum's lowest bits. */
#define PT_ROUNDER 12582912.0F

/* exp(x) - less, for x <= 88. The two cancel exactly where x is small. exp(x) is 0 below -87.7. */
PT_INLINE float pt_exp_less(float x, float less) {
    if (PT_ROUGH && less == 0) return pt_rough_exp2(x * 1.44269502F);
    x = pt_max(x, -88.0F);
    union {
        float value;
        uint32_t bits;
    } power = {x * 1.44269502F + (PT_ROUNDER + 127)};
    const float n = power.value - (PT_ROUNDER + 127);
    const float r = x - n * 0.693359375F + n * 2.12194440e-4F; /* x - n log 2 */
    const float p =
        (((0.00138825225F * r + 0.00836656056F) * r + 0.0416672006F) * r + 0.166665435F) * r;
    power.bits <<= 23; /* 2^n */
    return power.value * ((p + 0.49999997F) * r * r + r) + (power.value - less);
}

/* exp(x) - 1 for x <= 0, within 1e-5 of its value. Both estimates are too low, the series far from
 * 0 and the difference near it, so the greater is the better. */
PT_INLINE float pt_rough_expm1(float x) {
    return pt_max(x + x * x * (0.5F + x * (1.0F / 6)),
                  pt_rough_exp2(x * 1.44269502F) - (1 + 0x1p-22F));
}

PT_INLINE float pt_sigmoid(float x) {
    if (PT_ROUGH) return pt_reciprocal(1 + pt_rough_exp2(x * -1.44269502F));
    const float e = pt_exp_less(-fabsf(x), 0);
    return (x < 0 ? e : 1.0F) * pt_reciprocal(1 + e);
}

/* The share of the standard normal distribution that lies above x, for x >= 0. */
PT_INLINE float pt_normal_tail(float x) {
    if (PT_ROUGH) { /* a fit of its logarithm: within 5e-6 of the tail up to 5, and 4e-3 up to 8 */
        const float p =
            ((-1.80233185e-6F * x + 6.10479386e-5F) * x - 9.26931221e-4F) * x + 0.0084965144F;
        return pt_rough_exp2((((p * x - 0.0539420681F) * x - 0.458477531F) * x - 1.15124758F) * x -
                             0.99999544F);
    }
    const float t = pt_reciprocal(1 + 0.3125F * x);
    float p = ((0.0299070347F * t - 0.111939266F) * t + 0.0967482254F) * t + 0.0381912924F;
    p = (((p * t + 0.0812975615F) * t + 0.11746715F) * t + 0.123574071F) * t + 0.124753959F;
    return p * t * pt_exp_less(-0.5F * x * x, 0);
}

PT_INLINE float pt_normal_cdf(float x) {
    const float tail = pt_normal_tail(fabsf(x));
    return x < 0 ? tail : 1 - tail;
}

/* For |r| up to a little over pi / 2. */
PT_INLINE float pt_small_sine(float r) {
    const float s = r * r;
    const float p = ((2.6040193e-6F * s - 1.98088455e-4F) * s + 0.00833305623F) * s - 0.166666597F;
    return p * s * r + r;
}

#ifdef __CUDACC_RTC__
PT_INLINE float pt_sine(float x) { return sinf(x); }
#else
/* Right for any x, by Payne and Hanek's reduction. 1 / (2 pi) comes in pieces of 28 bits, so that
 * each product with x is exact in double precision and its whole turns can be dropped. */
PT_INLINE double pt_add_turns(double turns, double more) {
    turns += more - rint(more);
    return turns - rint(turns);
}

PT_INLINE float pt_sine(float x) {
    const double size = fabsf(x);
    double turns = pt_add_turns(0, size * 0x1.45f306cp-3);
    turns = pt_add_turns(turns, size * 0x1.c9c882ap-31);
    turns = pt_add_turns(turns, size * 0x1.4fe13a8p-61);
    turns = pt_add_turns(turns, size * 0x1.f47d4dp-88);
    turns = pt_add_turns(turns, size * 0x1.bb81b6cp-115);
    turns = pt_add_turns(turns, size * 0x1.4acc9ep-145);
    turns = pt_add_turns(turns, size * 0x1.0e4107cp-172);
    const double near = fabs(turns), far = 0.5 - near; /* from the two zeros of the half turn */
    const float sine = pt_small_sine((float)((near < far ? near : far) * 6.283185307179586));
    return copysignf(sine, (float)turns) * copysignf(1.0F, x);
}
#endif

/* Pi comes in three parts, whose multiples are exact up to an x of 25,000. Past that the error
 * grows as that of rounding x itself does, and the clamp keeps the result within 0 and 1. */
PT_INLINE float pt_sine_squared(float x) {
    if (PT_ROUGH) return pt_rough_sine(x) * pt_rough_sine(x);
    const float n = x * 0.318309873F + PT_ROUNDER - PT_ROUNDER;
    const float rest = x - n * 3.140625F - n * 9.67502594e-4F - n * 1.50995799e-7F;
    const float sine = pt_small_sine(pt_min(fabsf(rest), 1.58F));
    return sine * sine;
}

/* ---- Steps ---- */

/* Says that every leaky ReLU's slope is above 0 and at most 1. Then the step needs no predicate, of
 * which a GPU has too few to overlap many. */
#ifndef PT_GENTLE_SLOPES
#define PT_GENTLE_SLOPES 0
#endif

#define PT_STEP(name)                                                                              \
    PT_INLINE float pt_step_##name(float v, __attribute__((unused)) float a,                       \
                                   __attribute__((unused)) float b)

PT_STEP(add) { return v + a; }
PT_STEP(multiply) { return v * a; }
PT_STEP(clamp) { return pt_min(pt_max(v, a), b); }
PT_STEP(relu) { return pt_max(v, 0.0F); }
PT_STEP(leaky_relu) { return PT_GENTLE_SLOPES ? pt_max(v, a * v) : v > 0.0F ? v : a * v; }

/* Given a choice, a GPU's compiler branches around the exponential for each element. */
PT_STEP(elu) {
    if (PT_ROUGH) return pt_max(v, 0.0F) + a * pt_rough_expm1(pt_min(v, 0.0F));
    return v > 0.0F ? v : a * pt_exp_less(-fabsf(v), 1);
}

PT_STEP(sigmoid) { return pt_sigmoid(v); }
PT_STEP(silu) { return v * pt_sigmoid(v); }
PT_STEP(gelu) { return v * pt_normal_cdf(v); }
PT_STEP(gelu_tanh) { return v * pt_sigmoid(v * (1.59576912F + 0.0713548163F * v * v)); }
PT_STEP(hardswish) { return v * (pt_min(pt_max(v + 3, 0.0F), 6.0F) * (1.0F / 6)); }
PT_STEP(snake) { return v + b * pt_sine_squared(a * v); }
PT_STEP(subtract) { return v - a; }
PT_STEP(subtract_from) { return a - v; }
PT_STEP(divide) { return PT_ROUGH ? pt_rough_divide(v, a) : v / a; }
PT_STEP(divide_into) { return pt_step_divide(a, v, 0); }
PT_STEP(glu) { return v * pt_sigmoid(a); }
PT_STEP(abs) { return fabsf(v); }
PT_STEP(square) { return v * v; }
PT_STEP(sqrt) { return sqrtf(v); }
PT_STEP(sin) { return pt_sine(v); }

/* As the square of exp(v / 2), it overflows and underflows just where it should. */
PT_STEP(exp) {
    const float root = pt_exp_less(pt_min(0.5F * v, 45.0F), 0);
    return root * root;
}

PT_STEP(tanh) {
    const float m = pt_exp_less(-2 * fabsf(v), 1);
    return copysignf(m * pt_reciprocal(m + 2), v);
}

/* With E = exp(v), the factor is E (E + 2) / (E (E + 2) + 2); for v > 0 it is divided by E^2. */
PT_STEP(mish) {
    const float e = pt_exp_less(-fabsf(v), 0), top = v > 0 ? 2 * e + 1 : e * (e + 2);
    return v * (top * pt_reciprocal(top + (v > 0 ? 2 * e * e : 2.0F)));
}

PT_STEP(add_product) { return v + a * b; }
PT_STEP(relu_gradient) { return a <= 0.0F ? 0.0F : v; }
PT_STEP(leaky_relu_gradient) { return a > 0.0F ? v : b * v; }
PT_STEP(elu_gradient) { return a > 0.0F ? v : v * b * pt_exp_less(-fabsf(a), 0); }
PT_STEP(sigmoid_gradient) { return v * (a * (1 - a)); }
PT_STEP(tanh_gradient) { return v * ((1 - a) * (1 + a)); }

PT_STEP(silu_gradient) {
    const float e = pt_exp_less(-fabsf(a), 0), share = pt_reciprocal(1 + e);
    return v * (share * ((a < 0 ? e : 1.0F) + a * e * share));
}

PT_STEP(gelu_gradient) {
    return v * (pt_normal_cdf(a) + a * 0.398942280F * pt_exp_less(-0.5F * a * a, 0));
}

/* How a step's result follows v, which decides whether a max-pool can be taken before it. */
enum pt_trend { PT_RISES, PT_FOLLOWS_SIGN_OF_A, PT_WANDERS };

/* X(kind, function, parameters, trend, roughly how many instructions) */
#define PT_POINTWISE_STEPS(X)                                                                      \
    X(POLYTAP_STEP_ADD, add, 1, PT_RISES, 1)                                                       \
    X(POLYTAP_STEP_MULTIPLY, multiply, 1, PT_FOLLOWS_SIGN_OF_A, 1)                                 \
    X(POLYTAP_STEP_CLAMP, clamp, 2, PT_RISES, 2)                                                   \
    X(POLYTAP_STEP_RELU, relu, 0, PT_RISES, 1)                                                     \
    X(POLYTAP_STEP_LEAKY_RELU, leaky_relu, 1, PT_WANDERS, 3)                                       \
    X(POLYTAP_STEP_ELU, elu, 1, PT_WANDERS, 18)                                                    \
    X(POLYTAP_STEP_SIGMOID, sigmoid, 0, PT_RISES, 20)                                              \
    X(POLYTAP_STEP_TANH, tanh, 0, PT_RISES, 20)                                                    \
    X(POLYTAP_STEP_SILU, silu, 0, PT_WANDERS, 21)                                                  \
    X(POLYTAP_STEP_GELU, gelu, 0, PT_WANDERS, 30)                                                  \
    X(POLYTAP_STEP_GELU_TANH, gelu_tanh, 0, PT_WANDERS, 24)                                        \
    X(POLYTAP_STEP_MISH, mish, 0, PT_WANDERS, 26)                                                  \
    X(POLYTAP_STEP_HARDSWISH, hardswish, 0, PT_WANDERS, 5)                                         \
    X(POLYTAP_STEP_SNAKE, snake, 2, PT_WANDERS, 16)                                                \
    X(POLYTAP_STEP_SUBTRACT, subtract, 1, PT_RISES, 1)                                             \
    X(POLYTAP_STEP_SUBTRACT_FROM, subtract_from, 1, PT_WANDERS, 1)                                 \
    X(POLYTAP_STEP_DIVIDE, divide, 1, PT_WANDERS, 12)                                              \
    X(POLYTAP_STEP_DIVIDE_INTO, divide_into, 1, PT_WANDERS, 12)                                    \
    X(POLYTAP_STEP_GLU, glu, 1, PT_WANDERS, 21)                                                    \
    X(POLYTAP_STEP_ABS, abs, 0, PT_WANDERS, 1)                                                     \
    X(POLYTAP_STEP_SQUARE, square, 0, PT_WANDERS, 1)                                               \
    X(POLYTAP_STEP_SQRT, sqrt, 0, PT_WANDERS, 12)                                                  \
    X(POLYTAP_STEP_EXP, exp, 0, PT_RISES, 18)                                                      \
    X(POLYTAP_STEP_SIN, sin, 0, PT_WANDERS, 120)                                                   \
    X(POLYTAP_STEP_ADD_PRODUCT, add_product, 2, PT_RISES, 1)                                       \
    X(POLYTAP_STEP_RELU_GRADIENT, relu_gradient, 1, PT_WANDERS, 2)                                 \
    X(POLYTAP_STEP_LEAKY_RELU_GRADIENT, leaky_relu_gradient, 2, PT_WANDERS, 3)                     \
    X(POLYTAP_STEP_ELU_GRADIENT, elu_gradient, 2, PT_WANDERS, 19)                                  \
    X(POLYTAP_STEP_SIGMOID_GRADIENT, sigmoid_gradient, 1, PT_WANDERS, 3)                           \
    X(POLYTAP_STEP_TANH_GRADIENT, tanh_gradient, 1, PT_WANDERS, 4)                                 \
    X(POLYTAP_STEP_SILU_GRADIENT, silu_gradient, 1, PT_WANDERS, 24)                                \
    X(POLYTAP_STEP_GELU_GRADIENT, gelu_gradient, 1, PT_WANDERS, 48)

#endif
