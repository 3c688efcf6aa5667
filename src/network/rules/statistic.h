#ifndef PT_STATISTIC_H
#define PT_STATISTIC_H

#include "network/task.h"

/* The value of which the task takes a statistic, as pt_backend.takes_statistic means it, or
 * PT_NO_VALUE. */
polytap_value pt_statistic_source(const pt_graph *graph, const pt_task *task);

#endif
