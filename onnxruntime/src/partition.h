/* Which nodes the provider claims, and in which regions. */
#ifndef EP_PARTITION_H
#define EP_PARTITION_H

#include "api.h"

/* With `everything`, a region need not hold a convolution. */
OrtStatus *ep_claim_regions(const OrtGraph *graph, bool everything, const OrtLogger *logger,
                            OrtEpGraphSupportInfo *claims);

#endif
