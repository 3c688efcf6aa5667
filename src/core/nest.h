/* A pass, lowered to the nest of loops that both back ends run. Axes of one cell are dropped, the
 * rest are put in the order of memory, and neighbours that every tensor walks as one are merged. So
 * a pointwise pass over dense tensors is a single loop, in any layout. */
#ifndef PT_NEST_H
#define PT_NEST_H

#include "index_map.h"
#include "pass.h"
#include "text.h"

/* A nest's tensors: then come the pass's operands, in their own order. */
enum { PT_INPUT, PT_OUTPUT, PT_OPERANDS, PT_MAX_TENSORS = PT_OPERANDS + PT_MAX_OPERANDS };

typedef struct pt_loop {
    enum pt_map_kind kind;
    int64_t size; /* the output's; but a reduced loop's is the input's */
    pt_map map;
    int64_t strides[PT_MAX_TENSORS]; /* 0 where a tensor broadcasts */
} pt_loop;

/* A parameter is an element of one of the nest's tensors, or else a constant. */
enum { PT_CONSTANT = -1 };
typedef struct pt_nest_step {
    polytap_step_kind kind;
    int parameters, tensors[PT_STEP_PARAMETERS];
    float constants[PT_STEP_PARAMETERS];
} pt_nest_step;

typedef struct pt_nest_steps {
    int count;
    pt_nest_step at[PT_MAX_PASS_STEPS];
    uint32_t reads; /* a bit for each tensor */
} pt_nest_steps;

typedef struct pt_nest {
    pt_pass_kind kind; /* an average pool over whole axes has become a mean */

    /* Finest first: in the input for a reduction, and otherwise in the output. There is at least
     * one loop, and a reduction has at least one that is reduced and one that is not. */
    int rank;
    pt_loop loops[POLYTAP_MAX_RANK + 1];

    int tensor_count;
    polytap_dtype dtypes[PT_MAX_TENSORS];
    bool aligned[PT_MAX_TENSORS]; /* its pointer will be a multiple of 16 */

    pt_nest_steps before, then;
    float fill; /* what a tap outside the input reads, with no `before` steps applied */
    float epsilon;
    int64_t second_output;
} pt_nest;

void pt_lower_pass(const pt_pass *pass, pt_nest *nest);

static inline bool pt_nest_reduces(const pt_nest *nest) { return nest->kind >= PT_PASS_SUM; }

/* A set, with a bit for each loop. */
unsigned pt_loops_of_kind(const pt_nest *nest, enum pt_map_kind kind);

/* The product of the sizes of the loops that are reduced, or of those that are not. */
int64_t pt_nest_volume(const pt_nest *nest, bool reduced);

/* The loop along which a tensor's elements lie closest, or -1 if it has only one element. */
int pt_finest_loop(const pt_nest *nest, int tensor);

/* Such as "mean over 49 reduced x 2048", finest loop first. */
void pt_describe_nest(const pt_nest *nest, pt_text *text);

static inline const void *pt_nest_tensor(const pt_buffers *buffers, int tensor) {
    return tensor == PT_INPUT    ? buffers->input
           : tensor == PT_OUTPUT ? buffers->output
                                 : buffers->operands[tensor - PT_OPERANDS];
}

#endif
