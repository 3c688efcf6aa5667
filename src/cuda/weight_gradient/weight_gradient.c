/* What the two kernels' launches share. */
#include "weight_gradient.h"

#include "core/error.h"
#include "cuda/pass/pass.h"

#include <inttypes.h>

void pt_begin_gradient_prelude(pt_gradient_launch *g, int threads, bool wide) {
    g->launch->threads = threads;
    pt_begin_prelude(&g->prelude, g->program->gpu, threads);
    pt_define(&g->prelude, "TYPE", g->problem->dtype);
    pt_define(&g->prelude, "FIRST_AXIS", pt_first_axis(g->problem));
    pt_define(&g->prelude, "WIDE", wide);
    pt_define_axes(&g->prelude, g->problem);
}

int64_t pt_cut_into_boxes(pt_gradient_launch *g, const int box[4]) {
    int64_t count = pt_ceil_div(g->problem->samples, box[0]);
    for (int a = 0; a < 3; a++) {
        g->args.boxes[a] = pt_divisor_of(pt_ceil_div(g->problem->axes[a].out_size, box[1 + a]));
        count *= g->args.boxes[a].value;
    }
    return g->args.box_count = count;
}

static pt_partial_sums lay_out_sums(const pt_problem *p, int64_t parts) {
    pt_partial_sums sums = {parts, .in_channel = 1};
    int64_t pitch = p->in_channels;
    for (int a = 2; a >= 0; a--) {
        sums.strides.axis[a] = pitch;
        pitch *= p->axes[a].kernel;
    }
    sums.strides.channel = pitch;
    sums.strides.group = pitch * p->out_channels;
    sums.strides.sample = sums.strides.group * p->groups;
    return sums;
}

/* A pass goes from a run's input to its output, and this one from the workspace to the weight. */
static polytap_status add_parts(pt_program *program, const pt_pass *pass) {
    PT_TRY(pt_add_passes(program, pass, 1, false));
    for (pt_launch *l = program->launches->next; l; l = l->next)
        for (pt_pointer *p = l->pointers; p < l->pointers + l->pointer_count; p++) {
            if (p->to.memory == PT_THE_INPUT) p->to.memory = PT_IN_WORKSPACE;
            if (p->to.memory == PT_THE_OUTPUT) p->to.memory = PT_THE_WEIGHT;
        }
    return POLYTAP_OK;
}

polytap_status pt_add_gradient(pt_program *program, const pt_problem *p, polytap_dtype dtype) {
    pt_gradient_launch g;
    pt_gradient_args *args = &g.args;
    g.program = program, g.problem = p;
    g.launch = pt_start_launch(&g.open, args, sizeof *args);
    pt_set_view(g.launch, &args->input, &(pt_buffer){PT_THE_INPUT, .strides = p->input});
    pt_set_view(g.launch, &args->output, &(pt_buffer){PT_THE_OUTPUT, .strides = p->output});
    args->groups = p->groups, args->samples = p->samples;
    args->in_channels = p->in_channels, args->out_channels = p->out_channels;
    for (int a = 0; a < 3; a++)
        args->in_size[a] = p->axes[a].in_size, args->out_size[a] = p->axes[a].out_size;

    const char *kernel = pt_describe_gradient_gemm(&g);
    if (!kernel) kernel = pt_describe_direct_gradient(&g);
    if (!kernel)
        return pt_fail(POLYTAP_UNSUPPORTED,
                       "the gradient of %" PRId64 " by %" PRId64 " channels in %" PRId64
                       " groups would take over 2^31 blocks",
                       p->out_channels, p->in_channels, p->groups);
    const pt_partial_sums sums = lay_out_sums(p, args->parts);
    const size_t offset = pt_reserve(program, 4 * sums.parts * sums.strides.sample);
    pt_point(g.launch, (const void *)&args->sums, (pt_address){PT_IN_WORKSPACE, .offset = offset});
    pt_write(&program->explanation, "parts: %" PRId64 ", in %" PRId64 " blocks\n", args->parts,
             g.launch->blocks);
    PT_TRY(pt_add_launch(program, g.launch, &g.prelude, kernel));
    const pt_pass adding = pt_add_parts(p, &sums, dtype);
    return add_parts(program, &adding);
}
