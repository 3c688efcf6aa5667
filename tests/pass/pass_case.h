/* Runs a network's passes through a back end's own table, and holds them to a float64 reference. */
#ifndef PASS_CASE_H
#define PASS_CASE_H

#include "core/backend.h"
#include "reference.h"

#include <stdio.h>

enum { PASS_INPUT, PASS_OUTPUT, PASS_OPERANDS, PASS_TENSORS = PASS_OPERANDS + PT_MAX_OPERANDS };

typedef enum pass_data {
    PASS_SIGNED,
    PASS_LARGE_MEAN, /* 100, give or take 0.01 */
    PASS_NON_FINITE  /* signed, with one infinity or NaN in the input */
} pass_data;

/* The pass's own tensors and pointers are not used, so a case can be copied. */
typedef struct pass_case {
    const char *name;
    pt_pass pass;
    polytap_step before[PT_MAX_PASS_STEPS], then[PT_MAX_PASS_STEPS];
    polytap_tensor tensors[PASS_TENSORS];
    int64_t offsets[PASS_TENSORS]; /* in elements, from an aligned address */
    pass_data data;
    uint64_t seed;
} pass_case;

/* It points into the case. */
pt_pass case_pass(const pass_case *test);

/* The buffers of a run, from the addresses of a case's tensors. */
pt_buffers case_buffers(void *const data[PASS_TENSORS], void *workspace);

/* The bytes from a tensor's first element to the end of its last, with any second output. */
size_t case_bytes(const pass_case *test, int tensor);

void print_pass(FILE *file, const pass_case *test);

/* Drawing a case by hand. Axes are listed from the finest to the coarsest in `order`, and rows are
 * padded to a multiple of `pitch` elements. */
polytap_tensor laid_out(polytap_dtype dtype, shape extent, const int *order, int64_t pitch);
void add_pass_step(pass_case *test, bool before, polytap_step step);
int add_pass_operand(pass_case *test, polytap_tensor operand);

/* random_pass.c. `volume` is roughly the most elements in a tensor. */
pass_case random_pass(uint64_t seed, int64_t volume);

/* model_passes.c: what real models need, with their long axes divided by `shrink` and the last one
 * `longer` by so many cells. False past the last one. A batch is a model's work on its weights. */
bool model_pass(int index, int64_t shrink, int64_t longer, pass_case *test);
int weight_passes(int64_t shrink, pass_case *tests, int capacity);

/* pass_reference.c: for tensors on the host. Moments give two results, and the others one. */
void reference_pass(const pt_pass *pass, position where, estimate results[2]);
int64_t terms_in_an_output(const pt_pass *pass);

/* check_pass.c */
typedef struct pass_result {
    char why[600], explanation[600];
} pass_result;

typedef struct pass_trial {
    polytap_device device;
    bool batch;
} pass_trial;

/* Passes if the outputs are right, nothing else was written, and a second run gives the same bits:
 * on a CPU, with another number of threads. Of a large output only a sample is judged. */
bool check_passes(const pass_case *tests, int count, pass_trial how, pass_result *result);

#endif
