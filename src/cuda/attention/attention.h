/* Attention with wide heads, as in the middle of a VAE, for the GPU's table of functions. */
#ifndef PT_CUDA_ATTENTION_H
#define PT_CUDA_ATTENTION_H

#include "cuda/runtime/program.h"

polytap_status pt_add_attention(pt_program *program, const pt_attention *attention);

#endif
