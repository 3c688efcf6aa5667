/* What the opaque handles hold. */
#ifndef PT_JOB_H
#define PT_JOB_H

#include "backend.h"

struct polytap_plan {
    polytap_layer layer; /* its steps point below */
    polytap_step before[POLYTAP_MAX_STEPS], then[POLYTAP_MAX_STEPS];
    polytap_options options;
    const pt_backend *backend;
};

struct polytap_job {
    polytap_operation operation;
    polytap_device device;
    const pt_backend *backend;
    polytap_args args; /* as prepared, to hold each run's against; its operands point below */
    polytap_tensor operands[PT_MAX_OPERANDS];
    bool may_be_output[PT_MAX_OPERANDS];
    pt_problem problem;
    void *work; /* the back end's; null if there is nothing to write */

    /* What a gradient needs for its bias or an empty batch, and where in the workspace that has its
     * scratch. */
    void *passes;
    size_t passes_offset;
};

/* The first half of polytap_prepare(): a job that has its problem, but no work yet. */
polytap_status pt_describe_job(const polytap_plan *plan, const polytap_args *args,
                               polytap_job **job);

/* Fails unless `data` is so aligned and can be reached from the device. */
polytap_status pt_check_memory(polytap_device device, void *stream, const char *name,
                               const void *data, size_t alignment);

/* A GPU's kernels are compiled for 16-byte alignment if the pointer that they were prepared with
 * had it. Fails if `given` then lacks it. */
polytap_status pt_check_alignment(polytap_device device, const char *name, const void *given,
                                  const void *prepared);

/* Reads and checks the caller's options, which may be null, and finds their device's back end. */
polytap_status pt_read_options(const polytap_options *options, polytap_options *chosen,
                               const pt_backend **backend);

#endif
