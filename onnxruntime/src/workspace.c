#include "workspace.h"

OrtStatus *ep_take_workspace(ep_workspaces *all, polytap_device device, size_t bytes,
                             ep_workspace **workspace) {
    pthread_mutex_lock(&all->lock);
    ep_workspace *w = all->idle;
    if (w) all->idle = w->next;
    pthread_mutex_unlock(&all->lock);
    if (!w && !(w = calloc(1, sizeof *w))) return ep_out_of_memory();
    if (w->bytes < bytes) {
        /* With room to spare, so that lengths that creep up do not each fault in new pages. */
        const size_t roomy = bytes + bytes / 2;
        polytap_free(device, w->data);
        w->data = NULL;
        w->bytes = roomy;
        polytap_status status = polytap_alloc(device, roomy, &w->data);
        if (status != POLYTAP_OK) status = polytap_alloc(device, w->bytes = bytes, &w->data);
        if (status != POLYTAP_OK) {
            free(w);
            return ep_check(status);
        }
    }
    *workspace = w;
    return NULL;
}

void ep_return_workspace(ep_workspaces *all, ep_workspace *workspace) {
    pthread_mutex_lock(&all->lock);
    workspace->next = all->idle;
    all->idle = workspace;
    pthread_mutex_unlock(&all->lock);
}

void ep_free_workspaces(ep_workspaces *all, polytap_device device) {
    for (ep_workspace *w; (w = all->idle); free(w)) {
        all->idle = w->next;
        polytap_free(device, w->data);
    }
}
