/* A region's networks, and its jobs for the latest sizes of its inputs. */
#ifndef EP_JOBS_H
#define EP_JOBS_H

#include "provider.h"
#include "translation.h"

typedef struct ep_job {
    atomic_int references; /* the cache's, and one for each run */
    polytap_network_job *job;
    polytap_network_args args; /* its tensors have no data */
    polytap_tensor *tensors;   /* the inputs, then the outputs */
    int *output_ranks;         /* in ONNX, where a rank may be 0 */
} ep_job;

/* A second network is for when other axes broadcast. Each has its own packed weights. */
enum { EP_KEPT_NETWORKS = 4, EP_KEPT_JOBS = 16 };

typedef struct ep_entry {
    ep_key key;
    void *item;
} ep_entry;

/* In each list the latest to be used comes first. One thread at a time may use them. */
typedef struct ep_jobs {
    ep_entry networks[EP_KEPT_NETWORKS], jobs[EP_KEPT_JOBS];
} ep_jobs;

/* The job for these arguments, which are listed by value as for a translation. */
OrtStatus *ep_find_job(ep_jobs *jobs, const ep_provider *provider, const ep_graph *graph,
                       const ep_node *fused, const ep_argument *arguments, ep_job **job);
void ep_release_job(ep_job *job);
void ep_free_jobs(ep_jobs *jobs);

#endif
