/* What the attention kernels are told. Shared by the host and the GPU. */
#ifndef PT_ATTENTION_ARGUMENTS_H
#define PT_ATTENTION_ARGUMENTS_H

#include "cuda/device/arguments.h"

/* A tile is PT_TOKENS tokens, and a chunk PT_CHUNK channels. A stage is one chunk of one tile, and
 * has PT_STAGE vectors of 16 bytes. */
enum { PT_TOKENS = 64, PT_CHUNK = 128, PT_STAGE = PT_TOKENS * PT_CHUNK / 8 };

typedef struct pt_heads {
    void *data;
    int64_t strides[4]; /* of samples, heads, tokens and channels */
    int32_t tokens;
} pt_heads;

/* A block's index has the factors `tiles` and `heads`, and then the sample. */
typedef struct pt_attention_args {
    pt_heads queries, keys, values, output;
    char *packed; /* for each head and tile, the keys' stages and then the values' */
    pt_divisor tiles, heads;
    float scale;
} pt_attention_args;

#endif
