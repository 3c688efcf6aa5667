/* A task computes one value of a graph, and with it the nodes that were fused in. It does not
 * depend on sizes. Layers and passes have the same form: result = then(operation(before(input))).
 */
#ifndef PT_TASK_H
#define PT_TASK_H

#include "core/backend.h"
#include "graph.h"

/* A step of a chain. Its node supplies the numbers, and a norm's or a pool's fields. */
typedef struct pt_link {
    polytap_value node;
    polytap_step_kind kind; /* the node's, or its mirror image if the chain comes in on the right */
    int operand_count;
    polytap_value operands[PT_STEP_PARAMETERS];
} pt_link;

typedef struct pt_chain {
    int count;
    pt_link links[PT_MAX_PASS_STEPS];
} pt_chain;

typedef enum pt_task_kind {
    PT_TASK_NONE, /* an input or a constant, or a task that was fused into a later one */
    PT_TASK_LAYER,
    PT_TASK_PASS,
    PT_TASK_GRADIENT,  /* of a weight. It has no steps, and its `weight` is the output's gradient */
    PT_TASK_HISTORY,   /* its weight is the state, and its bias the table of rows */
    PT_TASK_ATTENTION, /* its weight is the keys, and its bias the values */
    PT_TASK_VIEW,      /* costs nothing, unless it is a reshape that the strides do not allow */
    PT_TASK_JOIN       /* a concatenation or an output: copies the parts not produced in place */
} pt_task_kind;

typedef struct pt_task {
    pt_task_kind kind;
    polytap_value input, weight, bias, result;
    pt_chain before, then;

    /* The convolution, matmul, pool or reduction. A pass without one maps its axes, each by a pad
     * or an upsampling or by none. */
    polytap_value operation, maps[POLYTAP_MAX_RANK];

    polytap_value sum;  /* has the shape of a layer's output before any pool */
    int64_t cropped[3]; /* outputs that a layer leaves out at the start of each axis */
    bool linear; /* a matmul with its weights on the right, which runs as a 1 x 1 convolution */
    bool rounds; /* it holds a cast to a 16-bit type */

    /* Tasks that depend on no input run first, in rounds of passes that are launched together.
     * It is -1 for the others. */
    int round;
    polytap_value
        follows; /* within a round: its own result, or a layer's that it must come next to */
    polytap_packed_weight *packed; /* if the weight is a constant */
} pt_task;

/* A graph, and the tasks that compute it in the order that they run. */
typedef struct pt_schedule {
    pt_graph graph;
    pt_task *tasks;
    int count;
    int *task_of;        /* for each value, the task that has it as its result, if any */
    int64_t most_pieces; /* a task is one layer or pass, but a join may be one for each part */
    bool is_chunk;       /* of a stream */
} pt_schedule;

static inline const pt_task *pt_task_of(const pt_schedule *schedule, polytap_value value) {
    return &schedule->tasks[schedule->task_of[value]];
}

/* Makes the tasks of schedule->graph, which is pruned and has had its norms split. */
polytap_status pt_make_tasks(pt_schedule *schedule, const pt_fusion_limits *limits);
void pt_free_schedule(pt_schedule *schedule);

/* The values that a task's steps read, in order. Returns how many. */
enum { PT_MAX_TASK_OPERANDS = 2 * PT_MAX_PASS_STEPS * PT_STEP_PARAMETERS };
int pt_list_operands(const pt_task *task, polytap_value operands[PT_MAX_TASK_OPERANDS]);

/* A pass that has only `then` steps, if any. */
bool pt_is_pointwise(const pt_task *task);

#endif
