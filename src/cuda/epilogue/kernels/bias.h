/* A layer's bias, if BIAS says that this kernel adds it. */
#ifndef PT_BIAS_H
#define PT_BIAS_H

#include "cuda/epilogue/kernels/steps.h"

DEVICE float bias_of(arguments args, const place *at) {
    return BIAS ? channel_operand(TYPE, &args->layer.bias, at) : 0.0F;
}

/* The compiler may not drop an added zero, which would turn -0 into 0. */
DEVICE float with_bias(float v, float bias) { return BIAS ? v + bias : v; }

#endif
