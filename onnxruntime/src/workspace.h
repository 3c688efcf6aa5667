/* A session's scratch memory. Its regions take turns with it, so there is one workspace for each
 * run that has been in flight at once. */
#ifndef EP_WORKSPACE_H
#define EP_WORKSPACE_H

#include "api.h"

#include <pthread.h>

typedef struct ep_workspace {
    void *data;
    size_t bytes;
    struct ep_workspace *next;
} ep_workspace;

typedef struct ep_workspaces {
    pthread_mutex_t lock;
    ep_workspace *idle;
} ep_workspaces;

OrtStatus *ep_take_workspace(ep_workspaces *all, polytap_device device, size_t bytes,
                             ep_workspace **workspace);
void ep_return_workspace(ep_workspaces *all, ep_workspace *workspace);
void ep_free_workspaces(ep_workspaces *all, polytap_device device);

#endif
