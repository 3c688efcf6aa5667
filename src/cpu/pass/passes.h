/* A network's passes on the CPU, for its table of functions. */
#ifndef PT_CPU_PASSES_H
#define PT_CPU_PASSES_H

#include "core/pass.h"
#include "core/text.h"
#include "cpu/kernels.h"

typedef struct pt_cpu_passes pt_cpu_passes; /* one block, for free() */

polytap_status pt_cpu_plan_passes(const pt_kernels *kernels, int threads, const pt_pass *passes,
                                  int count, pt_cpu_passes **planned, size_t *workspace_size);
void pt_cpu_run_passes(const pt_cpu_passes *all, const pt_buffers *buffers);
void pt_cpu_explain_passes(const pt_cpu_passes *all, pt_text *lines);

#endif
