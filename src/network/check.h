/* Checking a caller's node for all that does not depend on sizes. */
#ifndef PT_CHECK_H
#define PT_CHECK_H

#include "graph.h"

/* Also resets the fields that the node's kind does not read, so that nothing later sees them. */
polytap_status pt_check_node(const pt_graph *graph, polytap_node *op);

/* Fails unless `value` is one that the caller has been given. */
polytap_status pt_check_value(const pt_graph *graph, const char *name, polytap_value value);

#endif
