/* polytap: convolutions, transposed convolutions and small-K matrix products, with the steps
 * around them fused, on NVIDIA GPUs and on CPUs.
 *
 *     polytap_layer      what to compute: operation, strides, padding, steps
 *     polytap_plan       a layer on a device
 *     polytap_job        a plan prepared for tensors of one shape; its kernels are loaded
 *     polytap_run()      runs a job on the caller's memory and stream
 *     polytap_network    a whole model, as a graph of plain operations that polytap fuses itself
 *     polytap_stream     a network that is fed chunk by chunk, by many callers at once
 *
 * Every call that can fail returns a status and leaves a message for polytap_error_message(). The
 * library never prints or aborts, and a refused call leaves the caller's memory as it was. Plans
 * and jobs never change once made, so any number of threads may share them.
 *
 * A struct that starts with `struct_size` may gain fields at its end: start from its _INIT macro.
 * Enumerations may gain values. Nothing else here will change. */
#ifndef POLYTAP_H
#define POLYTAP_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#if defined(__GNUC__)
#define POLYTAP_API __attribute__((visibility("default")))
#else
#define POLYTAP_API
#endif

#define POLYTAP_VERSION "0.2.0"

/* The version of the library that is loaded, which may be newer than this header. */
POLYTAP_API const char *polytap_version(void);

/* ---- Errors ---- */

typedef enum polytap_status {
    POLYTAP_OK = 0,
    POLYTAP_INVALID = 1,       /* the request makes no sense */
    POLYTAP_UNSUPPORTED = 2,   /* it makes sense, but is past one of polytap's limits */
    POLYTAP_OUT_OF_MEMORY = 3, /* on the host or on the device */
    POLYTAP_NO_DEVICE = 4,     /* no such device, or no driver or compiler for it */
    POLYTAP_DEVICE_ERROR = 5,  /* the driver or the kernel compiler failed */
    POLYTAP_IO_ERROR = 6
} polytap_status;

/* Why this thread's last failed call failed. Valid until the thread's next call. */
POLYTAP_API const char *polytap_error_message(void);

/* ---- Tensors ---- */

typedef enum polytap_dtype {
    POLYTAP_FLOAT32 = 0,
    POLYTAP_FLOAT16 = 1,
    POLYTAP_BFLOAT16 = 2
} polytap_dtype;

#define POLYTAP_MAX_RANK 8

/* Element (i, j, ...) lies at data + i * strides[0] + j * strides[1] + ... Strides count elements
 * and are not negative; 0 repeats a value along its axis. A tensor of rank 0 is absent. */
typedef struct polytap_tensor {
    void *data;
    polytap_dtype dtype;
    int32_t rank;
    int64_t sizes[POLYTAP_MAX_RANK];
    int64_t strides[POLYTAP_MAX_RANK];
} polytap_tensor;

/* A row-major tensor without gaps. A bad rank or size is reported when the tensor is used. */
POLYTAP_API polytap_tensor polytap_dense_tensor(void *data, polytap_dtype dtype, int32_t rank,
                                                const int64_t *sizes);

/* The bytes from a valid tensor's first element to the end of its last: what to allocate for it. */
POLYTAP_API size_t polytap_tensor_bytes(const polytap_tensor *tensor);

/* ---- Steps ---- */

/* A pointwise step maps v to the value shown, given its two parameters a and b. */
typedef enum polytap_step_kind {
    POLYTAP_STEP_ADD = 1,        /* v + a */
    POLYTAP_STEP_MULTIPLY = 2,   /* v * a */
    POLYTAP_STEP_CLAMP = 3,      /* min(max(v, a), b) */
    POLYTAP_STEP_RELU = 4,       /* max(v, 0) */
    POLYTAP_STEP_LEAKY_RELU = 5, /* v > 0 ? v : a * v */
    POLYTAP_STEP_ELU = 6,        /* v > 0 ? v : a * (exp(v) - 1) */
    POLYTAP_STEP_SIGMOID = 7,    /* 1 / (1 + exp(-v)) */
    POLYTAP_STEP_TANH = 8,       /* tanh(v) */
    POLYTAP_STEP_SILU = 9,       /* v * sigmoid(v) */
    POLYTAP_STEP_GELU = 10,      /* v * (1 + erf(v / sqrt(2))) / 2 */
    POLYTAP_STEP_GELU_TANH = 11, /* v * (1 + tanh(sqrt(2 / pi) * (v + 0.044715 * v^3))) / 2 */
    POLYTAP_STEP_MISH = 12,      /* v * tanh(log(1 + exp(v))) */
    POLYTAP_STEP_HARDSWISH = 13, /* v * min(max(v + 3, 0), 6) / 6 */
    POLYTAP_STEP_SNAKE = 14,     /* v + b * sin(a * v)^2 */

    POLYTAP_STEP_SUBTRACT = 15,      /* v - a */
    POLYTAP_STEP_SUBTRACT_FROM = 16, /* a - v */
    POLYTAP_STEP_DIVIDE = 17,        /* v / a */
    POLYTAP_STEP_DIVIDE_INTO = 18,   /* a / v */
    POLYTAP_STEP_GLU = 19,           /* v * sigmoid(a) */
    POLYTAP_STEP_ABS = 20,           /* |v| */
    POLYTAP_STEP_SQUARE = 21,        /* v * v */
    POLYTAP_STEP_SQRT = 22,          /* sqrt(v) */
    POLYTAP_STEP_EXP = 23,           /* exp(v) */
    POLYTAP_STEP_SIN = 24,           /* sin(v) */
    POLYTAP_STEP_ADD_PRODUCT = 25,   /* v + a * b */

    /* For a backward pass: v is the gradient of an activation's result, and becomes that of its
     * argument. */
    POLYTAP_STEP_RELU_GRADIENT = 26,       /* a <= 0 ? 0 : v, where a is the argument or result */
    POLYTAP_STEP_LEAKY_RELU_GRADIENT = 27, /* a > 0 ? v : b * v */
    POLYTAP_STEP_ELU_GRADIENT = 28,        /* a > 0 ? v : v * b * exp(a) */
    POLYTAP_STEP_SIGMOID_GRADIENT = 29,    /* v * a * (1 - a), where a is the result */
    POLYTAP_STEP_TANH_GRADIENT = 30,       /* v * (1 - a^2), where a is the result */
    POLYTAP_STEP_SILU_GRADIENT = 31,       /* v times the slope of SILU at a */
    POLYTAP_STEP_GELU_GRADIENT = 32,       /* v times the slope of GELU at a */

    /* Each sample's channels, in `groups` runs, to mean 0 and variance 1; a is epsilon. The learned
     * weight and bias are a MULTIPLY and an ADD after it. InstanceNorm has runs of one channel. */
    POLYTAP_STEP_GROUP_NORM = 64,

    /* Over `window`, every `stride` pixels (0: every `window`). Remainders are dropped. */
    POLYTAP_STEP_MAX_POOL = 96,
    POLYTAP_STEP_AVG_POOL = 97
} polytap_step_kind;

/* Fields that a kind does not use are zero. A pointwise step's first `operand_count` parameters
 * come from tensors, polytap_args.operands[operands[i]], which broadcast against the value by
 * NumPy's rule (so a per-channel scale of a 2-D layer has sizes {C, 1, 1}). The others are
 * values[i]. */
typedef struct polytap_step {
    polytap_step_kind kind;
    int32_t operand_count;
    int32_t operands[4];
    double values[4];
    int64_t groups;
    int64_t window[3];
    int64_t stride[3];
    int64_t reserved[8]; /* zero */
} polytap_step;

/* ---- Layers ---- */

typedef enum polytap_operation {
    POLYTAP_CONV = 0,           /* input N x C x ..., weight K x C/groups x ..., bias K */
    POLYTAP_CONV_TRANSPOSE = 1, /* input N x C x ..., weight C x K/groups x ..., bias K */
    POLYTAP_MATMUL = 2,         /* weight (... x m x k) times input (... x k x n); no bias */

    /* The gradients of those layers' weights and biases. A run takes the same tensors the other way
     * round: it reads the input and, in place of the output, that output's gradient; and it writes
     * `weight` and, unless it is absent, `bias`. There are no steps. */
    POLYTAP_CONV_WEIGHT_GRADIENT = 3,
    POLYTAP_CONV_TRANSPOSE_WEIGHT_GRADIENT = 4,
    POLYTAP_MATMUL_WEIGHT_GRADIENT = 5
} polytap_operation;

/* How float32 tensors are multiplied. Sums are float32 in every mode. */
typedef enum polytap_math {
    POLYTAP_MATH_FP32 = 0, /* float32 accuracy, on tensor cores where they are faster */
    POLYTAP_MATH_FMA = 1,  /* the same over float32's whole range; no tensor cores */
    POLYTAP_MATH_TF32 = 2  /* operands may be rounded to 11 significant bits */
} polytap_math;

typedef enum polytap_padding_mode {
    POLYTAP_PAD_ZEROS = 0,
    POLYTAP_PAD_REFLECT = 1,
    POLYTAP_PAD_REPLICATE = 2,
    POLYTAP_PAD_CIRCULAR = 3
} polytap_padding_mode;

#define POLYTAP_MAX_STEPS 32 /* in each of a layer's two lists */

/* output = then(operation(pad(before(input)), weight) + bias), with PyTorch's semantics. Channels,
 * kernel sizes and the type are the tensors'. Per-axis arrays use their first `rank` entries. */
typedef struct polytap_layer {
    size_t struct_size;
    polytap_operation operation;
    polytap_math math;
    int32_t rank; /* spatial axes: 1, 2 or 3. A matmul reads only the math and the steps. */
    polytap_padding_mode padding_mode;
    int64_t groups;
    int64_t stride[3];
    int64_t dilation[3];
    int64_t padding[3]; /* at the start; negative crops an input, or extends a transpose's output */
    int64_t padding_end[3];
    int64_t output_padding[3];
    const polytap_step *before; /* pointwise steps */
    size_t before_count;
    const polytap_step *then; /* pointwise steps, at most one GroupNorm and at most one pool */
    size_t then_count;
} polytap_layer;

/* clang-format off */
#define POLYTAP_LAYER_INIT {sizeof(polytap_layer), POLYTAP_CONV, POLYTAP_MATH_FP32, 0, \
    POLYTAP_PAD_ZEROS, 1, {1, 1, 1}, {1, 1, 1}, {0, 0, 0}, {0, 0, 0}, {0, 0, 0}, NULL, 0, NULL, 0}
/* clang-format on */

/* ---- Devices ---- */

typedef enum polytap_device_kind { POLYTAP_CPU = 0, POLYTAP_CUDA = 1 } polytap_device_kind;

typedef struct polytap_device {
    polytap_device_kind kind;
    int32_t index;
} polytap_device;

/* Writes the device's name, cut to fit. POLYTAP_NO_DEVICE, and why, if polytap cannot run on it. */
POLYTAP_API polytap_status polytap_device_name(polytap_device device, char *name, size_t capacity);

/* For programs with no CUDA runtime of their own; polytap runs as well on memory from anywhere
 * else. polytap_copy() goes either way between the host and the device, and waits for the null
 * stream. */
POLYTAP_API polytap_status polytap_alloc(polytap_device device, size_t bytes, void **data);
POLYTAP_API void polytap_free(polytap_device device, void *data);
POLYTAP_API polytap_status polytap_copy(polytap_device device, void *to, const void *from,
                                        size_t bytes);

/* For programs with a thread pool of their own, whose spinning threads would compete with OpenMP's.
 * `run` calls task(data, i) for each i below `count`, on any threads and in any order, and returns
 * when all have returned. No task waits for another. */
typedef struct polytap_thread_pool {
    void (*run)(void *context, void (*task)(void *data, size_t i), void *data, size_t count);
    void *context;
} polytap_thread_pool;

/* The CPU work of this thread's later calls goes to the pool, in at most polytap_options.threads
 * tasks at a time. The pool is not copied. Null goes back to OpenMP. */
POLYTAP_API void polytap_use_thread_pool(const polytap_thread_pool *pool);

/* ---- Plans and jobs ---- */

typedef struct polytap_options {
    size_t struct_size;
    polytap_device device;
    int64_t threads; /* on a CPU; 0 takes OpenMP's default */
} polytap_options;

/* clang-format off */
#define POLYTAP_OPTIONS_INIT {sizeof(polytap_options), {POLYTAP_CPU, 0}, 0}
/* clang-format on */

typedef struct polytap_packed_weight polytap_packed_weight;

/* The input, weight, bias and output share one type; an operand has that type or float32. The
 * output overlaps nothing else, except that it may be the very tensor that a `then` step adds. */
typedef struct polytap_args {
    size_t struct_size;
    polytap_tensor input;
    polytap_tensor weight;
    polytap_tensor bias;
    polytap_tensor output;
    const polytap_tensor *operands;
    size_t operand_count;
    void *workspace; /* scratch on the device, aligned to 16 bytes; one for each run in flight */
    size_t workspace_size;
    const polytap_packed_weight *packed_weight; /* optional; only a run reads it */
} polytap_args;

/* clang-format off */
#define POLYTAP_NO_TENSOR {NULL, POLYTAP_FLOAT32, 0, {0}, {0}}
#define POLYTAP_ARGS_INIT {sizeof(polytap_args), POLYTAP_NO_TENSOR, POLYTAP_NO_TENSOR, \
    POLYTAP_NO_TENSOR, POLYTAP_NO_TENSOR, NULL, 0, NULL, 0, NULL}
/* clang-format on */

typedef struct polytap_plan polytap_plan;
typedef struct polytap_job polytap_job;

/* Copies the layer and its steps. With no options the plan is for the CPU. */
POLYTAP_API polytap_status polytap_plan_create(const polytap_layer *layer,
                                               const polytap_options *options, polytap_plan **plan);
POLYTAP_API void polytap_plan_destroy(polytap_plan *plan);

/* Checks the tensors against the layer, and compiles and loads whatever kernels are missing. Sets
 * args->workspace_size. An absent args->output is given its type, sizes and strides: channels-last
 * if a 2-D or 3-D input or weight is, else row-major.
 *
 * No data is read, and pointers may still be null; but a GPU job prepared with a null or 16-byte
 * aligned input, weight or output runs only on ones so aligned. The job may outlive the plan. */
POLYTAP_API polytap_status polytap_prepare(const polytap_plan *plan, polytap_args *args,
                                           polytap_job **job);
POLYTAP_API void polytap_job_destroy(polytap_job *job);

/* Runs on tensors shaped as those the job was prepared for. On a GPU `stream` is a CUstream or
 * cudaStream_t, and the call only launches kernels: it never compiles, allocates or waits, so a
 * CUDA graph can capture it. On a CPU `stream` is ignored and the result is there on return. */
POLYTAP_API polytap_status polytap_run(const polytap_job *job, const polytap_args *args,
                                       void *stream);

/* Writes how the job runs (phases, kernel, tiles, workspace) as lines of "topic: text", cut to fit.
 * They are for people: topics and wording follow the implementation. */
POLYTAP_API polytap_status polytap_job_explain(const polytap_job *job, char *text, size_t capacity);

/* The useful floating-point operations, and the bytes of input, weight and output. */
POLYTAP_API polytap_status polytap_job_cost(const polytap_job *job, double *flops, double *bytes);

/* ---- Frozen weights ----
 *
 * A run reads its weight afresh, and first rearranges a large one. If the values
 * will not change, that can be done once: pack the weight for each job that will use it, and pass
 * the result in polytap_args, beside the weight itself. Jobs that share a kernel share a copy. A
 * job that it was not packed for, or that has no use for it, runs as it would without. On a CPU,
 * a packed weight lets a layer use Winograd or overlap-save, unless its math is POLYTAP_MATH_FMA.
 */

POLYTAP_API polytap_status polytap_packed_weight_create(polytap_packed_weight **packed);
POLYTAP_API void polytap_packed_weight_destroy(polytap_packed_weight *packed);

/* May allocate device memory and wait for the stream. Other threads may run with `packed`
 * meanwhile. */
POLYTAP_API polytap_status polytap_pack_weight(polytap_packed_weight *packed,
                                               const polytap_job *job, const polytap_tensor *weight,
                                               void *stream);

/* ---- Networks ----
 *
 * Describe a graph of plain operations, in the order that they run, and finish it: polytap
 * simplifies it, computes all that depends only on constants, and fuses the rest into kernels. Then
 * prepare it for inputs of some size, and run that job as often as you like.
 *
 * One thread describes a network. Once finished, it and its jobs may be shared by any number. */

typedef struct polytap_network polytap_network;
typedef struct polytap_network_job polytap_network_job;

/* Stands for a tensor in a network: one that was added to it, or the result of a node. */
typedef int32_t polytap_value;

#define POLYTAP_MAX_NODES (1 << 18) /* in a network, counting its tensors */

/* The size of an input's axis that only polytap_network_prepare() learns. Such an axis never
 * broadcasts, even if it turns out to be 1. */
#define POLYTAP_ANY_SIZE (-1)

/* These may stand for a number in a node's `start`, `end`, `size` or `sizes`: the size of an axis
 * of the node's first input, or polytap_network_args.symbols[index]. */
#define POLYTAP_SIZE_OF_AXIS(axis) (INT64_MIN + 1 + (axis))
#define POLYTAP_SYMBOL(index) (INT64_MIN + 1 + POLYTAP_MAX_RANK + (index))

typedef enum polytap_role {
    POLYTAP_INPUT = 0,     /* given to each run; only its type, rank and sizes are read now */
    POLYTAP_PARAMETER = 1, /* an input of fixed sizes that holds weights, which may change */
    POLYTAP_CONSTANT = 2,  /* copied now, from the host or from the network's device */
    POLYTAP_BORROWED = 3   /* a constant on the device, which must outlast the network and jobs */
} polytap_role;

/* Each kind has PyTorch's semantics, and reads only the fields named here. Axes count from 0. */
typedef enum polytap_node_kind {
    /* (input, weight) or (input, weight, bias), as in a polytap_layer: math, padding_mode, groups,
     * stride, dilation, padding, padding_end and output_padding. */
    POLYTAP_NODE_CONV = 1,
    POLYTAP_NODE_CONV_TRANSPOSE = 2,

    /* (a, b): a (... x m x k) times b (... x k x n), with up to two batch axes; math. */
    POLYTAP_NODE_MATMUL = 3,

    /* (v), (v, a) or (v, a, b): a pointwise `step`, whose other parameters are values[0] for a and
     * values[1] for b. All broadcast by NumPy's rule. Mixed types give float32. */
    POLYTAP_NODE_POINTWISE = 4,
    POLYTAP_NODE_CAST = 5, /* to `dtype` */

    /* Along `axis`. PAD adds `start` and `end` cells, by padding_mode; POLYTAP_PAD_ZEROS fills them
     * with values[0]. SLICE is Python's [start:end:stride[0]], and INT64_MAX is the very end. */
    POLYTAP_NODE_PAD = 6,
    POLYTAP_NODE_SLICE = 7,
    POLYTAP_NODE_CONCATENATE = 8, /* any number of inputs of one type */

    /* Along `axis`, by `interpolation`, to `size` cells. A factor in values[0] is PyTorch's
     * scale_factor: it decides where the cells lie, and the size too if that is 0. */
    POLYTAP_NODE_UPSAMPLE = 9,

    POLYTAP_NODE_PERMUTE = 10, /* the result's axis i is axes[i]; axis_count is the input's rank */
    POLYTAP_NODE_RESHAPE = 11, /* to the first axis_count `sizes`, of which one may be -1 */
    POLYTAP_NODE_EXPAND = 12,  /* the same, by broadcasting; none is -1 */

    /* Of N x C x ...: window, stride, padding, padding_end and ceil_mode; for a maximum, dilation;
     * for an average, padding_counts. */
    POLYTAP_NODE_MAX_POOL = 13,
    POLYTAP_NODE_AVG_POOL = 14,

    /* Over the first axis_count `axes`, which are left with size 1. */
    POLYTAP_NODE_SUM = 15,
    POLYTAP_NODE_MEAN = 16,

    /* With epsilon in values[0]. A learned weight and bias are pointwise nodes after the norm. */
    POLYTAP_NODE_GROUP_NORM = 17, /* of N x C x ..., in `groups`; InstanceNorm has C of them */
    POLYTAP_NODE_LAYER_NORM = 18, /* over `axes` */
    POLYTAP_NODE_RMS_NORM = 19,   /* over `axes` */

    /* (input, the output's gradient) of a CONV with the same fields, whose kernel is `window`: the
     * gradient of its weight. That of a transposed convolution's weight is the same with the two
     * exchanged, and output_padding taken off padding_end. That of a bias is a SUM. */
    POLYTAP_NODE_CONV_WEIGHT_GRADIENT = 20,

    /* (queries, keys, values), each samples x heads x tokens x channels, with no mask; the scores
     * are scaled by values[0]. Only on Hopper GPUs, in 16 bits, and up to 512 channels. */
    POLYTAP_NODE_ATTENTION = 21
} polytap_node_kind;

typedef enum polytap_interpolation {
    POLYTAP_NEAREST = 0,
    POLYTAP_NEAREST_EXACT = 1,
    POLYTAP_LINEAR = 2,
    POLYTAP_LINEAR_ALIGN_CORNERS = 3
} polytap_interpolation;

typedef struct polytap_node {
    size_t struct_size;
    polytap_node_kind kind;
    const char *name; /* for messages and explanations; may be null */
    const polytap_value *inputs;
    size_t input_count;

    polytap_step_kind step;
    double values[2];
    polytap_dtype dtype;

    polytap_math math;
    polytap_padding_mode padding_mode;
    int64_t groups;
    int64_t window[3], stride[3], dilation[3]; /* by spatial axis */
    int64_t padding[3], padding_end[3], output_padding[3];
    int32_t ceil_mode, padding_counts; /* 0 or 1 */

    int32_t axis;
    int64_t start, end, size;
    polytap_interpolation interpolation;

    int32_t axis_count;
    int32_t axes[POLYTAP_MAX_RANK];
    int64_t sizes[POLYTAP_MAX_RANK];
} polytap_node;

/* clang-format off */
#define POLYTAP_NODE_INIT {sizeof(polytap_node), POLYTAP_NODE_CONV, NULL, NULL, 0, \
    POLYTAP_STEP_ADD, {0, 0}, POLYTAP_FLOAT32, POLYTAP_MATH_FP32, POLYTAP_PAD_ZEROS, 1, {1, 1, 1}, \
    {1, 1, 1}, {1, 1, 1}, {0, 0, 0}, {0, 0, 0}, {0, 0, 0}, 0, 0, 0, 0, 0, 0, POLYTAP_NEAREST, 0, \
    {0}, {0}}
/* clang-format on */

/* With no options the network is for the CPU. Its jobs may outlive it. */
POLYTAP_API polytap_status polytap_network_create(const polytap_options *options,
                                                  polytap_network **network);
POLYTAP_API void polytap_network_destroy(polytap_network *network);

/* A refused tensor, node or output leaves the network as it was. Inputs and parameters share one
 * numbering, in the order that they are added; so do outputs. A constant's values must be there
 * already, not still on their way through a stream. */
POLYTAP_API polytap_status polytap_network_add_tensor(polytap_network *network, polytap_role role,
                                                      const char *name,
                                                      const polytap_tensor *tensor,
                                                      polytap_value *value);
POLYTAP_API polytap_status polytap_network_add_node(polytap_network *network,
                                                    const polytap_node *node, polytap_value *value);
POLYTAP_API polytap_status polytap_network_add_output(polytap_network *network,
                                                      polytap_value value);

/* A value's type, rank and sizes, some of which may be POLYTAP_ANY_SIZE. Only before finishing. */
POLYTAP_API polytap_status polytap_network_describe(const polytap_network *network,
                                                    polytap_value value, polytap_tensor *shape);

/* Ends the description. It may compile, allocate and wait for the device. */
POLYTAP_API polytap_status polytap_network_finish(polytap_network *network);

/* As an output's rank, for polytap_network_prepare(): it is absent, and gets the strides that it
 * would have had inside the network. That suits a value that only another network will read. */
#define POLYTAP_ANY_LAYOUT (-1)

/* No output overlaps an input, another output or the workspace. */
typedef struct polytap_network_args {
    size_t struct_size;
    const polytap_tensor *inputs;
    size_t input_count;
    polytap_tensor *outputs;
    size_t output_count;
    const int64_t *symbols; /* only polytap_network_prepare() reads them */
    size_t symbol_count;
    void *workspace; /* scratch on the device, aligned to 16 bytes; one for each run in flight */
    size_t workspace_size;
} polytap_network_args;

/* clang-format off */
#define POLYTAP_NETWORK_ARGS_INIT {sizeof(polytap_network_args), NULL, 0, NULL, 0, NULL, 0, NULL, 0}
/* clang-format on */

/* As polytap_prepare(): it describes each absent output, sets args->workspace_size, and has the
 * same rule on alignment. Missing kernels are compiled side by side, and constant weights are
 * packed for them; a size that needs neither takes microseconds a node. */
POLYTAP_API polytap_status polytap_network_prepare(const polytap_network *network,
                                                   polytap_network_args *args,
                                                   polytap_network_job **job);
POLYTAP_API void polytap_network_job_destroy(polytap_network_job *job);

/* As polytap_run(). On a GPU, a job that runs on the same memory again and again records a CUDA
 * graph of its own and replays it, unless the caller is capturing one. */
POLYTAP_API polytap_status polytap_network_run(const polytap_network_job *job,
                                               const polytap_network_args *args, void *stream);

/* Writes, for people, each kernel with the nodes that it fuses and its layouts, and the workspace.
 * The text is cut to fit; *length, if not null, gets that of the whole. */
POLYTAP_API polytap_status polytap_network_explain(const polytap_network_job *job, char *text,
                                                   size_t capacity, size_t *length);

/* ---- Streams ----
 *
 * A stream runs a network on signals that arrive in chunks. Each of its slots follows one signal,
 * and each row of a chunk continues one slot. A chunk of n frames gives n * ratio outputs. A slot's
 * outputs and its flush, joined, less the first `delay`, are the network's for the whole signal.
 *
 * Calls that name the same slot must be in order, on the host and on the device. Any others may
 * come from different threads and CUDA streams. */

typedef struct polytap_stream polytap_stream;
typedef struct polytap_stream_job polytap_stream_job;

/* The network has one input, with the batch first, and one output. The batch and time are both
 * POLYTAP_ANY_SIZE. */
typedef struct polytap_stream_options {
    size_t struct_size;
    int64_t slots;
    int32_t time_axis;               /* of the input; -1 is the last */
    int64_t sizes[POLYTAP_MAX_RANK]; /* of the input's other axes, where it has POLYTAP_ANY_SIZE */
    int64_t
        frame; /* a frame is this many cells of the input, or a multiple that fits the strides */

    /* If the network has symbols: writes the first `count` for an input of this batch and length,
     * and returns 0. Only polytap_stream_create() calls it. */
    int (*symbols)(void *context, int64_t batch, int64_t length, int64_t *symbols, size_t count);
    void *context;
} polytap_stream_options;

typedef struct polytap_stream_info {
    size_t struct_size;
    int64_t frame, ratio; /* a frame's cells in the input and in the output */
    int64_t delay, tail;  /* outputs: the zeros that a signal starts with, and those of a flush */
    int64_t first_chunk;  /* the fewest frames to start with; over 1 only for reflect padding */
    int32_t batch_axis, time_axis; /* of the output */
    size_t state_bytes;            /* on the device, for all the slots */
} polytap_stream_info;

/* Distinct slots. The host refuses a bad list. Of a list on a GPU, a row with a repeated slot or
 * one out of range changes no slot, and gives NaN wherever its output depends on a history. */
typedef struct polytap_slots {
    const int64_t *numbers; /* null for 0, 1, 2 ... */
    int64_t count;
    int32_t on_device; /* then they are read when the kernels run */
} polytap_slots;

typedef struct polytap_stream_args {
    size_t struct_size;
    polytap_tensor input; /* a row for each slot; absent for a flush, which also resets them */
    polytap_tensor output;
    polytap_slots slots; /* polytap_stream_prepare() reads only the count */
    void *workspace; /* scratch on the device, aligned to 16 bytes; one for each run in flight */
    size_t workspace_size;
} polytap_stream_args;

/* clang-format off */
#define POLYTAP_STREAM_OPTIONS_INIT {sizeof(polytap_stream_options), 1, -1, {0}, 1, NULL, NULL}
#define POLYTAP_STREAM_INFO_INIT {sizeof(polytap_stream_info), 0, 0, 0, 0, 0, 0, 0, 0}
#define POLYTAP_STREAM_ARGS_INIT {sizeof(polytap_stream_args), POLYTAP_NO_TENSOR, \
    POLYTAP_NO_TENSOR, {NULL, 1, 0}, NULL, 0}
/* clang-format on */

/* The network is finished. POLYTAP_UNSUPPORTED names a node that cannot stream. Every slot starts
 * fresh. A stream may outlive its network, and a job its stream. */
POLYTAP_API polytap_status polytap_stream_create(const polytap_network *network,
                                                 const polytap_stream_options *options,
                                                 polytap_stream **stream);
POLYTAP_API void polytap_stream_destroy(polytap_stream *stream);
POLYTAP_API polytap_status polytap_stream_query(const polytap_stream *stream,
                                                polytap_stream_info *info);

/* As for a network's job. It serves any slots, at any ages. A refused run changes none. */
POLYTAP_API polytap_status polytap_stream_prepare(polytap_stream *stream, polytap_stream_args *args,
                                                  polytap_stream_job **job);
POLYTAP_API void polytap_stream_job_destroy(polytap_stream_job *job);
POLYTAP_API polytap_status polytap_stream_run(const polytap_stream_job *job,
                                              const polytap_stream_args *args, void *cuda_stream);
POLYTAP_API polytap_status polytap_stream_explain(const polytap_stream_job *job, char *text,
                                                  size_t capacity, size_t *length);

/* Drops the slots' signals, so that they start afresh. Like a run, it only launches a kernel. */
POLYTAP_API polytap_status polytap_stream_reset(polytap_stream *stream, polytap_slots slots,
                                                void *cuda_stream);

/* ---- Layer text ---- */

typedef struct polytap_workload polytap_workload;

/* Reads one line such as "up: conv_transpose input=8x512x861 out=256 kernel=16 stride=8 bias". A
 * blank line or a comment succeeds, with *workload null. */
POLYTAP_API polytap_status polytap_workload_parse(const char *line, polytap_dtype dtype,
                                                  polytap_workload **workload);
POLYTAP_API void polytap_workload_destroy(polytap_workload *workload);

/* The name is "" if the line gave none. The layer and the args are copied into structs that started
 * from their _INIT macros; the tensors have no data, and the output is absent. The name, the steps
 * and the operands live as long as the workload. */
POLYTAP_API const char *polytap_workload_name(const polytap_workload *workload);
POLYTAP_API polytap_status polytap_workload_describe(const polytap_workload *workload,
                                                     polytap_layer *layer, polytap_args *args);

/* ---- The disk cache of compiled kernels ---- */

typedef struct polytap_cache_info {
    size_t struct_size;
    char directory[4096]; /* "" if there is nowhere to keep one */
    uint64_t entries;
    uint64_t bytes;
    uint64_t limit_bytes;
} polytap_cache_info;

/* clang-format off */
#define POLYTAP_CACHE_INFO_INIT {sizeof(polytap_cache_info), "", 0, 0, 0}
/* clang-format on */

POLYTAP_API polytap_status polytap_cache_query(polytap_cache_info *info);
POLYTAP_API polytap_status polytap_cache_clear(void);

#ifdef __cplusplus
}
#endif
#endif
