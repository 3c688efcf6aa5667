/* A back end is this table of functions. Every one may be called from many threads at once. */
#ifndef PT_BACKEND_H
#define PT_BACKEND_H

#include "attention.h"
#include "gradient.h"
#include "history.h"
#include "pass.h"
#include "problem.h"
#include "text.h"

/* Work with the same packing can share a packed copy of one weight. */
typedef struct pt_packed_form {
    uint64_t layout;
    size_t bytes;            /* 0 if packing ahead would gain nothing */
    bool replaces_workspace; /* a run that is given the copy needs none */
} pt_packed_form;

/* Where fusing more into a layer stops paying. */
typedef struct pt_fusion_limits {
    /* The instructions that `before` steps may take for each byte of the input, counting every time
     * that the layer reads it. */
    double loader_instructions;

    /* A dense convolution of 16-bit or TF32 tensors with up to this many output channels reads a
     * tile of its input once, and not once for each tap of the outer axes. */
    int64_t tiled_channels;
    int64_t norm_pool_channels; /* the widest layer that is better off with a GroupNorm or a pool */
    bool norms_take_one_pass;   /* see takes_norm() */
    bool histories_take_a_step;
} pt_fusion_limits;

/* The earlier calls that a recorded one waits for. */
enum { PT_BRANCHES = 4 };
typedef struct pt_parents {
    int count, calls[PT_BRANCHES];
} pt_parents;

/* Launches that are recorded once and replayed as a whole: a CUDA graph. One thread at a time uses
 * a recording. */
typedef struct pt_recorder {
    /* False if the stream is being captured, or the launches must be made one by one. */
    bool (*may_replay)(int index, void *stream);
    polytap_status (*create)(int index, int calls, void **recording);

    /* Calls whose tensors are no larger than this gain by running side by side. */
    size_t (*small_bytes)(int index);

    /* Records what run() would launch. Once the recording has been replayed, this changes the
     * buffers of that call for later replays. */
    polytap_status (*record)(void *recording, int call, const pt_parents *after, const void *work,
                             const pt_buffers *buffers);
    polytap_status (*replay)(void *recording, void *stream);
    void (*release)(void *recording);
} pt_recorder;

typedef struct pt_backend {
    /* Fails, saying why, unless the device can be used. */
    polytap_status (*name)(int index, pt_text *name);

    /* Chooses and loads the kernels. `problem` outlives `*work`, which run() does not change. */
    polytap_status (*prepare)(const polytap_options *options, const pt_problem *problem,
                              void **work, size_t *workspace_size);

    /* The same for passes that do not depend on each other, and need not outlive the call. run()
     * then takes an array of buffers, one for each pass, which all name the same workspace. One
     * pass gets a kernel of its own. A `batch` is work on a model's weights, which may be hundreds
     * of passes: it takes a few launches in all, of kernels that serve every batch. */
    polytap_status (*prepare_passes)(const polytap_options *options, const pt_pass *passes,
                                     int count, bool batch, void **work, size_t *workspace_size);

    /* The same for a weight's gradient, which run() writes to buffers->weight in that type. */
    polytap_status (*prepare_gradient)(const polytap_options *options, const pt_problem *problem,
                                       polytap_dtype dtype, void **work, size_t *workspace_size);

    polytap_status (*run)(const void *work, const pt_buffers *buffers, void *stream);
    void (*explain)(const void *work, pt_text *lines);
    void (*release)(void *work);

    /* Optional. pack() fills buffers->packed_weight from buffers->weight alone, and waits. */
    pt_packed_form (*packing)(const void *work);
    polytap_status (*pack)(const void *work, const pt_buffers *buffers, void *stream);

    polytap_status (*alloc)(int index, size_t bytes, void **data);
    void (*free)(int index, void *data);
    polytap_status (*copy)(int index, void *to, const void *from, size_t bytes);

    /* Which of this back end's devices `data` lies on: -1 for none, PT_ANY_DEVICE for memory that
     * the host and the devices share. Null in the CPU's table, which has whatever nobody claims. */
    int (*locate)(const void *data, void *stream);

    /* ---- For networks ---- */

    bool work_outlives_problem; /* so the layer's description may be freed once it is prepared */
    pt_fusion_limits fusion;

    /* Whether a convolution's output, which no caller sees, is best stored channels-last. Only the
     * output's type and sizes are set. Without `conv`, the output is a stream's history. */
    bool (*prefers_channels_last)(const polytap_node *conv, const polytap_tensor *input,
                                  const polytap_tensor *output);

    /* Optional. A unit is two layers in one kernel, where only the second reads the first's output,
     * which is then never stored. If takes_unit(), prepare_unit() is as prepare(), but run() and
     * pack() take each layer's buffers, with one workspace and one packed weight for both. */
    bool (*takes_unit)(const polytap_options *options, const pt_problem *first,
                       const pt_problem *second);
    polytap_status (*prepare_unit)(const polytap_options *options, const pt_problem *first,
                                   const pt_problem *second, void **work, size_t *workspace_size);

    /* Optional. Whether a unit that it takes can also pad its input; see pt_problem.unpadded_size.
     */
    bool (*unit_pads)(const pt_problem *first, const pt_problem *second);

    /* Optional. A statistic is a pass that reduces all of a convolution's output for a norm: the
     * moments of each sample's groups of channels, which are axes 0 and 1 of the pass, or the sum
     * or mean of the squares along axis 1. If takes_statistic(), the layer's epilogue can gather
     * it. run() then takes the layer's buffers and the pass's, with one workspace. */
    bool (*takes_statistic)(const polytap_options *options, const pt_problem *problem,
                            const pt_pass *pass);
    polytap_status (*prepare_with_statistic)(const polytap_options *options,
                                             const pt_problem *problem, const pt_pass *pass,
                                             void **work, size_t *workspace_size);

    /* Optional. If takes_norm(), both passes run as one, and the reduction's results are never
     * stored. run() takes each pass's buffers, and needs no workspace. */
    bool (*takes_norm)(const pt_norm *norm);
    polytap_status (*prepare_norm)(const polytap_options *options, const pt_norm *norm,
                                   void **work);

    /* Optional. As prepare(), but `attention` need not outlive the call. */
    polytap_status (*prepare_attention)(const polytap_options *options,
                                        const pt_attention *attention, void **work,
                                        size_t *workspace_size);

    /* Optional. wait() returns once the null stream is idle. */
    polytap_status (*wait)(int index);
    const pt_recorder *recorder;

    /* ---- For streams ---- */

    polytap_status (*prepare_history)(const polytap_options *options, const pt_history *history,
                                      void **work);

    /* prepare_tick() is optional, and its work serves every tick(). */
    polytap_status (*prepare_tick)(const polytap_options *options, void **work);
    polytap_status (*tick)(const void *work, const pt_tick *tick, void *stream);
} pt_backend;

enum { PT_ANY_DEVICE = -2 };

extern const pt_backend pt_cpu_backend, pt_cuda_backend;

/* Finds a device's back end, and fails unless the device can be used. */
polytap_status pt_find_backend(polytap_device device, const pt_backend **backend);

#endif
