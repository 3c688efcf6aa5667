/* The passes of real models, at their real sizes. */
#include "core/arithmetic.h"
#include "pass_case.h"

enum layout { NCHW, LAST, PITCHED }; /* row-major; channels-last; row-major with rows padded to 8 */

enum recipe {
    COPY,
    ADD_RELU,
    SNAKE,
    GATE,
    NORMALISE,
    RESCALE_PIXELS,
    REFLECT,
    PAD_FRAMES,
    NEAREST,
    LINEAR_ADD,
    MAX_POOL,
    MEAN_OF_PIXELS,
    GROUP_MOMENTS,
    CHANNEL_MOMENTS,
    CHANNEL_RMS
};

static const struct model {
    const char *name;
    enum recipe recipe;
    enum layout from, to;
    shape input;
    int64_t groups;
    bool float32;
} models[] = {
#define BOTH(name, recipe, ...)                                                                    \
    {name, recipe, NCHW, NCHW, __VA_ARGS__}, {                                                     \
        name ", channels-last", recipe, LAST, LAST, __VA_ARGS__                                    \
    }
    {"copy", COPY, NCHW, NCHW, {4, {1, 256, 512, 512}}, 0, false},
    {"to channels-last", COPY, NCHW, LAST, {4, {1, 256, 512, 512}}, 0, false},
    {"from channels-last", COPY, LAST, NCHW, {4, {1, 256, 512, 512}}, 0, false},
    {"float32 to channels-last", COPY, NCHW, LAST, {4, {1, 128, 512, 512}}, 0, true},
    {"an image to channels-last", COPY, NCHW, LAST, {4, {256, 3, 224, 224}}, 0, false},
    {"odd rows to channels-last", COPY, NCHW, LAST, {3, {4, 512, 27553}}, 0, false},
    {"odd rows to a pitch", COPY, NCHW, PITCHED, {3, {4, 512, 27553}}, 0, false},
    {"residual and ReLU", ADD_RELU, LAST, LAST, {4, {64, 256, 56, 56}}, 0, false},
    {"residual and ReLU, float32", ADD_RELU, NCHW, NCHW, {4, {32, 256, 56, 56}}, 0, true},
    {"Snake, odd rows", SNAKE, NCHW, NCHW, {3, {4, 512, 27553}}, 0, false},
    {"Snake, pitched rows", SNAKE, PITCHED, PITCHED, {3, {4, 512, 27553}}, 0, false},
    {"tanh and sigmoid gate", GATE, NCHW, NCHW, {3, {16, 192, 16000}}, 0, false},
    BOTH("norm and SiLU", NORMALISE, {4, {2, 128, 512, 512}}, 0, false),
    BOTH("RMS norm's scale and SiLU", RESCALE_PIXELS, {5, {1, 96, 2, 480, 832}}, 0, false),
    {"reflect", REFLECT, NCHW, NCHW, {3, {16, 64, 60000}}, 0, false},
    BOTH("causal frames", PAD_FRAMES, {5, {1, 96, 2, 240, 832}}, 0, false),
    BOTH("nearest x2", NEAREST, {4, {1, 512, 192, 192}}, 0, false),
    BOTH("trilinear x2 and skip", LINEAR_ADD, {5, {1, 16, 56, 112, 72}}, 0, false),
    BOTH("3x3 max-pool", MAX_POOL, {4, {64, 64, 112, 112}}, 0, false),
    BOTH("mean of 7x7", MEAN_OF_PIXELS, {4, {512, 2048, 7, 7}}, 0, false),
    BOTH("moments of 32 groups", GROUP_MOMENTS, {4, {1, 128, 768, 768}}, 32, false),
    BOTH("moments of 8 groups", GROUP_MOMENTS, {5, {1, 16, 144, 224, 144}}, 8, false),
    BOTH("moments of instances", GROUP_MOMENTS, {5, {2, 32, 64, 128, 128}}, 32, true),
    BOTH("moments of 96 channels", CHANNEL_MOMENTS, {4, {256, 96, 56, 56}}, 0, false),
    BOTH("RMS of 96 channels", CHANNEL_RMS, {5, {1, 96, 2, 480, 832}}, 0, false),
};

static polytap_tensor tensor_in(enum layout layout, polytap_dtype dtype, shape extent) {
    int order[POLYTAP_MAX_RANK] = {1};
    for (int i = layout == LAST, a = extent.rank - 1; a >= 0; a--)
        if (layout != LAST || a != 1) order[i++] = a;
    return laid_out(dtype, extent, order, layout == PITCHED ? 8 : 1);
}

/* With size 1 on the axes whose bits are not in `kept`. */
static shape only(shape extent, unsigned kept) {
    for (int a = 0; a < extent.rank; a++) extent.sizes[a] = kept >> a & 1 ? extent.sizes[a] : 1;
    return extent;
}

static void add_plain(pass_case *test, bool before, polytap_step_kind kind, double value) {
    add_pass_step(test, before, (polytap_step){kind, .values = {value}});
}

static void add_with(pass_case *test, polytap_step_kind kind, polytap_tensor operand) {
    polytap_step step = {kind, .operand_count = kind == POLYTAP_STEP_SNAKE ? 2 : 1};
    for (int i = 0; i < step.operand_count; i++) step.operands[i] = add_pass_operand(test, operand);
    add_pass_step(test, false, step);
}

/* Returns the output's shape. */
static shape set_operation(enum recipe recipe, shape out, pt_pass *pass) {
    for (int a = 2; a < out.rank; a++) {
        pt_pass_axis *axis = &pass->axes[a];
        if (recipe == NEAREST || recipe == LINEAR_ADD) {
            *axis = (pt_pass_axis){PT_AXIS_UPSAMPLED, .scale = 0.5F,
                                   .interpolation =
                                       recipe == NEAREST ? POLYTAP_NEAREST : POLYTAP_LINEAR};
            out.sizes[a] *= 2;
        } else if (recipe == MAX_POOL) {
            *axis = (pt_pass_axis){
                .padding = 1, .padding_end = 1, .window = 3, .stride = 2, .dilation = 1};
            out.sizes[a] = (out.sizes[a] + 1) / 2;
        } else if (a == 2 && (recipe == REFLECT || recipe == PAD_FRAMES)) {
            *axis = (pt_pass_axis){PT_AXIS_PADDED, 2,
                                   .padding_mode =
                                       recipe == REFLECT ? POLYTAP_PAD_REFLECT : POLYTAP_PAD_ZEROS};
            out.sizes[a] += 2;
        }
    }
    pass->kind = recipe == MAX_POOL                                  ? PT_PASS_MAX_POOL
                 : recipe == MEAN_OF_PIXELS || recipe == CHANNEL_RMS ? PT_PASS_MEAN
                 : recipe >= GROUP_MOMENTS                           ? PT_PASS_MOMENTS
                                                                     : PT_PASS_MAP;
    return recipe >= CHANNEL_MOMENTS  ? only(out, ~2U)
           : recipe >= MEAN_OF_PIXELS ? only(out, 3)
                                      : out;
}

static void add_steps(enum recipe recipe, pass_case *test) {
    const polytap_tensor output = test->tensors[PASS_OUTPUT];
    const shape out = shape_of(&output);
    const polytap_tensor channels = tensor_in(NCHW, output.dtype, only(out, 2));
    if (recipe == ADD_RELU || recipe == LINEAR_ADD) add_with(test, POLYTAP_STEP_ADD, output);
    if (recipe == ADD_RELU) add_plain(test, false, POLYTAP_STEP_RELU, 0);
    if (recipe == SNAKE) add_with(test, POLYTAP_STEP_SNAKE, channels);
    if (recipe == GATE) {
        add_plain(test, false, POLYTAP_STEP_TANH, 0);
        add_with(test, POLYTAP_STEP_GLU, output);
    } else if (recipe == NORMALISE || recipe == RESCALE_PIXELS) {
        const polytap_tensor moments =
            tensor_in(NCHW, POLYTAP_FLOAT32, only(out, recipe == NORMALISE ? 3 : ~2U));
        add_with(test, POLYTAP_STEP_MULTIPLY, moments);
        if (recipe == NORMALISE) add_with(test, POLYTAP_STEP_ADD, moments);
        else add_with(test, POLYTAP_STEP_MULTIPLY, channels);
        add_plain(test, false, POLYTAP_STEP_SILU, 0);
    } else if (recipe == CHANNEL_RMS) {
        add_plain(test, true, POLYTAP_STEP_SQUARE, 0);
        add_plain(test, false, POLYTAP_STEP_SQRT, 0);
        add_plain(test, false, POLYTAP_STEP_DIVIDE_INTO, 1);
    }
}

static void split_channels(polytap_tensor *tensor, int64_t groups) {
    for (int a = tensor->rank++; a > 1; a--) {
        tensor->sizes[a] = tensor->sizes[a - 1];
        tensor->strides[a] = tensor->strides[a - 1];
    }
    tensor->sizes[1] = groups;
    tensor->strides[1] *= tensor->sizes[2] /= groups;
}

bool model_pass(int index, int64_t shrink, int64_t longer, pass_case *test) {
    if (index >= PT_COUNT(models)) return false;
    const struct model *model = &models[index];
    shape in = model->input;
    /* Sizes keep their remainders by 8, and so rows keep their alignment. */
    for (int a = 0; a < in.rank; a++)
        if (a != 1) in.sizes[a] = in.sizes[a] % 8 + pt_ceil_div(in.sizes[a] / 8, shrink) * 8;
    in.sizes[in.rank - 1] += longer;
    *test = (pass_case){.name = model->name, .pass = {.epsilon = 1e-5F}, .seed = (uint64_t)index};
    const polytap_dtype dtype = model->float32 ? POLYTAP_FLOAT32 : POLYTAP_BFLOAT16;
    polytap_tensor *input = &test->tensors[PASS_INPUT];
    *input = tensor_in(model->from, dtype, in);
    if (model->groups) split_channels(input, model->groups);
    const shape out = set_operation(model->recipe, shape_of(input), &test->pass);
    test->tensors[PASS_OUTPUT] = model->recipe >= GROUP_MOMENTS
                                     ? tensor_in(NCHW, POLYTAP_FLOAT32, out)
                                     : tensor_in(model->to, dtype, out);
    add_steps(model->recipe, test);
    if (test->pass.kind == PT_PASS_MOMENTS) test->pass.second_output = shape_volume(out);
    if (test->pass.kind == PT_PASS_MOMENTS && model->float32) test->data = PASS_LARGE_MEAN;
    return true;
}

/* For each of a ResNet's weights: a BatchNorm's gain, the weight's norms, and the weight scaled. */
int weight_passes(int64_t shrink, pass_case *tests, int capacity) {
    int count = 0;
    for (int layer = 0; layer < 52 && count + 3 <= capacity; layer++) {
        const int64_t width = pt_ceil_div(64 << layer / 13, shrink), taps = layer % 3 == 1 ? 3 : 1;
        const shape extent = {
            4, {layer % 3 == 2 ? 4 * width : width, layer % 3 ? width : 4 * width, taps, taps}};
        const polytap_tensor weight = tensor_in(NCHW, POLYTAP_FLOAT32, extent);
        const polytap_tensor gain = tensor_in(NCHW, POLYTAP_FLOAT32, only(extent, 1));
        pass_case *test = &tests[count];
        for (int i = 0; i < 3; i++)
            test[i] = (pass_case){
                .name = "weights", .tensors = {i ? weight : gain, gain}, .seed = (uint64_t)count++};
        add_plain(&test[0], false, POLYTAP_STEP_EXP, 0);
        add_with(&test[0], POLYTAP_STEP_DIVIDE_INTO, gain);
        test[1].pass.kind = PT_PASS_SUM;
        add_plain(&test[1], true, POLYTAP_STEP_SQUARE, 0);
        add_plain(&test[1], false, POLYTAP_STEP_SQRT, 0);
        test[2].tensors[PASS_OUTPUT] = tensor_in(NCHW, POLYTAP_BFLOAT16, extent);
        add_with(&test[2], POLYTAP_STEP_MULTIPLY, gain);
    }
    return count;
}
