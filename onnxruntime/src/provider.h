/* What one session holds: its settings, and what its regions share. */
#ifndef EP_PROVIDER_H
#define EP_PROVIDER_H

#include "workspace.h"

#include <stdatomic.h>

typedef struct ep_provider {
    OrtEp base;
    const OrtLogger *logger;
    polytap_device device;
    polytap_math math;
    bool claims_everything;
    atomic_int threads; /* of the session's pool; 0 until they are counted */
    void *one;          /* 1.0f, on the device */
    ep_workspaces workspaces;
} ep_provider;

OrtStatus *ep_create_provider(const OrtSessionOptions *options, const OrtLogger *logger,
                              OrtEp **provider);
void ep_destroy_provider(OrtEp *provider);

#endif
