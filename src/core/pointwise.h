/* The pointwise steps, written once for the CPU and the GPU.
 *
 * To add one: give it a value in polytap_step_kind, a function here and a row in the table. The
 * functions have no branches or library calls, so that a loop over one vectorises. */
#ifndef PT_POINTWISE_H
#define PT_POINTWISE_H

#include "portable.h"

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
#else
PT_INLINE float pt_max(float a, float b) { return ((a > b) | (a != a)) ? a : b; }
PT_INLINE float pt_min(float a, float b) { return ((a < b) | (a != a)) ? a : b; }
#endif

#define PT_STEP(name)                                                                              \
    PT_INLINE float pt_step_##name(float v, __attribute__((unused)) float a,                       \
                                   __attribute__((unused)) float b)

PT_STEP(add) { return v + a; }
PT_STEP(multiply) { return v * a; }
PT_STEP(clamp) { return pt_min(pt_max(v, a), b); }
PT_STEP(relu) { return pt_max(v, 0.0F); }
PT_STEP(leaky_relu) { return v > 0.0F ? v : a * v; }

/* How a step's result follows v, which decides whether a max-pool can be taken before it. */
enum pt_trend { PT_RISES, PT_FOLLOWS_SIGN_OF_A, PT_WANDERS };

/* X(kind, function, parameters, trend) */
#define PT_POINTWISE_STEPS(X)                                                                      \
    X(POLYTAP_STEP_ADD, add, 1, PT_RISES)                                                          \
    X(POLYTAP_STEP_MULTIPLY, multiply, 1, PT_FOLLOWS_SIGN_OF_A)                                    \
    X(POLYTAP_STEP_CLAMP, clamp, 2, PT_RISES)                                                      \
    X(POLYTAP_STEP_RELU, relu, 0, PT_RISES)                                                        \
    X(POLYTAP_STEP_LEAKY_RELU, leaky_relu, 1, PT_WANDERS)

#endif
