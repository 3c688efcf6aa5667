/* Chooses a gradient's kernel, and puts the passes round it. */
#include "weight_gradient.h"

#include "core/error.h"
#include "cuda/pass/pass.h"
#include "tiling.h"
#include "unfolded.h"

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

/* A pass goes from a run's input to its output, and this one from `from` to `to`. Its operands
 * follow its input in memory. */
static polytap_status add_pass(pt_program *program, const pt_pass *pass, pt_address from,
                               pt_address to) {
    pt_address places[PT_MEMORIES] = {[PT_THE_INPUT] = from, [PT_THE_OUTPUT] = to};
    for (int i = 0; i < pass->operand_count; i++) {
        from.offset += polytap_tensor_bytes(&pass->input);
        places[PT_FIRST_OPERAND + i] = from;
    }
    pt_launch **added = pt_next_launch(program);
    PT_TRY(pt_add_passes(program, pass, 1, false));
    pt_redirect(*added, places);
    return POLYTAP_OK;
}

/* A reduction is made for long sums with few results. A large weight has few parts, and those are
 * faster as the steps of a plain pass. */
static polytap_status add_parts(pt_program *program, pt_pass pass, pt_address parts) {
    enum { LARGE = 1 << 18 };
    const int64_t count = pass.input.sizes[0], pitch = pass.input.strides[0];
    polytap_step steps[PT_MAX_PASS_STEPS];
    polytap_tensor operands[PT_MAX_PASS_STEPS];
    if (count <= 1 + PT_MAX_PASS_STEPS && pitch >= LARGE && pitch % 4 == 0) {
        pass.kind = PT_PASS_MAP;
        pass.input.sizes[0] = 1;
        pass.before = steps, pass.operands = operands;
        pass.before_count = pass.operand_count = (int)count - 1;
        for (int i = 0; i < pass.operand_count; i++) {
            steps[i] = (polytap_step){POLYTAP_STEP_ADD, 1, .operands = {i}};
            operands[i] = pass.input;
        }
    }
    return add_pass(program, &pass, parts, (pt_address){.memory = PT_THE_WEIGHT});
}

/* ---- Copies to channels-last ---- */

static bool needs_copy(const pt_problem *p, int tensor) {
    return !pt_loads_are_aligned(p, tensor, false, 8);
}

/* Changes the problem to one that reads such copies. Returns the cycles that making them takes. */
static double read_copies(const pt_gpu *gpu, pt_problem *p) {
    enum { LAUNCH = 4500, BYTES_A_CYCLE = 14 };
    double cycles = 0;
    for (int tensor = PT_OF_INPUT; tensor <= PT_OF_OUTPUT; tensor++) {
        if (!needs_copy(p, tensor)) continue;
        const polytap_tensor t = pt_gradient_tensor(p, tensor);
        pt_strides *s = tensor == PT_OF_INPUT ? &p->input : &p->output;
        *(tensor == PT_OF_INPUT ? &p->input_aligned : &p->output_aligned) = true;
        *s = (pt_strides){t.sizes[1] * t.sizes[2], t.sizes[2], 1, {0}};
        for (int a = 2; a >= 0; s->sample *= t.sizes[3 + a--]) s->axis[a] = s->sample;
        const double bytes = 2.0 * (double)(s->sample * p->samples * pt_dtype_bytes(p->dtype));
        cycles += LAUNCH + bytes / BYTES_A_CYCLE / gpu->multiprocessors;
    }
    return cycles;
}

/* Points the launch at one of the layer's tensors, or at a copy if g->problem reads one. */
static polytap_status add_view(pt_gradient_launch *g, const pt_problem *given, int tensor) {
    const bool input = tensor == PT_OF_INPUT;
    pt_buffer buffer = {input ? PT_THE_INPUT : PT_THE_OUTPUT,
                        .strides = input ? g->problem->input : g->problem->output};
    if (g->problem != given && needs_copy(given, tensor)) {
        const pt_pass copy = {PT_PASS_MAP, .input = pt_gradient_tensor(given, tensor),
                              .output = pt_gradient_tensor(g->problem, tensor)};
        const size_t offset = pt_reserve(g->program, (int64_t)polytap_tensor_bytes(&copy.output));
        PT_TRY(add_pass(g->program, &copy, (pt_address){.memory = buffer.where},
                        (pt_address){PT_IN_WORKSPACE, .offset = offset}));
        buffer.where = PT_IN_WORKSPACE, buffer.offset = offset;
    }
    pt_set_view(g->launch, input ? &g->args.input : &g->args.output, &buffer);
    return POLYTAP_OK;
}

/* ---- The kernel ---- */

/* The fastest way to sum a layer's parts. */
typedef struct method {
    enum { DIRECT, GEMM, CHANNELS_LAST, UNFOLDED } kind;
    pt_gradient_tiling tiling;
    pt_unfolding unfolding;
    pt_problem copied; /* which CHANNELS_LAST reads: a wide layer is worth copying for its sake */
} method;

static void choose_method(const pt_gpu *gpu, const pt_problem *p, method *m) {
    m->kind = pt_tile_gradient_gemm(gpu, p, &m->tiling) ? GEMM : DIRECT;
    double least = m->kind == GEMM ? m->tiling.cycles : INFINITY;
    m->copied = *p;
    const double copying = read_copies(gpu, &m->copied);
    pt_gradient_tiling other;
    if (pt_tile_channels_last_gradient(gpu, &m->copied, &other) && other.cycles + copying < least) {
        m->kind = CHANNELS_LAST, m->tiling = other;
        least = other.cycles + copying;
    }
    if (pt_plan_unfolding(gpu, p, &m->unfolding) && m->unfolding.cycles < least) m->kind = UNFOLDED;
}

static polytap_status add_kernel(pt_program *program, const pt_problem *p, const method *m,
                                 pt_partial_sums *sums, pt_address *parts) {
    pt_gradient_launch g;
    pt_gradient_args *args = &g.args;
    g.program = program, g.problem = m->kind == CHANNELS_LAST ? &m->copied : p;
    g.launch = pt_start_launch(&g.open, args, sizeof *args);
    args->groups = p->groups, args->samples = p->samples;
    args->in_channels = p->in_channels, args->out_channels = p->out_channels;
    for (int a = 0; a < 3; a++)
        args->in_size[a] = p->axes[a].in_size, args->out_size[a] = p->axes[a].out_size;

    const char *kernel = m->kind == DIRECT ? pt_describe_direct_gradient(&g)
                         : m->kind == GEMM ? pt_describe_gradient_gemm(&g, &m->tiling)
                                           : pt_describe_channels_last_gradient(&g, &m->tiling);
    if (!kernel)
        return pt_fail(POLYTAP_UNSUPPORTED,
                       "the gradient of %" PRId64 " by %" PRId64 " channels in %" PRId64
                       " groups would take over 2^31 blocks",
                       p->out_channels, p->in_channels, p->groups);
    *sums = lay_out_sums(p, args->parts);
    *parts = (pt_address){PT_IN_WORKSPACE,
                          .offset = pt_reserve(program, 4 * sums->parts * sums->strides.sample)};
    pt_point(g.launch, (const void *)&args->sums, *parts);
    pt_write(&program->explanation, "parts: %" PRId64 ", in %" PRId64 " blocks\n", args->parts,
             g.launch->blocks);
    PT_TRY(add_view(&g, p, PT_OF_INPUT));
    PT_TRY(add_view(&g, p, PT_OF_OUTPUT));
    return pt_add_launch(program, g.launch, &g.prelude, kernel);
}

polytap_status pt_add_gradient(pt_program *program, const pt_problem *p, polytap_dtype dtype) {
    method m;
    pt_partial_sums sums;
    pt_address parts;
    choose_method(program->gpu, p, &m);
    PT_TRY(m.kind == UNFOLDED ? pt_add_unfolded(program, p, &m.unfolding, &sums, &parts)
                              : add_kernel(program, p, &m, &sums, &parts));
    return add_parts(program, pt_add_parts(p, &sums, dtype), parts);
}
