/* From nodes to tasks: each node starts as a task of its own, and the rules then join them. */
#include "task.h"

#include "core/arithmetic.h"
#include "core/error.h"
#include "rules/fusion.h"
#include "rules/statistic.h"
#include "views.h"

#include <stdlib.h>

int pt_list_operands(const pt_task *task, polytap_value operands[PT_MAX_TASK_OPERANDS]) {
    const pt_chain *chains[] = {&task->before, &task->then};
    int count = 0;
    for (int c = 0; c < 2; c++)
        for (int i = 0; i < chains[c]->count; i++)
            for (int j = 0; j < chains[c]->links[i].operand_count; j++)
                operands[count++] = chains[c]->links[i].operands[j];
    return count;
}

bool pt_is_pointwise(const pt_task *task) {
    if (task->kind != PT_TASK_PASS || task->operation != PT_NO_VALUE) return false;
    for (int a = 0; a < POLYTAP_MAX_RANK; a++)
        if (task->maps[a] != PT_NO_VALUE) return false;
    return true;
}

/* ---- A node alone ---- */

/* The step that gives the same result with v and a exchanged, or 0. */
static polytap_step_kind mirror_image(polytap_step_kind step) {
    switch (step) {
    case POLYTAP_STEP_ADD:
    case POLYTAP_STEP_MULTIPLY: return step;
    case POLYTAP_STEP_SUBTRACT: return POLYTAP_STEP_SUBTRACT_FROM;
    case POLYTAP_STEP_SUBTRACT_FROM: return POLYTAP_STEP_SUBTRACT;
    case POLYTAP_STEP_DIVIDE: return POLYTAP_STEP_DIVIDE_INTO;
    case POLYTAP_STEP_DIVIDE_INTO: return POLYTAP_STEP_DIVIDE;
    default: return (polytap_step_kind)0;
    }
}

/* How much there is to gain from making `value` the one that a step's chain follows. */
static int promise(const pt_graph *graph, const pt_task *tasks, const pt_node *step,
                   polytap_value value) {
    const pt_node *node = &graph->nodes[value];
    if (!pt_same_extent(&node->shape, &step->shape)) return 0;
    if (node->origin != step->origin) return 1;
    if (node->users > 1) return 2;
    return tasks[value].kind == PT_TASK_LAYER ? 4 : tasks[value].kind == PT_TASK_PASS ? 3 : 2;
}

static void start_chain(const pt_graph *graph, const pt_task *tasks, const pt_node *node,
                        pt_task *task) {
    const polytap_value *inputs = node->op.inputs;
    pt_link link = {task->result, node->op.step, (int)node->op.input_count - 1, {0}};
    for (int i = 0; i < link.operand_count; i++) link.operands[i] = inputs[1 + i];
    if (link.operand_count == 1 && mirror_image(link.kind)) {
        /* Of two layers the later one takes the step, so that neither is put off. */
        const int left = promise(graph, tasks, node, inputs[0]);
        const int right = promise(graph, tasks, node, inputs[1]);
        if (right > left || (right == left && right > 2 && inputs[1] > inputs[0])) {
            link.kind = mirror_image(link.kind);
            link.operands[0] = inputs[0];
            task->input = inputs[1];
        }
    }
    task->then = (pt_chain){1, {link}};
}

static bool is_linear(const pt_graph *graph, const pt_node *node) {
    if (pt_kind(node) != POLYTAP_NODE_MATMUL) return false;
    const pt_node *a = pt_input(graph, node, 0), *b = pt_input(graph, node, 1);
    return a->origin > b->origin && b->shape.rank == 2 && b->shape.sizes[0] > 0;
}

static pt_task task_alone(const pt_graph *graph, const pt_task *tasks, polytap_value value) {
    const pt_node *node = &graph->nodes[value];
    const polytap_value *inputs = node->op.inputs, none = PT_NO_VALUE;
    pt_task task = {.kind = node->op.input_count ? PT_TASK_PASS : PT_TASK_NONE,
                    .input = node->op.input_count ? inputs[0] : none,
                    .weight = none,
                    .bias = none,
                    .result = value,
                    .operation = none,
                    .maps = {none, none, none, none, none, none, none, none},
                    .sum = value};
    switch (pt_kind(node)) {
    case PT_NODE_INPUT:
    case PT_NODE_CONSTANT: break;
    case POLYTAP_NODE_CONV:
    case POLYTAP_NODE_CONV_TRANSPOSE:
    case POLYTAP_NODE_MATMUL: {
        task.linear = is_linear(graph, node);
        const bool matmul = pt_kind(node) == POLYTAP_NODE_MATMUL && !task.linear; /* weight first */
        task.kind = PT_TASK_LAYER;
        task.operation = value;
        task.input = inputs[matmul];
        task.weight = inputs[!matmul];
        task.bias = node->op.input_count > 2 ? inputs[2] : none;
        break;
    }
    case POLYTAP_NODE_CONV_WEIGHT_GRADIENT:
        task.kind = PT_TASK_GRADIENT;
        task.operation = value;
        task.weight = inputs[1];
        break;
    case POLYTAP_NODE_POINTWISE: start_chain(graph, tasks, node, &task); break;
    case POLYTAP_NODE_CAST: task.rounds = node->op.dtype != POLYTAP_FLOAT32; break;
    case POLYTAP_NODE_GROUP_NORM: /* rules/norm.c leaves only those that will join a layer */
        task.then = (pt_chain){1, {{.node = value, .kind = POLYTAP_STEP_GROUP_NORM}}};
        break;
    case POLYTAP_NODE_PAD:
    case POLYTAP_NODE_UPSAMPLE: task.maps[node->op.axis] = value; break;
    case PT_NODE_HISTORY:
    case POLYTAP_NODE_ATTENTION:
        task.kind = pt_kind(node) == PT_NODE_HISTORY ? PT_TASK_HISTORY : PT_TASK_ATTENTION;
        task.operation = value;
        task.weight = inputs[1];
        task.bias = inputs[2];
        break;
    case POLYTAP_NODE_CONCATENATE:
    case PT_NODE_OUTPUT: task.kind = PT_TASK_JOIN; break;
    default:
        if (pt_is_view(node)) task.kind = PT_TASK_VIEW;
        else task.operation = value;
    }
    return task;
}

/* ---- Fusion ---- */

/* Fused nodes hand values on in float32. A cast to 16 bits and back is there for its rounding, so
 * it must go through memory. */
static bool may_fuse(const pt_fusion *f) {
    const pt_node *between = pt_node_of(f, f->producer->result);
    const pt_node *result = pt_node_of(f, f->consumer->result);
    return between->users == 1 && between->origin == result->origin &&
           (!f->producer->rounds || between->shape.dtype == result->shape.dtype);
}

static bool fuse_with_producer(const pt_graph *graph, pt_task *tasks, pt_task *task,
                               const pt_fusion_limits *limits) {
    static pt_fusion_rule *const rules[] = {
        pt_fuse_epilogue, pt_fuse_crop,          pt_fuse_pool,        pt_fuse_maps,
        pt_fuse_prologue, pt_fuse_gradient_cast, pt_fuse_history_step};
    if (task->kind == PT_TASK_NONE) return false;
    pt_task *producer = &tasks[task->input], fused;
    const pt_fusion fusion = {graph, producer, task, limits};
    if (!may_fuse(&fusion)) return false;
    polytap_value operands[PT_MAX_TASK_OPERANDS];
    for (int i = 0; i < PT_COUNT(rules); i++) {
        if (!rules[i](&fusion, &fused) || pt_list_operands(&fused, operands) > PT_MAX_OPERANDS)
            continue;
        fused.rounds = producer->rounds || task->rounds;
        producer->kind = PT_TASK_NONE;
        *task = fused;
        return true;
    }
    return false;
}

/* ---- Order ---- */

/* A pass has an even round of its own, after all that it reads. Views and joins take the odd one
 * after their inputs, so that they never come between the passes of a round. */
static int round_of(const pt_graph *graph, const pt_task *tasks, const pt_task *task) {
    const pt_node *node = &graph->nodes[task->result];
    if (node->origin == PT_FROM_INPUTS) return -1;
    polytap_value reads[PT_MAX_TASK_OPERANDS + 3];
    int count = pt_list_operands(task, reads), latest = 0;
    reads[count++] = task->input, reads[count++] = task->weight, reads[count++] = task->bias;
    for (int i = 0; i < count; i++)
        if (reads[i] != PT_NO_VALUE) latest = (int)pt_greater(latest, tasks[reads[i]].round);
    for (size_t i = 0; task->kind == PT_TASK_JOIN && i < node->op.input_count; i++)
        latest = (int)pt_greater(latest, tasks[node->op.inputs[i]].round);
    return task->kind == PT_TASK_NONE   ? 0
           : task->kind == PT_TASK_PASS ? (latest | 1) + 1
                                        : latest | 1;
}

/* A statistic, and the view that it reads, come straight after their layer. */
static void find_place(const pt_graph *graph, pt_task *tasks, pt_task *task) {
    const polytap_value source = pt_statistic_source(graph, task);
    task->follows = task->result;
    if (source != PT_NO_VALUE && tasks[source].kind == PT_TASK_LAYER)
        task->follows = tasks[task->input].follows = source;
}

static int by_round(const void *a, const void *b) {
    const pt_task *x = a, *y = b; /* as unsigned, -1 comes last */
    if (x->round != y->round) return (unsigned)x->round < (unsigned)y->round ? -1 : 1;
    return x->follows != y->follows ? x->follows - y->follows : x->result - y->result;
}

polytap_status pt_make_tasks(pt_schedule *schedule, const pt_fusion_limits *limits) {
    const pt_graph *graph = &schedule->graph;
    pt_task *tasks = schedule->tasks = calloc((size_t)graph->count + 1, sizeof *tasks);
    schedule->task_of = calloc((size_t)graph->count + 1, sizeof *schedule->task_of);
    if (!tasks || !schedule->task_of) return pt_out_of_memory("a network's tasks");
    for (polytap_value v = 0; v < graph->count; v++) {
        tasks[v] = task_alone(graph, tasks, v);
        while (fuse_with_producer(graph, tasks, &tasks[v], limits)) continue;
        tasks[v].round = round_of(graph, tasks, &tasks[v]);
    }
    for (polytap_value v = 0; v < graph->count; v++) find_place(graph, tasks, &tasks[v]);
    for (polytap_value v = 0; v < graph->count; v++)
        if (tasks[v].kind != PT_TASK_NONE) tasks[schedule->count++] = tasks[v];
    qsort(tasks, (size_t)schedule->count, sizeof *tasks, by_round);

    for (pt_task *task = tasks; task < tasks + schedule->count; task++) {
        const size_t parts = graph->nodes[task->result].op.input_count;
        schedule->task_of[task->result] = (int)(task - tasks);
        schedule->most_pieces += task->kind == PT_TASK_JOIN ? (int64_t)parts : 1;
        if (task->kind == PT_TASK_LAYER && task->round < 0 &&
            pt_kind(&graph->nodes[task->weight]) == PT_NODE_CONSTANT)
            PT_TRY(polytap_packed_weight_create(&task->packed));
    }
    return POLYTAP_OK;
}

void pt_free_schedule(pt_schedule *schedule) {
    for (int i = 0; i < schedule->count; i++)
        polytap_packed_weight_destroy(schedule->tasks[i].packed);
    free(schedule->tasks);
    free(schedule->task_of);
    pt_free_graph(&schedule->graph);
    *schedule = (pt_schedule){0};
}
