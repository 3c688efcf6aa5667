/* A small HiFi-GAN as a network: mel frames in, a waveform out. Its weights are random, so it
 * hisses.
 *
 * The model is written as plain operations, one call each. polytap then fuses every activation,
 * residual and mean into one of the 28 convolutions. */
#ifndef VOCODER_H
#define VOCODER_H

#include <polytap.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { MELS = 80, WIDTH = 64, FIRST_SEED = 1 };
static uint32_t seed = FIRST_SEED;

static void check(polytap_status status) {
    if (status == POLYTAP_OK) return;
    fprintf(stderr, "%s\n", polytap_error_message());
    exit(EXIT_FAILURE);
}

/* Where a real program would read a file. */
static float *noise(int64_t count, float amplitude) {
    float *values = malloc((size_t)count * sizeof *values);
    if (!values) exit(EXIT_FAILURE);
    for (int64_t i = 0; i < count; i++) {
        seed = seed * 1664525 + 1013904223;
        values[i] = amplitude * ((float)seed / 0x1p31F - 1);
    }
    return values;
}

static float *random_weight(int64_t rows, int64_t columns, int64_t kernel) {
    return noise(rows * columns * kernel, 1 / sqrtf((float)(columns * kernel)));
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
    float *values = random_weight(rows, columns, kernel);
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

static polytap_device best_device(void) {
    const polytap_device cpu = {POLYTAP_CPU, 0}, gpu = {POLYTAP_CUDA, 0};
    return polytap_device_name(gpu, NULL, 0) == POLYTAP_OK ? gpu : cpu;
}

/* Once for a model, whatever the batch and the length. */
static polytap_network *make_vocoder(polytap_device device) {
    polytap_options options = POLYTAP_OPTIONS_INIT;
    options.device = device;
    const int64_t sizes[] = {POLYTAP_ANY_SIZE, MELS, POLYTAP_ANY_SIZE};
    const polytap_tensor mel = polytap_dense_tensor(NULL, POLYTAP_FLOAT32, 3, sizes);
    polytap_network *net;
    polytap_value input;
    check(polytap_network_create(&options, &net));
    check(polytap_network_add_tensor(net, POLYTAP_INPUT, "mel", &mel, &input));
    check(polytap_network_add_output(net, vocoder(net, input)));
    check(polytap_network_finish(net));
    return net;
}

#endif
