/* Describing a job to people: a paragraph for each call, and then the totals. */
#include "core/error.h"
#include "core/tensor.h"
#include "job.h"
#include "replay.h"
#include "views.h"

#include <string.h>

static const char *layout_name(const polytap_tensor *tensor) {
    const pt_order order = pt_order_of(tensor), rows = pt_row_major(tensor->rank);
    if (memcmp(order.axes, rows.axes, sizeof order.axes) == 0) return "row-major";
    int finest = 0;
    while (finest < tensor->rank - 1 && tensor->sizes[order.axes[finest]] == 1) finest++;
    return order.axes[finest] == 1 && tensor->rank > 2 ? "channels-last" : "permuted";
}

/* Names the node as well if it does the task's main work. */
static void list_node(const pt_node *node, bool named, int *listed, pt_text *text) {
    pt_append(text, "%s%s", (*listed)++ ? ", " : "", pt_node_kind_name(&node->op));
    if (named && *node->op.name) pt_append(text, " \"%s\"", node->op.name);
}

static void list_nodes(const pt_graph *graph, const pt_task *task, pt_text *text) {
    const pt_node *nodes = graph->nodes;
    int listed = 0;
    if (task->kind == PT_TASK_VIEW || task->kind == PT_TASK_JOIN) pt_append(text, "copy for ");
    for (int i = 0; i < task->before.count; i++)
        list_node(&nodes[task->before.links[i].node], false, &listed, text);
    if (task->operation != PT_NO_VALUE) list_node(&nodes[task->operation], true, &listed, text);
    if (task->kind == PT_TASK_LAYER && task->sum != task->operation) pt_append(text, ", slice");
    for (int a = 0; a < POLYTAP_MAX_RANK; a++)
        if (task->maps[a] != PT_NO_VALUE) list_node(&nodes[task->maps[a]], true, &listed, text);
    for (int i = 0; i < task->then.count; i++)
        list_node(&nodes[task->then.links[i].node], listed == 0, &listed, text);
    if (listed == 0) list_node(&nodes[task->result], true, &listed, text);
}

static void describe_tensor(const polytap_tensor *tensor, pt_text *text) {
    pt_append(text, "%s %s %s", PT_SHAPE(tensor), pt_dtype_name(tensor->dtype),
              layout_name(tensor));
}

/* The back end's lines that name kernels. The others are about tiles. */
static void list_kernels(const polytap_network_job *job, const pt_call *call, pt_text *text) {
    char buffer[2048];
    pt_text lines = pt_text_over(buffer, sizeof buffer);
    job->network->backend->explain(call->work, &lines);

    /* On a CPU, a packed weight has a kernel of its own. */
    const char *packed = call->packed_weight ? strstr(buffer, "with a packed weight:") : NULL;
    if (packed) {
        packed = strchr(packed, ':');
        pt_append(text, "    kernel%.*s\n", (int)strcspn(packed, "\n"), packed);
        return;
    }
    char *rest;
    for (char *line = strtok_r(buffer, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
        if (strncmp(line, "kernel", strlen("kernel")) == 0) pt_append(text, "    %s\n", line);
}

static void describe_call(const polytap_network_job *job, int index, pt_text *text) {
    const pt_call *call = &job->calls[index];
    const pt_piece *piece = &job->pieces[call->first_piece];
    pt_append(text, "%d: ", index);
    if (call->piece_count > 1 && call->layer_count == 0 && !call->is_norm)
        pt_append(text, "%d passes over parameters\n", call->piece_count);
    else {
        const bool chained = call->layer_count == 2 || call->is_norm;
        const polytap_tensor output = pt_piece_output(job, piece + chained);
        for (int i = 0; i < call->piece_count; i++) {
            if (i > 0) pt_append(text, ", ");
            list_nodes(&job->schedule->graph, piece[i].task, text);
        }
        pt_append(text, "\n    ");
        describe_tensor(&job->tensors[piece->input], text);
        pt_append(text, " to ");
        describe_tensor(&output, text);
        pt_append(text, "%s\n", call->packed_weight ? "; weight packed ahead" : "");
    }
    list_kernels(job, call, text);
}

static void describe_totals(const polytap_network_job *job, pt_text *text) {
    int layers = 0;
    for (int c = 0; c < job->call_count; c++) layers += job->calls[c].layer_count > 0;
    pt_explain_replays(job, text);
    pt_append(text, "layers: %d\nother passes: %d\nworkspace: %zu bytes\n", layers,
              job->call_count - layers, job->workspace_size);
}

polytap_status polytap_network_explain(const polytap_network_job *job, char *text, size_t capacity,
                                       size_t *length) {
    PT_REQUIRE(job && (text || capacity == 0), "the %s is null", job ? "text" : "job");
    pt_text whole = pt_text_over(text, capacity);
    size_t total = 0;
    for (int c = 0; c <= job->call_count; c++) {
        char buffer[8192];
        pt_text paragraph = pt_text_over(buffer, sizeof buffer);
        if (c < job->call_count) describe_call(job, c, &paragraph);
        else describe_totals(job, &paragraph);
        pt_append(&whole, "%s", buffer);
        total += paragraph.length;
    }
    if (length) *length = total;
    return POLYTAP_OK;
}
