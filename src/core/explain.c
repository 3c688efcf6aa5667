/* Describing a job: how it runs, and what it costs. */
#include "error.h"
#include "job.h"
#include "tensor.h"

#include <inttypes.h>

static void explain_axis(const pt_axis *axis, const char *name, pt_text *lines) {
    enum { PHASES_SHOWN = 8 };
    pt_append(lines, "%s: %" PRId64 " to %" PRId64 ", input stride %" PRId64 "; shifts", name,
              axis->in_size, axis->out_size, axis->in_stride);
    for (int64_t r = 0; r < axis->out_stride && r < PHASES_SHOWN; r++) {
        const pt_phase phase = pt_axis_phase(axis, r);
        pt_append(lines, "%s", r ? " | " : " ");
        if (phase.taps == 0) pt_append(lines, "hole");
        else pt_append(lines, "%" PRId64, phase.first_shift);
        if (phase.taps > 1)
            pt_append(lines, "..%" PRId64,
                      phase.first_shift + (phase.taps - 1) * axis->shift_stride);
        if (phase.taps > 2 && axis->shift_stride > 1)
            pt_append(lines, " by %" PRId64, axis->shift_stride);
    }
    pt_append(lines, "%s\n", axis->out_stride > PHASES_SHOWN ? " | ..." : "");
}

static void explain_phases(const pt_problem *p, pt_text *lines) {
    static const char *const names[] = {"depth", "height", "row"};
    int64_t phases = 1, live = 1;
    for (int i = 0; i < 3; i++) {
        phases *= p->axes[i].out_stride;
        live *= pt_axis_live_phases(&p->axes[i]);
    }
    pt_append(lines, "phases: %" PRId64 " with taps, %" PRId64 " without\n", live, phases - live);
    for (int i = 0; i < 3; i++)
        if (i == 2 || p->axes[i].in_size > 1 || p->axes[i].out_size > 1)
            explain_axis(&p->axes[i], names[i], lines);
}

polytap_status polytap_job_explain(const polytap_job *job, char *text, size_t capacity) {
    PT_REQUIRE(job && text, "the %s is null", job ? "text" : "job");
    pt_text lines = pt_text_over(text, capacity);
    pt_append(&lines, "output: %s %s\n", PT_SHAPE(&job->args.output),
              pt_dtype_name(job->args.output.dtype));
    if (job->work) {
        explain_phases(&job->problem, &lines);
        job->backend->explain(job->work, &lines);
    } else pt_append(&lines, "kernel: none, the output is empty\n");
    if (job->passes) job->backend->explain(job->passes, &lines);
    pt_append(&lines, "workspace: %zu bytes\n", job->args.workspace_size);
    return POLYTAP_OK;
}

static double dense_bytes(const polytap_tensor *tensor) {
    double bytes = (double)pt_dtype_bytes(tensor->dtype);
    for (int i = 0; i < tensor->rank; i++) bytes *= (double)tensor->sizes[i];
    return bytes;
}

polytap_status polytap_job_cost(const polytap_job *job, double *flops, double *bytes) {
    PT_REQUIRE(job && flops && bytes, "the job, or the place for its cost, is null");
    const pt_problem *p = &job->problem; /* all zeros if the output is empty */
    *flops = 2.0 * (double)p->samples * (double)p->groups * (double)p->in_channels *
             (double)p->out_channels;
    for (const pt_axis *axis = p->axes; axis < p->axes + 3; axis++)
        *flops *=
            (double)axis->kernel * (double)(axis->tap_stride < 0 ? axis->in_size : axis->count);
    *bytes = dense_bytes(&job->args.input) + dense_bytes(&job->args.weight) +
             dense_bytes(&job->args.output);
    return POLYTAP_OK;
}
