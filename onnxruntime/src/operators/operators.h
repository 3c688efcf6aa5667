/* The ONNX operators that the provider knows. To add one, write its translation in the file of its
 * family and give it a row in operators.c. */
#ifndef EP_OPERATORS_H
#define EP_OPERATORS_H

#include "translation.h"

/* Whether a node is of a form that the operator translates exactly, whatever its inputs turn out to
 * be: a claimed node cannot be handed back. */
typedef bool ep_test(const ep_node *node);
typedef void ep_translator(ep_translation *t);

typedef struct ep_operator {
    const char *type;
    int first_version, last_version; /* of the operator, not of the opset */
    const char *inputs; /* f for float32, i for integers; the last stands for any further ones */
    const char *attributes; /* each followed by a space */
    ep_translator *translate;
    ep_test *accepts; /* may be null */
    polytap_step_kind step;
} ep_operator;

const ep_operator *ep_find_operator(const char *type, int version);
bool ep_knows_attribute(const ep_operator *op, const char *name);
bool ep_can_translate(const ep_node *node);
bool ep_is_convolution(const ep_node *node);

/* windows.c */
ep_translator ep_conv, ep_conv_transpose, ep_max_pool, ep_average_pool;
ep_test ep_accepts_conv, ep_accepts_pool;

/* pointwise.c */
ep_translator ep_unary, ep_binary, ep_negate, ep_reciprocal, ep_prelu, ep_gelu, ep_hard_sigmoid,
    ep_clip;
ep_test ep_accepts_pow, ep_accepts_gelu;

void ep_step(ep_translation *t, ep_tensor *x, polytap_step_kind step, double a, double b);

/* The same with a tensor for a. The two broadcast. */
void ep_combine(ep_translation *t, ep_tensor *x, polytap_step_kind step, ep_tensor a);

/* norms.c */
ep_translator ep_reduce_mean, ep_reduce_sum, ep_global_average_pool, ep_instance_norm,
    ep_layer_norm, ep_batch_norm;
ep_test ep_accepts_layer_norm, ep_accepts_batch_norm;

/* views.c */
ep_translator ep_identity, ep_shape, ep_constant_of_shape, ep_reshape, ep_squeeze, ep_unsqueeze,
    ep_transpose, ep_expand;
ep_test ep_accepts_shape;

/* Axes are given as bits. Those to add count among the result's. */
void ep_drop_axes(ep_translation *t, ep_tensor *x, unsigned axes);
void ep_add_axes(ep_translation *t, ep_tensor *x, unsigned axes);
unsigned ep_axis_bits(ep_translation *t, const ep_list *axes, int rank);

/* Lets x broadcast to these sizes: an open axis never does, so one that must is declared to be 1.
 */
void ep_allow_broadcast(ep_translation *t, ep_tensor *x, int rank, const int64_t *sizes);
void ep_expand_to(ep_translation *t, ep_tensor *x, const ep_list *sizes);

/* axes.c */
ep_translator ep_pad, ep_slice, ep_split, ep_concat, ep_resize;
ep_test ep_accepts_pad, ep_accepts_split, ep_accepts_resize;

#endif
