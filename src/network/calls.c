/* From pieces to the back end's work: each becomes a layer or a pass, whose kernels are loaded. */
#include "core/arithmetic.h"
#include "core/error.h"
#include "core/job.h"
#include "core/packed.h"
#include "core/side_by_side.h"
#include "describe.h"
#include "rules/one_pass_norm.h"
#include "rules/statistic.h"
#include "rules/unit.h"
#include "stream/history.h"
#include "views.h"

#include <stdlib.h>

/* ---- Layers ---- */

static polytap_status pack_ahead(const polytap_network_job *job, pt_call *call) {
    const pt_piece *first = &job->pieces[call->first_piece];
    polytap_packed_weight *packed = first->task->packed;
    const polytap_job *second = call->second_layer;
    if (!packed || (second && !first[1].task->packed)) return POLYTAP_OK;
    const polytap_tensor *weight = &call->layer->args.weight;
    PT_TRY(pt_find_packed(packed, call->layer, weight, &call->packed_weight));
    if (!call->packed_weight) {
        PT_TRY(pt_pack_weights(packed, call->layer, weight,
                               second ? second->args.weight.data : NULL, NULL));
        PT_TRY(pt_find_packed(packed, call->layer, weight, &call->packed_weight));
    }
    if (call->packed_weight && job->network->backend->packing(call->layer->work).replaces_workspace)
        call->scratch_size = 0;
    return POLYTAP_OK;
}

/* ---- Weights' gradients ---- */

static polytap_status prepare_gradient(const polytap_network_job *job, const pt_task *task,
                                       pt_call *call) {
    const polytap_tensor *input = &job->tensors[task->input], *result = &job->tensors[task->result];
    polytap_plan plan;
    plan.options = job->network->options;
    plan.backend = job->network->backend;
    plan.layer = pt_layer_of(&job->schedule->graph.nodes[task->operation].op, input->rank);
    polytap_args args = {.struct_size = sizeof args,
                         .input = *input,
                         .weight = *result,
                         .output = job->tensors[task->weight]};
    args.weight.dtype = input->dtype;
    if (!call->layer) PT_TRY(pt_describe_job(&plan, &args, &call->layer));
    PT_TRY(plan.backend->prepare_gradient(&plan.options, &call->layer->problem, result->dtype,
                                          &call->layer->work, &call->scratch_size));
    call->work = call->layer->work;
    return POLYTAP_OK;
}

/* ---- Attention ---- */

static polytap_status prepare_attention(const polytap_network_job *job, const pt_task *task,
                                        pt_call *call) {
    const polytap_network *network = job->network;
    if (!network->backend->prepare_attention)
        return pt_fail(POLYTAP_UNSUPPORTED, "attention runs only on a GPU");
    const polytap_tensor *of = job->tensors;
    const pt_attention attention = {&of[task->input], &of[task->weight], &of[task->bias],
                                    &of[task->result],
                                    (float)job->schedule->graph.nodes[task->result].op.values[0]};
    return network->backend->prepare_attention(&network->options, &attention, &call->work,
                                               &call->scratch_size);
}

/* ---- Passes ---- */

static polytap_status prepare_passes(const polytap_network_job *job, const pt_sizing *sizing,
                                     pt_call *call) {
    const pt_piece *pieces = &job->pieces[call->first_piece];
    pt_pass *passes = malloc((size_t)call->piece_count * sizeof *passes);
    pt_pass_lists *lists = malloc((size_t)call->piece_count * sizeof *lists);
    polytap_status status = passes && lists ? POLYTAP_OK : pt_out_of_memory("a pass");
    for (int i = 0; status == POLYTAP_OK && i < call->piece_count; i++)
        pt_describe_pass(job, sizing, &pieces[i], &passes[i], &lists[i]);
    if (status == POLYTAP_OK)
        status = job->network->backend->prepare_passes(&job->network->options, passes,
                                                       call->piece_count, pieces->task->round >= 0,
                                                       &call->work, &call->scratch_size);
    free(passes);
    free(lists);
    return status;
}

/* ---- Norms ---- */

typedef struct described_norm {
    pt_norm norm;
    pt_pass passes[2];
    pt_pass_lists lists[2];
} described_norm;

/* False unless the piece and the next are a norm that the back end takes. */
static bool describe_norm(const polytap_network_job *job, const pt_sizing *sizing, int piece,
                          described_norm *d) {
    const pt_backend *backend = job->network->backend;
    const pt_piece *pieces = &job->pieces[piece];
    if (!backend->takes_norm || piece + 1 == job->piece_count ||
        !pt_may_form_norm(sizing->graph, pieces[0].task, pieces[1].task, d->norm.results))
        return false;
    for (int i = 0; i < 2; i++)
        pt_describe_pass(job, sizing, &pieces[i], &d->passes[i], &d->lists[i]);
    d->norm.reduction = &d->passes[0];
    d->norm.steps = &d->passes[1];
    return backend->takes_norm(&d->norm);
}

static polytap_status prepare_norm(const polytap_network_job *job, const pt_sizing *sizing,
                                   pt_call *call) {
    described_norm d;
    describe_norm(job, sizing, call->first_piece, &d);
    return job->network->backend->prepare_norm(&job->network->options, &d.norm, &call->work);
}

/* ---- Calls ---- */

static polytap_status prepare_work(const polytap_network_job *job, const pt_sizing *sizing,
                                   const pt_call *call) {
    const polytap_options *options = &job->network->options;
    polytap_job *layer = call->layer;
    size_t *scratch_size = &layer->args.workspace_size;
    if (call->second_layer)
        return layer->backend->prepare_unit(options, &layer->problem, &call->second_layer->problem,
                                            &layer->work, scratch_size);
    if (call->piece_count == 1)
        return layer->backend->prepare(options, &layer->problem, &layer->work, scratch_size);
    pt_pass pass;
    pt_pass_lists lists;
    pt_describe_pass(job, sizing, &job->pieces[call->first_piece + 1], &pass, &lists);
    return layer->backend->prepare_with_statistic(options, &layer->problem, &pass, &layer->work,
                                                  scratch_size);
}

static polytap_status prepare_layer(const polytap_network_job *job, const pt_sizing *sizing,
                                    pt_call *call) {
    if (!call->layer->work) PT_TRY(prepare_work(job, sizing, call));
    call->scratch_size = call->layer->args.workspace_size;
    PT_TRY(pack_ahead(job, call));
    call->work = call->layer->work;
    return POLYTAP_OK;
}

/* Work on weights is batched wherever the pieces cannot depend on each other: the passes of one
 * round, and the parts of one join. */
static bool may_batch(const pt_task *a, const pt_task *b) {
    return a->round >= 0 && a->round == b->round && (a->kind == PT_TASK_PASS || a == b);
}

/* Whether `layer` joins the call, which ends just before the task's piece, as a unit's second. */
static bool forms_unit(const polytap_network_job *job, const pt_call *call, const pt_task *task,
                       const polytap_job *layer) {
    const pt_backend *backend = job->network->backend;
    return backend->takes_unit && call->piece_count == 1 &&
           pt_may_form_unit(&job->schedule->graph, job->pieces[call->first_piece].task, task) &&
           backend->takes_unit(&job->network->options, &call->layer->problem, &layer->problem);
}

/* Whether the piece joins the call before it as a statistic. Lowering may have turned the layer's
 * samples or pixels into something else, and then it cannot. */
static bool is_gathered(const polytap_network_job *job, const pt_sizing *sizing,
                        const pt_call *call, const pt_piece *piece) {
    const pt_backend *backend = job->network->backend;
    const pt_task *layer = job->pieces[call->first_piece].task;
    if (!backend->takes_statistic || call->piece_count > 1 || layer->kind != PT_TASK_LAYER ||
        !pt_is_convolution(&sizing->graph->nodes[layer->operation]) ||
        pt_statistic_source(sizing->graph, piece->task) != layer->result)
        return false;
    const pt_problem *problem = &call->layer->problem;
    const int64_t *sizes = job->tensors[layer->result].sizes;
    pt_pass pass;
    pt_pass_lists lists;
    pt_describe_pass(job, sizing, piece, &pass, &lists);
    return problem->samples == sizes[0] && problem->out_channels == sizes[1] &&
           backend->takes_statistic(&job->network->options, problem, &pass);
}

/* A transposed layer has no padding modes, so a pad before it is a call of its own. The unit that
 * has just been formed takes that call's place, if it can pad as it reads. */
static void absorb_padding(polytap_network_job *job) {
    const pt_graph *graph = &job->schedule->graph;
    pt_call *unit = &job->calls[job->call_count - 1];
    pt_piece *first = &job->pieces[unit->first_piece];
    pt_problem *p = &unit->layer->problem;
    if (!job->network->backend->unit_pads || job->call_count < 2 || unit[-1].piece_count > 1 ||
        !pt_only_pads_for(graph, first[-1].task, first->task) ||
        !job->network->backend->unit_pads(p, &unit->second_layer->problem))
        return;
    const polytap_node *pad = &graph->nodes[first->input].op;
    first->input = pad->inputs[0];
    const polytap_tensor *x = &job->tensors[first->input];
    p->input = (pt_strides){x->strides[0], x->strides[1], 0, {0, 0, x->strides[2]}};
    p->padding_mode = (int)pad->padding_mode;
    p->unpadded_size = x->sizes[2];
    p->unpadded_start = pad->start;
    unit[-1] = *unit;
    job->call_count--;
}

static polytap_status add_to_calls(polytap_network_job *job, const pt_sizing *sizing, int piece) {
    const pt_task *task = job->pieces[piece].task;
    polytap_job *layer = NULL;
    if (task->kind == PT_TASK_LAYER)
        PT_TRY(pt_blame(&job->schedule->graph.nodes[task->operation],
                        pt_describe_layer(job, task, &layer)));
    pt_call *last = piece > 0 ? &job->calls[job->call_count - 1] : NULL;
    described_norm norm;
    if (last && last->is_norm && piece == last->first_piece + 1) return POLYTAP_OK;
    if (describe_norm(job, sizing, piece, &norm)) {
        job->calls[job->call_count++] = (pt_call){piece, 2, .is_norm = true};
    } else if (last && layer && forms_unit(job, last, task, layer)) {
        last->second_layer = layer;
        last->piece_count++;
        absorb_padding(job);
    } else if (last && last->piece_count < PT_MAX_BATCH &&
               (may_batch(job->pieces[piece - 1].task, task) ||
                is_gathered(job, sizing, last, &job->pieces[piece]))) {
        last->piece_count++;
    } else {
        job->calls[job->call_count++] = (pt_call){piece, 1, .layer = layer};
    }
    return POLYTAP_OK;
}

typedef struct preparation {
    polytap_network_job *job;
    pt_sizing sizing;
} preparation;

static polytap_status prepare_call(void *context, int index) {
    const preparation *p = context;
    pt_call *call = &p->job->calls[index];
    const pt_task *task = p->job->pieces[call->first_piece].task;
    if (call->work) return POLYTAP_OK;
    if (task->kind == PT_TASK_HISTORY) return pt_prepare_history(p->job, task, &call->work);
    const polytap_status status =
        task->kind == PT_TASK_LAYER       ? prepare_layer(p->job, &p->sizing, call)
        : task->kind == PT_TASK_GRADIENT  ? prepare_gradient(p->job, task, call)
        : task->kind == PT_TASK_ATTENTION ? prepare_attention(p->job, task, call)
        : call->is_norm                   ? prepare_norm(p->job, &p->sizing, call)
                                          : prepare_passes(p->job, &p->sizing, call);
    const polytap_value chief = task->operation != PT_NO_VALUE ? task->operation : task->result;
    return pt_blame(&p->sizing.graph->nodes[chief], status);
}

/* A layer's description takes 15 KB. Where only its kernels are needed, the next job can have that
 * memory, and is spared the page faults that would otherwise be half of its preparation. */
static void finish_call(const pt_backend *backend, pt_call *call) {
    if (!call->layer) return;
    call->layer_count = call->second_layer ? 2 : 1;
    call->sides_swapped = call->layer->problem.sides_swapped;
    const polytap_job *last = call->second_layer ? call->second_layer : call->layer;
    for (size_t i = 0; i < last->args.operand_count; i++)
        call->may_overwrite |= (unsigned)last->may_be_output[i] << i;
    if (!backend->work_outlives_problem) return;
    call->layer->work = NULL;
    polytap_job_destroy(call->layer);
    polytap_job_destroy(call->second_layer);
    call->layer = call->second_layer = NULL;
}

polytap_status pt_prepare_calls(polytap_network_job *job, const int64_t *symbols) {
    job->calls = calloc((size_t)job->piece_count + 1, sizeof *job->calls);
    if (!job->calls) return pt_out_of_memory("a job");
    preparation p = {job, {&job->schedule->graph, job->tensors, symbols}};
    for (int i = 0; i < job->piece_count; i++) PT_TRY(add_to_calls(job, &p.sizing, i));
    PT_TRY(pt_do_side_by_side(job->call_count, prepare_call, &p));
    for (int c = 0; c < job->call_count; c++) finish_call(job->network->backend, &job->calls[c]);
    return POLYTAP_OK;
}
