/* What a job needs to know about PT_NODE_HISTORY. */
#ifndef PT_STREAM_HISTORY_H
#define PT_STREAM_HISTORY_H

#include "network/job.h"
#include "network/views.h"

polytap_status pt_prepare_history(const polytap_network_job *job, const pt_task *task, void **work);

/* The layout of its result y and of its state: that which a layer's result would have. */
pt_order pt_history_order(const pt_backend *backend, const pt_node *node, const polytap_tensor *x,
                          const polytap_tensor *y);

#endif
