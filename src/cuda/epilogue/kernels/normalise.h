/* GroupNorm is a pointwise step too, once an earlier kernel has found the normalisers. */
#ifndef PT_NORMALISE_H
#define PT_NORMALISE_H

#include "cuda/epilogue/kernels/steps.h"

DEVICE float normalised(arguments args, const place *at, float v) {
    const pt_normaliser *norm =
        args->norm.normalisers +
        (at->sample * args->layer.groups + at->group) * args->layer.out_channels + at->channel;
    return (v - norm->centre) * norm->gain;
}

#endif
