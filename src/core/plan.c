/* Making plans and preparing jobs. */
#include "bounds.h"
#include "error.h"
#include "job.h"
#include "layer.h"
#include "lower.h"
#include "tagged.h"
#include "tensor.h"

#include <inttypes.h>
#include <stdlib.h>

const char *polytap_version(void) { return POLYTAP_VERSION; }

polytap_status pt_read_options(const polytap_options *options, polytap_options *chosen,
                               const pt_backend **backend) {
    *chosen = (polytap_options)POLYTAP_OPTIONS_INIT;
    if (options)
        PT_TRY(pt_read_tagged("options", options, PT_FIRST_OPTIONS_SIZE, chosen, sizeof *chosen));
    PT_REQUIRE(chosen->threads >= 0 && chosen->threads <= PT_MAX_THREADS,
               "threads is %" PRId64 ", outside 0 to %d", chosen->threads, PT_MAX_THREADS);
    return pt_find_backend(chosen->device, backend);
}

polytap_status polytap_plan_create(const polytap_layer *layer, const polytap_options *options,
                                   polytap_plan **plan) {
    PT_REQUIRE(plan, "the place for the plan is null");
    *plan = NULL;
    polytap_layer ours;
    PT_TRY(pt_read_tagged("layer", layer, PT_FIRST_LAYER_SIZE, &ours, sizeof ours));
    PT_TRY(pt_check_layer(&ours));
    polytap_options chosen;
    const pt_backend *backend;
    PT_TRY(pt_read_options(options, &chosen, &backend));

    polytap_plan *made = malloc(sizeof *made);
    if (!made) return pt_out_of_memory("a plan");
    for (size_t i = 0; i < ours.before_count; i++) made->before[i] = ours.before[i];
    for (size_t i = 0; i < ours.then_count; i++) made->then[i] = ours.then[i];
    ours.before = made->before;
    ours.then = made->then;
    made->layer = ours;
    made->options = chosen;
    made->backend = backend;
    *plan = made;
    return POLYTAP_OK;
}

void polytap_plan_destroy(polytap_plan *plan) { free(plan); }

static polytap_status describe(const polytap_plan *plan, const polytap_args *given,
                               polytap_job *job) {
    polytap_args *args = &job->args;
    pt_shapes shapes;
    PT_TRY(pt_read_tagged("args", given, PT_FIRST_ARGS_SIZE, args, sizeof *args));
    const bool gradient = pt_is_gradient(plan->layer.operation);
    PT_TRY(gradient ? pt_describe_gradient(&plan->layer, job)
                    : pt_find_shapes(&plan->layer, args, &shapes));
    for (int i = 0; i < (int)args->operand_count; i++) {
        job->operands[i] = args->operands[i];
        job->may_be_output[i] = pt_operand_may_be_output(&plan->layer, args, i);
    }
    job->operation = plan->layer.operation;
    job->device = plan->options.device;
    job->backend = plan->backend;
    args->operands = job->operands;
    args->workspace_size = 0;
    if (gradient) return POLYTAP_OK;
    if (pt_tensor_is_empty(&args->output)) {
        job->problem = (pt_problem){0};
        return POLYTAP_OK;
    }

    PT_TRY(pt_lower(&plan->layer, args, &shapes, &job->problem));
    pt_simplify(&job->problem);
    return POLYTAP_OK;
}

polytap_status pt_describe_job(const polytap_plan *plan, const polytap_args *args,
                               polytap_job **job) {
    polytap_job *made = malloc(sizeof *made); /* clearing all of it would take microseconds */
    if (!made) return pt_out_of_memory("a job");
    made->work = made->passes = NULL;
    const polytap_status status = describe(plan, args, made);
    if (status == POLYTAP_OK) *job = made;
    else free(made);
    return status;
}

static polytap_status prepare_work(const polytap_options *options, polytap_job *job) {
    if (pt_is_gradient(job->operation)) return pt_prepare_gradient(options, job);
    if (pt_tensor_is_empty(&job->args.output)) return POLYTAP_OK;
    return job->backend->prepare(options, &job->problem, &job->work, &job->args.workspace_size);
}

polytap_status polytap_prepare(const polytap_plan *plan, polytap_args *args, polytap_job **job) {
    PT_REQUIRE(job, "the place for the job is null");
    *job = NULL;
    PT_REQUIRE(plan, "the plan is null");
    polytap_job *made = NULL;
    polytap_status status = pt_describe_job(plan, args, &made);
    if (status == POLYTAP_OK) status = prepare_work(&plan->options, made);
    if (status != POLYTAP_OK) {
        polytap_job_destroy(made);
        return status;
    }
    args->output = made->args.output;
    args->workspace_size = made->args.workspace_size;
    *job = made;
    return POLYTAP_OK;
}

void polytap_job_destroy(polytap_job *job) {
    if (job && job->work) job->backend->release(job->work);
    if (job && job->passes) job->backend->release(job->passes);
    free(job);
}
