#include "program.h"

#include "core/arithmetic.h"
#include "core/error.h"
#include "module.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

size_t pt_reserve(pt_program *program, int64_t bytes) {
    const size_t offset = program->workspace_size;
    program->workspace_size += (size_t)pt_round_up(bytes, 256);
    return offset;
}

void pt_reserve_moments(pt_program *program, int64_t parts) {
    const pt_problem *p = program->problem;
    const int64_t planes = p->samples * p->groups * p->out_channels;
    program->moment_parts = parts;
    program->moments = pt_reserve(program, planes * parts * (int64_t)sizeof(pt_moments));
    program->normalisers = pt_reserve(program, planes * (int64_t)sizeof(pt_normaliser));
}

pt_divisor pt_divisor_of(int64_t value) {
    pt_divisor divisor = {value, 0, 0};
    if (value < 1 || value > INT32_MAX) return divisor; /* only wide kernels see these */
    while (INT64_C(1) << divisor.shift < value) divisor.shift++;
    divisor.magic = (uint32_t)((((INT64_C(1) << divisor.shift) - value) << 32) / value + 1);
    return divisor;
}

bool pt_pixels_adjoin(const pt_buffer *buffer) {
    int64_t stride = 1;
    for (int a = 2; a >= 0; a--) {
        if (buffer->size[a] > 1 && buffer->strides.axis[a] != stride) return false;
        stride *= buffer->size[a];
    }
    return true;
}

static size_t args_bytes(const pt_launch *launch) {
    return offsetof(pt_kernel_args, parameters) +
           (size_t)pt_greater(launch->parameter_count, 1) * sizeof(pt_kernel_parameter);
}

void pt_start_launch(const pt_program *program, const pt_buffer *input, const pt_buffer *output,
                     pt_launch *launch) {
    const pt_problem *p = program->problem;
    *launch = (pt_launch){.input = *input,
                          .output = *output,
                          .moments = program->moments,
                          .normalisers = program->normalisers,
                          .operands = {-1}};
    pt_kernel_args *args = &launch->args;
    args->input.strides = input->strides;
    args->output.strides = output->strides;
    args->weight.strides = p->weight;
    args->weight_in_channel = p->weight_in_channel;
    args->bias.strides = p->bias;
    args->groups = p->groups;
    args->out_channels = p->out_channels;
    args->moment_parts = program->moment_parts;
    memcpy(args->in_size, input->size, sizeof args->in_size);
    memcpy(args->out_size, output->size, sizeof args->out_size);
}

polytap_status pt_add_launch(pt_program *program, const pt_launch *launch, const pt_text *source,
                             const char *entry) {
    if (launch->blocks > INT32_MAX)
        return pt_fail(POLYTAP_UNSUPPORTED, "the layer needs %" PRId64 " blocks, past CUDA's limit",
                       launch->blocks);
    if (source->cut)
        return pt_fail(POLYTAP_UNSUPPORTED, "the layer's description passes %zu bytes",
                       source->capacity);
    void *function;
    PT_TRY(pt_load_kernel(program->gpu, source->data, entry, &function));
    const size_t bytes = offsetof(pt_launch, args) + args_bytes(launch);
    pt_launch *copy = malloc(bytes), **last = &program->launches;
    if (!copy) return pt_out_of_memory("a launch");
    memcpy(copy, launch, bytes);
    while (*last) last = &(*last)->next;
    *last = copy;
    (*last)->function = function;
    return POLYTAP_OK;
}

static void *in_workspace(const pt_buffers *buffers, size_t offset) {
    return buffers->workspace ? (char *)buffers->workspace + offset : NULL;
}

static void *address_of(const pt_buffer *buffer, const pt_buffers *buffers) {
    return buffer->where == PT_THE_INPUT    ? (void *)buffers->input
           : buffer->where == PT_THE_OUTPUT ? buffers->output
                                            : in_workspace(buffers, buffer->offset);
}

static int start(const pt_launch *launch, const pt_buffers *buffers, void *stream, bool early) {
    static const pt_launch_attribute programmatic_stream_serialization = {6, {1}};
    pt_kernel_args args;
    memcpy(&args, &launch->args, args_bytes(launch));
    args.input.data = address_of(&launch->input, buffers);
    args.output.data = address_of(&launch->output, buffers);
    args.weight.data = (void *)buffers->weight;
    args.bias.data = (void *)buffers->bias;
    args.packed_weights = buffers->packed_weight ? buffers->packed_weight
                                                 : in_workspace(buffers, launch->packed_weights);
    args.partial_sums = in_workspace(buffers, launch->partial_sums);
    args.moments = in_workspace(buffers, launch->moments);
    args.normalisers = in_workspace(buffers, launch->normalisers);
    for (int i = 0; i < launch->parameter_count; i++)
        if (launch->operands[i] >= 0)
            args.parameters[i].operand.data = (void *)buffers->operands[launch->operands[i]];
    void *pointers[] = {&args};
    const pt_launch_config config = {.blocks = {(unsigned)launch->blocks, 1, 1},
                                     .threads = {(unsigned)launch->threads, 1, 1},
                                     .shared_bytes = (unsigned)launch->shared_bytes,
                                     .stream = stream,
                                     .attributes = &programmatic_stream_serialization,
                                     .attribute_count = early};
    return pt_driver.launch(&config, launch->function, pointers, NULL);
}

polytap_status pt_run_program(const pt_program *program, const pt_buffers *buffers, void *stream) {
    PT_TRY(pt_gpu_enter(program->gpu, stream));
    int result = 0;
    const pt_launch *first = buffers->packed_weight ? program->launches->next : program->launches;
    for (const pt_launch *l = first; l && result == 0; l = l->next)
        result =
            start(l, buffers, stream, l != first && !l->late && program->gpu->overlaps_launches);
    pt_gpu_leave();
    return pt_driver_status(result, "launch a kernel");
}

polytap_status pt_pack_ahead(const pt_program *program, const pt_buffers *buffers, void *stream) {
    PT_TRY(pt_gpu_enter(program->gpu, stream));
    int result = start(program->launches, buffers, stream, false);
    if (result == 0) result = pt_driver.wait_for_stream(stream);
    pt_gpu_leave();
    return pt_driver_status(result, "pack a weight");
}

void pt_free_program(pt_program *program) {
    for (pt_launch *l = program->launches, *next; l; l = next) {
        next = l->next;
        free(l);
    }
    free(program);
}
