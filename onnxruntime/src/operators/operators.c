#include "operators.h"

#define WINDOW "auto_pad dilations kernel_shape pads strides "
#define REDUCTION "axes keepdims noop_with_empty_axes "
#define RESIZE                                                                                     \
    "antialias coordinate_transformation_mode cubic_coeff_a exclude_outside extrapolation_value "  \
    "keep_aspect_ratio_policy mode nearest_mode "

static const ep_operator operators[] = {
    {"Conv", 1, 22, "f", WINDOW "group ", ep_conv, ep_accepts_conv, 0},
    {"ConvTranspose", 1, 22, "f", WINDOW "group output_padding output_shape ", ep_conv_transpose,
     ep_accepts_conv, 0},
    {"MaxPool", 1, 22, "f", WINDOW "ceil_mode storage_order ", ep_max_pool, ep_accepts_pool, 0},
    {"AveragePool", 7, 22, "f", WINDOW "ceil_mode count_include_pad ", ep_average_pool,
     ep_accepts_pool, 0},

    {"Add", 7, 14, "f", "", ep_binary, NULL, POLYTAP_STEP_ADD},
    {"Sub", 7, 14, "f", "", ep_binary, NULL, POLYTAP_STEP_SUBTRACT},
    {"Mul", 7, 14, "f", "", ep_binary, NULL, POLYTAP_STEP_MULTIPLY},
    {"Div", 7, 14, "f", "", ep_binary, NULL, POLYTAP_STEP_DIVIDE},
    {"Pow", 7, 15, "f", "", ep_unary, ep_accepts_pow, POLYTAP_STEP_SQUARE},
    {"Abs", 6, 13, "f", "", ep_unary, NULL, POLYTAP_STEP_ABS},
    {"Sqrt", 6, 13, "f", "", ep_unary, NULL, POLYTAP_STEP_SQRT},
    {"Exp", 6, 13, "f", "", ep_unary, NULL, POLYTAP_STEP_EXP},
    {"Sin", 7, 22, "f", "", ep_unary, NULL, POLYTAP_STEP_SIN},
    {"Relu", 6, 14, "f", "", ep_unary, NULL, POLYTAP_STEP_RELU},
    {"LeakyRelu", 6, 16, "f", "alpha ", ep_unary, NULL, POLYTAP_STEP_LEAKY_RELU},
    {"Elu", 6, 22, "f", "alpha ", ep_unary, NULL, POLYTAP_STEP_ELU},
    {"Sigmoid", 6, 13, "f", "", ep_unary, NULL, POLYTAP_STEP_SIGMOID},
    {"Tanh", 6, 13, "f", "", ep_unary, NULL, POLYTAP_STEP_TANH},
    {"Mish", 18, 22, "f", "", ep_unary, NULL, POLYTAP_STEP_MISH},
    {"HardSwish", 14, 22, "f", "", ep_unary, NULL, POLYTAP_STEP_HARDSWISH},
    {"Neg", 6, 13, "f", "", ep_negate, NULL, 0},
    {"Reciprocal", 6, 13, "f", "", ep_reciprocal, NULL, 0},
    {"PRelu", 7, 16, "f", "", ep_prelu, NULL, 0},
    {"Gelu", 20, 20, "f", "approximate ", ep_gelu, ep_accepts_gelu, 0},
    {"HardSigmoid", 6, 22, "f", "alpha beta ", ep_hard_sigmoid, NULL, 0},
    {"Clip", 11, 13, "f", "", ep_clip, NULL, 0},

    {"ReduceMean", 1, 18, "fi", REDUCTION, ep_reduce_mean, NULL, 0},
    {"ReduceSum", 1, 13, "fi", REDUCTION, ep_reduce_sum, NULL, 0},
    {"GlobalAveragePool", 1, 22, "f", "", ep_global_average_pool, NULL, 0},
    {"InstanceNormalization", 6, 22, "f", "epsilon ", ep_instance_norm, NULL, 0},
    {"LayerNormalization", 17, 17, "f", "axis epsilon stash_type ", ep_layer_norm,
     ep_accepts_layer_norm, 0},
    {"BatchNormalization", 9, 15, "f", "epsilon momentum training_mode ", ep_batch_norm,
     ep_accepts_batch_norm, 0},

    {"Identity", 1, 25, "f", "", ep_identity, NULL, 0},
    {"Shape", 1, 25, "f", "start ", ep_shape, ep_accepts_shape, 0},
    {"ConstantOfShape", 9, 25, "i", "value ", ep_constant_of_shape, NULL, 0},
    {"Reshape", 5, 25, "fi", "allowzero ", ep_reshape, NULL, 0},
    {"Squeeze", 1, 25, "fi", "axes ", ep_squeeze, NULL, 0},
    {"Unsqueeze", 1, 25, "fi", "axes ", ep_unsqueeze, NULL, 0},
    {"Transpose", 1, 25, "f", "perm ", ep_transpose, NULL, 0},
    {"Expand", 8, 13, "fi", "", ep_expand, NULL, 0},

    {"Pad", 2, 25, "fifi", "mode pads value ", ep_pad, ep_accepts_pad, 0},
    {"Slice", 1, 13, "fi", "axes ends starts ", ep_slice, NULL, 0},
    {"Split", 2, 18, "fi", "axis num_outputs split ", ep_split, ep_accepts_split, 0},
    {"Concat", 4, 13, "f", "axis ", ep_concat, NULL, 0},
    {"Resize", 11, 19, "fffi", RESIZE, ep_resize, ep_accepts_resize, 0},
};

const ep_operator *ep_find_operator(const char *type, int version) {
    for (const ep_operator *op = operators; op < operators + EP_COUNT(operators); op++)
        if (strcmp(op->type, type) == 0)
            return version >= op->first_version && version <= op->last_version ? op : NULL;
    return NULL;
}

bool ep_knows_attribute(const ep_operator *op, const char *name) {
    const size_t length = strlen(name);
    for (const char *known = op->attributes; *known; known = strchr(known, ' ') + 1)
        if (strncmp(known, name, length) == 0 && known[length] == ' ') return true;
    return false;
}

static bool has_type(const ep_value *value, char letter) {
    if (letter == 'f') return value->type == ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT;
    return value->type == ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64 ||
           value->type == ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32;
}

bool ep_can_translate(const ep_node *node) {
    const ep_operator *op = node->op;
    if (!op || node->output_count == 0 || !node->outputs[0]) return false;
    const char *letter = op->inputs;
    for (int i = 0; i < node->input_count; i++, letter += letter[1] != 0)
        if (node->inputs[i] && !has_type(node->inputs[i], *letter)) return false;
    /* A second output holds indices or statistics. */
    for (int i = 1; i < node->output_count; i++)
        if (node->outputs[i] && op->translate != ep_split) return false;
    return has_type(node->outputs[0], op->translate == ep_shape ? 'i' : 'f') &&
           (!op->accepts || op->accepts(node));
}

bool ep_is_convolution(const ep_node *node) {
    return node->op->translate == ep_conv || node->op->translate == ep_conv_transpose;
}
