/* The GPU's table of functions. */
#include "core/backend.h"

#include "attention/attention.h"
#include "blocked/blocked.h"
#include "core/arithmetic.h"
#include "core/error.h"
#include "cuda/runtime/compiler.h"
#include "cuda/runtime/graph.h"
#include "depthwise_unit/depthwise_unit.h"
#include "family.h"
#include "history/history.h"
#include "pass/pass.h"
#include "weight_gradient/weight_gradient.h"

static polytap_status name(int index, pt_text *text) {
    const pt_gpu *gpu;
    pt_target target;
    PT_TRY(pt_gpu_open(index, &gpu));
    PT_TRY(pt_compiler_target(gpu, &target));
    pt_append(text, "%s", gpu->name);
    return POLYTAP_OK;
}

static polytap_status start_program(const polytap_options *options, pt_program **program) {
    const pt_gpu *gpu;
    PT_TRY(pt_gpu_open(options->device.index, &gpu));
    return pt_create_program(gpu, program);
}

/* Hands the program over if it was built, and otherwise frees it. */
static polytap_status end_program(pt_program *program, polytap_status status, void **work,
                                  size_t *workspace_size) {
    if (status != POLYTAP_OK) {
        pt_free_program(program);
        return status;
    }
    *work = program;
    *workspace_size = program->workspace_size;
    return POLYTAP_OK;
}

static polytap_status prepare(const polytap_options *options, const pt_problem *problem,
                              void **work, size_t *workspace_size) {
    pt_program *program;
    PT_TRY(start_program(options, &program));
    return end_program(program, pt_add_layer(program, problem), work, workspace_size);
}

static polytap_status prepare_passes(const polytap_options *options, const pt_pass *passes,
                                     int count, bool batch, void **work, size_t *workspace_size) {
    pt_program *program;
    PT_TRY(start_program(options, &program));
    return end_program(program, pt_add_passes(program, passes, count, batch), work, workspace_size);
}

static polytap_status prepare_gradient(const polytap_options *options, const pt_problem *problem,
                                       polytap_dtype dtype, void **work, size_t *workspace_size) {
    pt_program *program;
    PT_TRY(start_program(options, &program));
    return end_program(program, pt_add_gradient(program, problem, dtype), work, workspace_size);
}

static bool takes_unit(const polytap_options *options, const pt_problem *first,
                       const pt_problem *second) {
    const pt_gpu *gpu;
    return pt_gpu_open(options->device.index, &gpu) == POLYTAP_OK &&
           (pt_is_depthwise_unit(first, second) || pt_unit_pays(gpu, first, second));
}

static polytap_status prepare_unit(const polytap_options *options, const pt_problem *first,
                                   const pt_problem *second, void **work, size_t *workspace_size) {
    pt_program *program;
    PT_TRY(start_program(options, &program));
    const polytap_status status = pt_is_depthwise_unit(first, second)
                                      ? pt_add_depthwise_unit(program, first, second)
                                      : pt_add_unit(program, first, second);
    return end_program(program, status, work, workspace_size);
}

static bool takes_statistic(const polytap_options *options, const pt_problem *problem,
                            const pt_pass *pass) {
    const pt_gpu *gpu;
    return pt_gpu_open(options->device.index, &gpu) == POLYTAP_OK &&
           pt_statistic_pays(gpu, problem, pass);
}

static polytap_status prepare_with_statistic(const polytap_options *options,
                                             const pt_problem *problem, const pt_pass *pass,
                                             void **work, size_t *workspace_size) {
    pt_program *program;
    PT_TRY(start_program(options, &program));
    return end_program(program, pt_add_with_statistic(program, problem, pass), work,
                       workspace_size);
}

static polytap_status prepare_norm(const polytap_options *options, const pt_norm *norm,
                                   void **work) {
    pt_program *program;
    PT_TRY(start_program(options, &program));
    return end_program(program, pt_add_norm(program, norm), work, &(size_t){0});
}

static polytap_status prepare_attention(const polytap_options *options,
                                        const pt_attention *attention, void **work,
                                        size_t *workspace_size) {
    pt_program *program;
    PT_TRY(start_program(options, &program));
    return end_program(program, pt_add_attention(program, attention), work, workspace_size);
}

static polytap_status prepare_history(const polytap_options *options, const pt_history *history,
                                      void **work) {
    pt_program *program;
    PT_TRY(start_program(options, &program));
    return end_program(program, pt_add_history(program, history), work, &(size_t){0});
}

static polytap_status prepare_tick(const polytap_options *options, void **work) {
    pt_program *program;
    PT_TRY(start_program(options, &program));
    return end_program(program, pt_add_tick(program), work, &(size_t){0});
}

static polytap_status run(const void *work, const pt_buffers *buffers, void *stream) {
    return pt_run_program(work, buffers, stream);
}

static void explain(const void *work, pt_text *lines) {
    pt_print_draft(&((const pt_program *)work)->explanation, lines);
}

static void release(void *work) { pt_free_program(work); }

static pt_packed_form packing(const void *work) {
    const pt_program *program = work;
    pt_packed_form form = program->packing;
    form.replaces_workspace =
        program->workspace_size == (size_t)pt_round_up((int64_t)form.bytes, PT_RESERVE_ALIGNMENT);
    return form;
}

static polytap_status pack(const void *work, const pt_buffers *buffers, void *stream) {
    return pt_pack_ahead(work, buffers, stream);
}

static polytap_status enter(int index) {
    const pt_gpu *gpu;
    PT_TRY(pt_gpu_open(index, &gpu));
    return pt_gpu_enter(gpu, NULL);
}

static polytap_status allocate(int index, size_t bytes, void **data) {
    PT_TRY(enter(index));
    const int result = pt_driver.alloc(data, bytes);
    pt_gpu_leave();
    char buffer[64];
    pt_text action = pt_text_over(buffer, sizeof buffer);
    pt_append(&action, "allocate %zu bytes on cuda:%d", bytes, index);
    return pt_driver_status(result, buffer);
}

static void deallocate(int index, void *data) {
    if (enter(index) != POLYTAP_OK) return;
    pt_driver.free(data);
    pt_gpu_leave();
}

static polytap_status copy(int index, void *to, const void *from, size_t bytes) {
    PT_TRY(enter(index));
    int result = pt_driver.copy(to, from, bytes);
    if (result == 0) result = pt_driver.wait_for_stream(NULL);
    pt_gpu_leave();
    return pt_driver_status(result, "copy to or from the GPU");
}

static polytap_status wait_for_null_stream(int index) {
    PT_TRY(enter(index));
    const int result = pt_driver.wait_for_stream(NULL);
    pt_gpu_leave();
    return pt_driver_status(result, "wait for the GPU");
}

/* Every pixel of such a tensor starts on 16 bytes, where few rows of an image do. A signal's rows
 * are padded to that anyway, so it changes its layout only for the blocked kernel, and only where
 * its width changes: layers of one width may have depthwise ones between them. */
static bool prefers_channels_last(const polytap_node *conv, const polytap_tensor *input,
                                  const polytap_tensor *output) {
    if (output->sizes[1] < 16 || output->sizes[1] % 8 != 0) return false;
    if (output->rank > 3) return true;
    if (!conv) return output->dtype != POLYTAP_FLOAT32;
    if (output->dtype == POLYTAP_FLOAT32 && conv->math != POLYTAP_MATH_TF32) return false;
    return input->strides[1] == 1 || (conv->groups == 1 && input->sizes[1] != output->sizes[1]);
}

const pt_backend pt_cuda_backend = {.name = name,
                                    .prepare = prepare,
                                    .prepare_passes = prepare_passes,
                                    .prepare_gradient = prepare_gradient,
                                    .run = run,
                                    .explain = explain,
                                    .release = release,
                                    .packing = packing,
                                    .pack = pack,
                                    .alloc = allocate,
                                    .free = deallocate,
                                    .copy = copy,
                                    .locate = pt_gpu_locate,
                                    .work_outlives_problem = true,
                                    .fusion = {.loader_instructions = 12,
                                               .tiled_channels = 256,
                                               .norm_pool_channels = INT64_MAX,
                                               .norms_take_one_pass = true,
                                               .histories_take_a_step = true},
                                    .prefers_channels_last = prefers_channels_last,
                                    .takes_unit = takes_unit,
                                    .prepare_unit = prepare_unit,
                                    .unit_pads = pt_is_depthwise_unit,
                                    .takes_statistic = takes_statistic,
                                    .prepare_with_statistic = prepare_with_statistic,
                                    .takes_norm = pt_takes_norm,
                                    .prepare_norm = prepare_norm,
                                    .prepare_attention = prepare_attention,
                                    .wait = wait_for_null_stream,
                                    .recorder = &pt_graph_recorder,
                                    .prepare_history = prepare_history,
                                    .prepare_tick = prepare_tick,
                                    .tick = pt_run_tick};
