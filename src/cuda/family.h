/* The launchers: each appends one family's kernels to a program. */
#ifndef PT_LAUNCHERS_H
#define PT_LAUNCHERS_H

#include "cuda/runtime/program.h"

/* The sum over taps, and what its kernel must do on the way out. */
typedef struct pt_sum {
    pt_buffer input, output;
    bool bias;
    int steps;    /* this many `then` steps, but for a pool */
    bool moments; /* gather GroupNorm's, of the raw sums */
    bool pool;    /* take the problem's max-pool of the raw sums */
} pt_sum;

/* Takes any sum without moments or a pool. */
polytap_status pt_add_direct(pt_program *program, const pt_sum *sum);

enum { PT_MOST_DEPTHWISE_TAPS = 128 };

typedef struct pt_bands {
    bool across; /* lanes go across the channels */
    int patch[3], least_shift[3], most_shift[3];
    int tap_phase[PT_MOST_DEPTHWISE_TAPS + 2], tap_shift[PT_MOST_DEPTHWISE_TAPS + 2];
    pt_band_grid grid;
    int64_t blocks, shared_bytes;
} pt_bands;

/* False unless the depthwise kernel takes the sum, which has no moments or pool. */
bool pt_choose_bands(const pt_gpu *gpu, const pt_problem *problem, const pt_sum *sum,
                     pt_bands *bands);
polytap_status pt_add_depthwise(pt_program *program, const pt_sum *sum, const pt_bands *bands);

struct pt_tiling;
polytap_status pt_add_tap_gemm(pt_program *program, const pt_sum *sum,
                               const struct pt_tiling *tiling);

/* Whether tap GEMM realigns this layer's input at some sizes. */
bool pt_may_realign(const pt_problem *problem);

/* If it pays at this size, turns `input` into the copy, which is yet to be reserved. */
void pt_plan_realignment(const pt_gpu *gpu, const pt_problem *problem, pt_buffer *input);
int64_t pt_realigned_bytes(const pt_problem *problem, const pt_sum *sum);

/* `launch` and `source` are tap GEMM's. */
polytap_status pt_add_realignment(pt_program *program, pt_launch launch, const pt_text *source);

/* Applies `then` steps [from, to) to float32 values. A GroupNorm can only be the first of them.
 * With no steps at all, it only finds that GroupNorm's normalisers. */
typedef struct pt_finish {
    pt_buffer input, output;
    int from, to;
    bool pooled;       /* the input has been through the pool already */
    bool bias_pending; /* and not through the bias */
} pt_finish;

polytap_status pt_add_finish(pt_program *program, const pt_finish *finish);

/* Appends all that the problem needs. */
polytap_status pt_build_program(pt_program *program);

#endif
