/* What the two halves of the parser of layer text share: workload.c and workload_steps.c. */
#ifndef PT_WORKLOAD_PARSER_H
#define PT_WORKLOAD_PARSER_H

#include "core/problem.h"
#include "scan.h"

#define MOST_ELEMENTS 0x1p52

struct polytap_workload {
    char name[256];
    polytap_layer layer;
    polytap_args args;
    polytap_step before[POLYTAP_MAX_STEPS], then[POLYTAP_MAX_STEPS];
    polytap_tensor operands[PT_MAX_OPERANDS];
};

/* clang-format off */
enum key {
    INPUT, OUT, KERNEL, STRIDE, PADDING, PADDING_END, CAUSAL, PADDING_MODE, OUTPUT_PADDING,
    DILATION, GROUPS, BIAS, LAYOUT, BATCH, M, K, N, BEFORE, THEN, KEY_COUNT
};
/* clang-format on */

typedef struct parser {
    pt_scanner scanner;
    polytap_dtype dtype;
    polytap_workload *workload;
    pt_numbers given[KEY_COUNT]; /* `at` is null for a key that the line lacks */
} parser;

#define EXPECT(at, ...) PT_EXPECT(&p->scanner, at, __VA_ARGS__)

static inline bool is_matmul(const parser *p) {
    return p->workload->layer.operation == POLYTAP_MATMUL;
}

/* Stops at a size that is refused later, and so cannot overflow. */
static inline int64_t product(int64_t a, int64_t b) {
    return (int64_t)fmin((double)a * (double)b, MOST_ELEMENTS);
}

/* One number stands for every axis; with none, `axes` stays as it is. */
polytap_status pt_spread(parser *p, const char *what, const pt_numbers *given, int64_t *axes);

polytap_status pt_make_tensor(parser *p, const char *at, int rank, const int64_t *sizes,
                              bool channels_last, polytap_tensor *tensor);

/* Reads `before` and `then`. `output` holds the sizes of the sum, and follows the steps. */
polytap_status pt_read_steps(parser *p, int64_t *output);

#endif
