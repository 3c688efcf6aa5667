/* Layouts, and which values share memory. Three sweeps over the tasks:
 *
 *  1. Forward, each result gets the strides that it would have in memory of its own.
 *  2. Backward, the parts of each concatenation and output are moved to where they would have been
 *     copied, so that their producers write them there.
 *  3. Forward, views follow their inputs, and all that is left gets a block. */
#include "core/arithmetic.h"
#include "core/error.h"
#include "core/tensor.h"
#include "job.h"
#include "rules/tiles.h"
#include "stream/history.h"
#include "views.h"

#include <stdlib.h>

enum { UNPLACED, PLACED, PLACED_AS_COPY }; /* a reshape is a copy if its input lies elsewhere */

typedef struct placer {
    polytap_network_job *job;
    const pt_graph *graph;
    pt_sizing sizing;
    char *statuses; /* of each value */
} placer;

/* ---- Strides ---- */

/* Layouts matter to a wide layer too, which reads each tile several times. */
static bool suits_tiles(const placer *p, polytap_value value) {
    return p->job->network->backend->fusion.tiled_channels > 0 &&
           pt_suits_tiles(p->graph, &p->graph->nodes[value]);
}

/* A pass or a join changes an image's layout for nothing, and a convolution reads tiles
 * channels-last. */
static bool feeds_tiles(const placer *p, const pt_task *task) {
    const pt_node *result = &p->graph->nodes[task->result];
    return (task->kind == PT_TASK_PASS || task->kind == PT_TASK_JOIN) && task->round < 0 &&
           result->shape.rank > 3 && result->users == 1 && suits_tiles(p, result->last_user) &&
           p->graph->nodes[result->last_user].op.inputs[0] == task->result;
}

/* The value whose layout a task's result takes. Of a join's parts that is one which can be written
 * in place, and not, say, a cache that the caller gives. */
static polytap_value model_for(const placer *p, const pt_task *task) {
    const polytap_node *op = &p->graph->nodes[task->result].op;
    for (size_t i = 0; task->kind == PT_TASK_JOIN && i < op->input_count; i++) {
        const pt_node *part = &p->graph->nodes[op->inputs[i]];
        if (part->op.input_count > 0 && !pt_is_view(part)) return op->inputs[i];
    }
    return task->input;
}

static pt_order order_for(const placer *p, const pt_task *task) {
    const polytap_tensor *x = &p->job->tensors[model_for(p, task)];
    const polytap_tensor *y = &p->job->tensors[task->result];
    if (task->kind == PT_TASK_HISTORY)
        return pt_history_order(p->job->network->backend, &p->graph->nodes[task->result], x, y);
    if (task->kind == PT_TASK_GRADIENT) return pt_row_major(y->rank);
    if (feeds_tiles(p, task) || p->graph->nodes[task->result].layout == PT_CHANNELS_LAST)
        return pt_channels_last(y->rank);
    if (task->kind != PT_TASK_LAYER)
        return x->rank == y->rank && task->kind != PT_TASK_VIEW ? pt_order_of(x)
                                                                : pt_row_major(y->rank);
    const bool last =
        pt_is_convolution(&p->graph->nodes[task->operation]) &&
        p->job->network->backend->prefers_channels_last(&p->graph->nodes[task->operation].op, x, y);
    return last ? pt_channels_last(y->rank) : pt_row_major(y->rank);
}

/* Each row of a 1-D signal starts on 16 bytes. Otherwise most lengths would need slower kernels. */
static void lay_out(const placer *p, const pt_task *task) {
    polytap_tensor *y = &p->job->tensors[task->result];
    const pt_order order = order_for(p, task);
    const int64_t vector = 16 / pt_dtype_bytes(y->dtype);
    const bool rows = y->rank == 3 && y->sizes[order.axes[0]] > vector && task->round < 0;
    const bool dense = task->kind == PT_TASK_VIEW || task->kind == PT_TASK_GRADIENT;
    pt_lay_out(y, order, rows && !dense ? vector : 1);
}

static bool find_view(const placer *p, const pt_task *task, size_t *offset) {
    if (task->kind != PT_TASK_VIEW) return false;
    const pt_node *node = &p->graph->nodes[task->result];
    polytap_tensor *tensors = p->job->tensors;
    const pt_layout found =
        tensors[task->input].strides[1] == 1 ? PT_CHANNELS_LAST : PT_CHANNELS_FIRST;
    if (node->layout != PT_EITHER_LAYOUT && node->layout != found) return false;
    return pt_view(&p->sizing, node, &tensors[task->input], &tensors[task->result], offset);
}

/* ---- Places ---- */

static void give_block(placer *p, const pt_task *task) {
    polytap_network_job *job = p->job;
    job->blocks[job->block_count] = (pt_block){
        .bytes = polytap_tensor_bytes(&job->tensors[task->result]), .early = task->round >= 0};
    job->places[task->result] = (pt_place){job->block_count++, 0};
    p->statuses[task->result] = PLACED;
}

/* A convolution of 3-D tiles loses more by storing rows than a copy that transposes costs. */
static bool is_better_copied(const placer *p, const pt_task *task, const polytap_tensor *to) {
    enum { MANY_TAPS = 27 };
    if (task->kind != PT_TASK_LAYER || to->rank != 5 || !suits_tiles(p, task->operation))
        return false;
    const polytap_tensor *tensors = p->job->tensors;
    return pt_volume(tensors[task->weight].sizes + 2) >= MANY_TAPS && to->strides[1] != 1 &&
           tensors[task->input].strides[1] == 1 && tensors[task->result].strides[1] == 1;
}

/* Has `value` written as `tensor` at `place`, if its producer can do that. */
// NOLINTNEXTLINE(misc-no-recursion): through at most `views` views
static bool move(placer *p, polytap_value value, const polytap_tensor *tensor, pt_place place,
                 int views) {
    const pt_task *task = pt_task_of(p->job->schedule, value);
    if (p->statuses[value] != UNPLACED || is_better_copied(p, task, tensor)) return false;
    char moved = PLACED;
    if (task->kind == PT_TASK_VIEW) {
        const pt_node *view = &p->graph->nodes[value];
        polytap_tensor source = p->job->tensors[task->input];
        if (views == 0 || !pt_invert_view(view, tensor, &source)) return false;
        if (!move(p, task->input, &source, place, views - 1)) moved = PLACED_AS_COPY;
        if (moved == PLACED_AS_COPY && pt_kind(view) != POLYTAP_NODE_RESHAPE) return false;
    }
    p->job->tensors[value] = *tensor;
    p->job->places[value] = place;
    p->statuses[value] = moved;
    return true;
}

/* Steps `piece` on to part i of its join. */
static void next_part(const placer *p, pt_piece *piece, size_t i) {
    const polytap_node *join = &p->graph->nodes[piece->task->result].op;
    const polytap_tensor *whole = &p->job->tensors[piece->task->result];
    if (i > 0)
        piece->offset += (size_t)(p->job->tensors[piece->input].sizes[join->axis] *
                                  whole->strides[join->axis] * pt_dtype_bytes(whole->dtype));
    piece->input = join->inputs[i];
}

static pt_place place_of_part(const placer *p, const pt_piece *piece) {
    const pt_place whole = p->job->places[piece->task->result];
    return (pt_place){whole.block, whole.offset + piece->offset};
}

static void move_parts(placer *p, const pt_task *join) {
    enum { MOST_VIEWS = 8 };
    if (p->statuses[join->result] == UNPLACED) give_block(p, join);
    pt_piece piece = {.task = join};
    for (size_t i = 0; i < p->graph->nodes[join->result].op.input_count; i++) {
        next_part(p, &piece, i);
        const polytap_tensor part = pt_piece_output(p->job, &piece);
        if (!pt_tensor_is_empty(&part))
            move(p, piece.input, &part, place_of_part(p, &piece), MOST_VIEWS);
    }
}

/* Back ends choose their kernels by the alignment of a pointer that is not there yet. */
static void set_pointer(const placer *p, polytap_value value) {
    const polytap_network_job *job = p->job;
    const pt_place place = job->places[value];
    const bool given = place.block < job->given_count;
    const bool aligned =
        place.offset % 16 == 0 &&
        (!given || (uintptr_t)job->tensors[job->given[place.block]].data % 16 == 0);
    job->tensors[value].data = (void *)(aligned ? 0 : pt_dtype_bytes(job->tensors[value].dtype));
}

/* ---- Pieces ---- */

static void add_piece(const placer *p, pt_piece piece) {
    const polytap_tensor output = pt_piece_output(p->job, &piece);
    if (!pt_tensor_is_empty(&output)) p->job->pieces[p->job->piece_count++] = piece;
}

static void copy_other_parts(const placer *p, const pt_task *join) {
    pt_piece piece = {.task = join};
    for (size_t i = 0; i < p->graph->nodes[join->result].op.input_count; i++) {
        next_part(p, &piece, i);
        const polytap_tensor part = pt_piece_output(p->job, &piece);
        const pt_place wanted = place_of_part(p, &piece), found = p->job->places[piece.input];
        if (found.block != wanted.block || found.offset != wanted.offset ||
            !pt_same_layout(&part, &p->job->tensors[piece.input]))
            add_piece(p, piece);
    }
}

static void settle(placer *p, const pt_task *task) {
    polytap_network_job *job = p->job;
    const polytap_value result = task->result;
    bool writes = task->kind != PT_TASK_VIEW || p->statuses[result] == PLACED_AS_COPY;
    size_t offset = 0;
    if (p->statuses[result] == UNPLACED && find_view(p, task, &offset)) {
        const pt_place source = job->places[task->input];
        job->places[result] = (pt_place){source.block, source.offset + offset};
    } else if (p->statuses[result] == UNPLACED) {
        lay_out(p, task);
        give_block(p, task);
        writes = true;
    }
    if (job->places[result].block != PT_NO_BLOCK) set_pointer(p, result);
    else if (!pt_tensor_is_empty(&job->tensors[result])) /* a slice of a constant, by a symbol */
        job->tensors[result].data = (char *)job->tensors[task->input].data + offset;

    if (task->kind == PT_TASK_JOIN) copy_other_parts(p, task);
    else if (writes) add_piece(p, (pt_piece){task, task->input, 0});
}

polytap_status pt_place_values(polytap_network_job *job, const polytap_network_args *args) {
    const pt_graph *graph = &job->schedule->graph;
    const pt_task *first = job->schedule->tasks, *end = first + job->schedule->count;
    placer p = {job, graph, {graph, job->tensors, args->symbols}, calloc((size_t)graph->count, 1)};
    if (!p.statuses) return pt_out_of_memory("a job");
    for (polytap_value v = 0; v < graph->count; v++) {
        job->places[v] = (pt_place){PT_NO_BLOCK, 0};
        if (pt_kind(&graph->nodes[v]) == PT_NODE_CONSTANT) p.statuses[v] = PLACED;
    }
    for (int block = 0; block < job->given_count; block++) {
        job->places[job->given[block]].block = block;
        p.statuses[job->given[block]] = PLACED;
        set_pointer(&p, job->given[block]);
    }

    size_t offset;
    for (const pt_task *task = first; task < end; task++)
        if (p.statuses[task->result] == UNPLACED && !find_view(&p, task, &offset))
            lay_out(&p, task);
    for (int i = 0, block = graph->inputs; i < graph->outputs; i++, block++) {
        if (args->outputs[i].rank != POLYTAP_ANY_LAYOUT) continue;
        lay_out(&p, pt_task_of(job->schedule, job->given[block]));
        job->blocks[block].bytes = polytap_tensor_bytes(&job->tensors[job->given[block]]);
    }
    for (const pt_task *task = end; task-- > first;)
        if (task->kind == PT_TASK_JOIN) move_parts(&p, task);
    for (const pt_task *task = first; task < end; task++) settle(&p, task);
    free(p.statuses);
    return POLYTAP_OK;
}

polytap_tensor pt_piece_output(const polytap_network_job *job, const pt_piece *piece) {
    const polytap_tensor *result = &job->tensors[piece->task->result];
    if (piece->task->kind != PT_TASK_VIEW && piece->task->kind != PT_TASK_JOIN) return *result;
    polytap_tensor output = job->tensors[piece->input];
    if (piece->task->kind == PT_TASK_VIEW) pt_reshape_strides(result, &output);
    for (int a = 0; piece->task->kind == PT_TASK_JOIN && a < output.rank; a++)
        output.strides[a] = result->strides[a];
    output.data = piece->offset % 16 ? (void *)pt_dtype_bytes(output.dtype) : result->data;
    return output;
}

int pt_piece_reads(const pt_piece *piece, polytap_value reads[PT_MAX_READS]) {
    int count = pt_list_operands(piece->task, reads);
    reads[count++] = piece->input;
    if (piece->task->weight != PT_NO_VALUE) reads[count++] = piece->task->weight;
    if (piece->task->bias != PT_NO_VALUE) reads[count++] = piece->task->bias;
    return count;
}
