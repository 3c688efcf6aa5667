/* A stream's clocks and histories on the CPU, for its table of functions. */
#ifndef PT_CPU_HISTORY_H
#define PT_CPU_HISTORY_H

#include "core/history.h"
#include "core/problem.h"

void pt_cpu_run_history(const pt_history *history, int threads, const pt_buffers *buffers);
polytap_status pt_cpu_tick(const void *work, const pt_tick *tick, void *stream);

#endif
