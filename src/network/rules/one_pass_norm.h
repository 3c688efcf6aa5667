#ifndef PT_ONE_PASS_NORM_H
#define PT_ONE_PASS_NORM_H

#include "network/task.h"

/* Whether the two tasks are a pt_norm. If so, sets `results` as that has them. */
bool pt_may_form_norm(const pt_graph *graph, const pt_task *reduction, const pt_task *steps,
                      unsigned results[2]);

#endif
