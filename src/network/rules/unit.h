#ifndef PT_UNIT_H
#define PT_UNIT_H

#include "network/task.h"

/* Whether both tasks are convolutions, and the first's result is nothing but the second's input. */
bool pt_may_form_unit(const pt_graph *graph, const pt_task *first, const pt_task *second);

/* Whether the task only pads the row of a 1-D transposed convolution's input, with its own values.
 */
bool pt_only_pads_for(const pt_graph *graph, const pt_task *pad, const pt_task *layer);

#endif
