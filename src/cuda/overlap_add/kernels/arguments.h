/* The arguments of overlap-add's two kernels. Shared by the host and the GPU. */
#ifndef PT_OVERLAP_ADD_ARGUMENTS_H
#define PT_OVERLAP_ADD_ARGUMENTS_H

#include "cuda/device/arguments.h"

/* A frame is one pixel of one sample of the input. */
typedef struct pt_overlap_add_args {
    pt_layer_args layer;
    void *frames;          /* [frame][input channel], with zeros after the last frame */
    const float *products; /* [frame][output channel][tap] */
    pt_divisor in_pixels, out_pixels, out_channels;
    int32_t frame_count, cells; /* the second is of what this launch writes */
    pt_kernel_parameter parameters[PARAMETERS];
} pt_overlap_add_args;

#endif
