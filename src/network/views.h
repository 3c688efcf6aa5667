/* Strides: the same memory under another shape, and new memory in a chosen order. */
#ifndef PT_VIEWS_H
#define PT_VIEWS_H

#include "shapes.h"

static inline bool pt_is_view(const pt_node *node) {
    return pt_kind(node) == POLYTAP_NODE_SLICE || pt_kind(node) == POLYTAP_NODE_PERMUTE ||
           pt_kind(node) == POLYTAP_NODE_RESHAPE || pt_kind(node) == POLYTAP_NODE_EXPAND;
}

/* Gives the result of a view node, whose sizes are set, the strides and the offset in bytes at
 * which it lies in `source`. False for a reshape that has to copy. */
bool pt_view(const pt_sizing *sizing, const pt_node *node, const polytap_tensor *source,
             polytap_tensor *result, size_t *offset);

/* The other way: the strides of the source that make the view `result`. False if there are none. */
bool pt_invert_view(const pt_node *node, const polytap_tensor *result, polytap_tensor *source);

/* Gives `to` the strides that walk the elements of `from` in the same order, if there are any. */
bool pt_reshape_strides(const polytap_tensor *from, polytap_tensor *to);

/* `tensor` with the rank and sizes of `shape`, repeating its values where it has to. */
polytap_tensor pt_broadcast_to(const polytap_tensor *tensor, const polytap_tensor *shape);

/* A tensor's axes, from the finest to the coarsest. */
typedef struct pt_order {
    int axes[POLYTAP_MAX_RANK];
} pt_order;

pt_order pt_row_major(int rank);
pt_order pt_channels_last(int rank);

/* Axes that the strides say nothing about keep their row-major places. */
pt_order pt_order_of(const polytap_tensor *tensor);

/* Sets strides without gaps, except that the finest axis is rounded up to `multiple` elements. */
void pt_lay_out(polytap_tensor *tensor, pt_order order, int64_t multiple);

#endif
