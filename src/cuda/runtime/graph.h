/* Programs recorded as a CUDA graph. */
#ifndef PT_CUDA_GRAPH_H
#define PT_CUDA_GRAPH_H

#include "core/backend.h"

extern const pt_recorder pt_graph_recorder;

#endif
