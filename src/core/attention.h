/* softmax(scale * queries * transposed keys) * values, for each head of each sample. */
#ifndef PT_ATTENTION_H
#define PT_ATTENTION_H

#include "polytap.h"

/* Each tensor is samples x heads x tokens x channels. A run finds them in its buffers' input,
 * weight, bias and output. */
typedef struct pt_attention {
    const polytap_tensor *queries, *keys, *values, *output;
    float scale;
} pt_attention;

#endif
