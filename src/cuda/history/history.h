/* A stream's clocks and histories on the GPU, for its table of functions. */
#ifndef PT_CUDA_HISTORY_H
#define PT_CUDA_HISTORY_H

#include "cuda/runtime/program.h"

polytap_status pt_add_history(pt_program *program, const pt_history *history);

polytap_status pt_add_tick(pt_program *program);
polytap_status pt_run_tick(const void *program, const pt_tick *tick, void *stream);

#endif
