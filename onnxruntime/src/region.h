/* A claimed region, which ONNX Runtime runs as one node. */
#ifndef EP_REGION_H
#define EP_REGION_H

#include "provider.h"

/* The region must be destroyed after a failure too. */
OrtStatus *ep_create_region(ep_provider *provider, const OrtGraph *graph, const OrtNode *fused,
                            OrtNodeComputeInfo **info);
void ep_destroy_region(OrtNodeComputeInfo *info);

#endif
