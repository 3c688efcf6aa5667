/* Two convolutions in a row, as a unit: a thread takes a span of pixels through both, so that the
 * value between them, and a residual, stay in its cache. */
#ifndef PT_CPU_UNIT_H
#define PT_CPU_UNIT_H

#include "panel/panels.h"

/* A layer, narrowed to one span of one sample. */
typedef struct pt_span_layer {
    pt_problem problem;
    pt_panels panels;
} pt_span_layer;

/* The ends have padding, and all the spans between them are alike. */
enum { PT_FIRST_SPAN, PT_INNER_SPAN, PT_LAST_SPAN, PT_SPAN_KINDS };

/* It points into itself, so it cannot be copied. */
typedef struct pt_cpu_unit {
    const pt_problem *problems[2];
    const pt_kernels *kernels;
    int threads;
    int64_t cache; /* as in pt_panels */

    int axis;            /* the outermost, which is the one that is cut */
    int64_t span, spans; /* outputs along it; and spans in a sample */
    pt_span_layer layers[PT_SPAN_KINDS][2];
    pt_packed_form packing; /* of both weights, one after the other */

    /* The workspace, in floats. Each thread has the middle value, and each layer's own workspace.
     */
    int64_t weights, queues, scratch, middle, own[2], thread_size;
    size_t workspace_size;
} pt_cpu_unit;

/* Given the first four fields, sets the others. False if the layers are better run one by one. */
bool pt_plan_cpu_unit(pt_cpu_unit *unit);
void pt_explain_cpu_unit(const pt_cpu_unit *unit, pt_text *lines);

/* These take each layer's buffers. */
void pt_pack_cpu_unit(const pt_cpu_unit *unit, const pt_buffers buffers[2]);
void pt_run_cpu_unit(const pt_cpu_unit *unit, const pt_buffers buffers[2]);

#endif
