/* A small HiFi-GAN as a network: mel frames in, a waveform out. Its weights are random, so it
 * hisses.
 *
 * The model is written as plain operations, one call each. polytap then fuses every activation,
 * residual and mean into one of the 28 convolutions. */
#include <polytap.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { MELS = 80, FRAMES = 50, WIDTH = 64 };

static void check(polytap_status status) {
    if (status == POLYTAP_OK) return;
    fprintf(stderr, "%s\n", polytap_error_message());
    exit(EXIT_FAILURE);
}

/* Where a real program would read a file. */
static float *noise(int64_t count, float amplitude) {
    static uint32_t state = 1;
    float *values = malloc((size_t)count * sizeof *values);
    if (!values) exit(EXIT_FAILURE);
    for (int64_t i = 0; i < count; i++) {
        state = state * 1664525 + 1013904223;
        values[i] = amplitude * ((float)state / 0x1p31F - 1);
    }
    return values;
}

/* ---- Operations ---- */

static polytap_value add_node(polytap_network *net, polytap_node node, size_t count,
                              const polytap_value *inputs) {
    node.inputs = inputs;
    node.input_count = count;
    polytap_value result;
    check(polytap_network_add_node(net, &node, &result));
    return result;
}

/* The network copies a constant, so ours can go at once. */
static polytap_value weight(polytap_network *net, int64_t rows, int64_t columns, int64_t kernel) {
    float *values = noise(rows * columns * kernel, 1 / sqrtf((float)(columns * kernel)));
    const polytap_tensor tensor =
        polytap_dense_tensor(values, POLYTAP_FLOAT32, 3, (int64_t[]){rows, columns, kernel});
    polytap_value result;
    check(polytap_network_add_tensor(net, POLYTAP_CONSTANT, NULL, &tensor, &result));
    free(values);
    return result;
}

static int64_t channels(const polytap_network *net, polytap_value x) {
    polytap_tensor shape;
    check(polytap_network_describe(net, x, &shape));
    return shape.sizes[1];
}

/* Keeps the length. */
static polytap_value conv(polytap_network *net, polytap_value x, int64_t out, int64_t kernel,
                          int64_t dilation) {
    polytap_node node = POLYTAP_NODE_INIT;
    node.kind = POLYTAP_NODE_CONV;
    node.dilation[0] = dilation;
    node.padding[0] = node.padding_end[0] = dilation * (kernel - 1) / 2;
    return add_node(net, node, 2, (polytap_value[]){x, weight(net, out, channels(net, x), kernel)});
}

/* Multiplies the length by `rate`, and halves the channels. */
static polytap_value upsample(polytap_network *net, polytap_value x, int64_t rate) {
    const int64_t in = channels(net, x);
    polytap_node node = POLYTAP_NODE_INIT;
    node.kind = POLYTAP_NODE_CONV_TRANSPOSE;
    node.stride[0] = rate;
    node.padding[0] = node.padding_end[0] = rate / 2;
    return add_node(net, node, 2, (polytap_value[]){x, weight(net, in, in / 2, 2 * rate)});
}

static polytap_value step(polytap_network *net, polytap_step_kind kind, polytap_value x, double a) {
    polytap_node node = POLYTAP_NODE_INIT;
    node.kind = POLYTAP_NODE_POINTWISE;
    node.step = kind;
    node.values[0] = a;
    return add_node(net, node, 1, &x);
}

static polytap_value leaky_relu(polytap_network *net, polytap_value x) {
    return step(net, POLYTAP_STEP_LEAKY_RELU, x, 0.1);
}

static polytap_value add(polytap_network *net, polytap_value x, polytap_value y) {
    polytap_node node = POLYTAP_NODE_INIT;
    node.kind = POLYTAP_NODE_POINTWISE;
    node.step = POLYTAP_STEP_ADD;
    return add_node(net, node, 2, (polytap_value[]){x, y});
}

/* ---- The model ---- */

static polytap_value residual_block(polytap_network *net, polytap_value x, int64_t kernel) {
    const int64_t width = channels(net, x);
    for (int64_t dilation = 1; dilation <= 5; dilation += 2) {
        const polytap_value h = conv(net, leaky_relu(net, x), width, kernel, dilation);
        x = add(net, x, conv(net, leaky_relu(net, h), width, kernel, 1));
    }
    return x;
}

static polytap_value vocoder(polytap_network *net, polytap_value mel) {
    polytap_value x = conv(net, mel, WIDTH, 7, 1);
    for (int stage = 0; stage < 2; stage++) {
        x = upsample(net, leaky_relu(net, x), 16);
        const polytap_value narrow = residual_block(net, x, 3), wide = residual_block(net, x, 7);
        x = step(net, POLYTAP_STEP_MULTIPLY, add(net, narrow, wide), 0.5);
    }
    return step(net, POLYTAP_STEP_TANH, conv(net, leaky_relu(net, x), 1, 7, 1), 0);
}

int main(void) {
    polytap_options options = POLYTAP_OPTIONS_INIT;
    const polytap_device gpu = {POLYTAP_CUDA, 0};
    if (polytap_device_name(gpu, NULL, 0) == POLYTAP_OK) options.device = gpu;
    const polytap_device device = options.device;

    /* Once for a model, whatever the length. */
    polytap_network *net;
    polytap_value input;
    polytap_tensor mel =
        polytap_dense_tensor(NULL, POLYTAP_FLOAT32, 3, (int64_t[]){1, MELS, POLYTAP_ANY_SIZE});
    check(polytap_network_create(&options, &net));
    check(polytap_network_add_tensor(net, POLYTAP_INPUT, "mel", &mel, &input));
    check(polytap_network_add_output(net, vocoder(net, input)));
    check(polytap_network_finish(net));

    /* Once for a length: this describes the waveform, and sizes the workspace. */
    mel = polytap_dense_tensor(NULL, POLYTAP_FLOAT32, 3, (int64_t[]){1, MELS, FRAMES});
    polytap_tensor wave = POLYTAP_NO_TENSOR;
    polytap_network_args args = POLYTAP_NETWORK_ARGS_INIT;
    args.inputs = &mel, args.input_count = 1;
    args.outputs = &wave, args.output_count = 1;
    polytap_network_job *job;
    check(polytap_network_prepare(net, &args, &job));
    check(polytap_alloc(device, polytap_tensor_bytes(&mel), &mel.data));
    check(polytap_alloc(device, polytap_tensor_bytes(&wave), &wave.data));
    check(polytap_alloc(device, args.workspace_size, &args.workspace));

    /* As often as you like: one call runs the whole model. */
    const int64_t samples = wave.sizes[2];
    float *frames = noise((int64_t)MELS * FRAMES, 4), *audio = noise(samples, 0), peak = 0;
    check(polytap_copy(device, mel.data, frames, polytap_tensor_bytes(&mel)));
    check(polytap_network_run(job, &args, NULL));
    check(polytap_copy(device, audio, wave.data, polytap_tensor_bytes(&wave)));

    static char explanation[1 << 14];
    check(polytap_network_explain(job, explanation, sizeof explanation, NULL));
    for (int64_t i = 0; i < samples; i++) peak = fmaxf(peak, fabsf(audio[i]));
    printf("%s%lld samples, with a peak of %.3f\n", explanation, (long long)samples, peak);

    free(frames);
    free(audio);
    polytap_free(device, mel.data);
    polytap_free(device, wave.data);
    polytap_free(device, args.workspace);
    polytap_network_job_destroy(job);
    polytap_network_destroy(net);
    return EXIT_SUCCESS;
}
