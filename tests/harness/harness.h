/* Runs a layer through the public API, on any device, and holds it to the float64 reference. */
#ifndef HARNESS_H
#define HARNESS_H

#include "elements.h"

#include <stdio.h>

enum { EXIT_SKIPPED = 77 };

enum { SLOT_INPUT, SLOT_WEIGHT, SLOT_BIAS, SLOT_OUTPUT, SLOT_OPERANDS, SLOTS = SLOT_OPERANDS + 16 };

typedef enum data_kind {
    DATA_INTEGERS, /* small, so that the comparison is exact unless a step divides */
    DATA_SIGNED,
    DATA_POSITIVE,  /* on which accumulation errors add up fastest */
    DATA_NON_FINITE /* signed, with one infinity or NaN in the input */
} data_kind;

extern const char *const data_names[];

/* The layer's step pointers and the tensors' data are not used, so a case can be copied. */
typedef struct test_case {
    polytap_layer layer;
    polytap_step before[POLYTAP_MAX_STEPS], then[POLYTAP_MAX_STEPS];
    polytap_tensor tensors[SLOTS]; /* the library lays out an absent output */
    int64_t offsets[SLOTS];        /* in elements, from an aligned address */
    int operand_count;
    int in_place;             /* the slot of an operand that is also the output, or 0 */
    bool unwritten_workspace; /* in the second run, so that initcheck can see reads of it */
    bool packed;              /* the weight, before each run */
    data_kind data;
    uint64_t seed;
} test_case;

/* Each is a value of its enumeration, or ANY. */
enum { ANY = -1 };
typedef struct case_choices {
    int dtype, math, data;
} case_choices;

test_case random_case(uint64_t seed, case_choices choices);
test_case workload_case(const polytap_workload *workload, polytap_math math, data_kind data);
/* Ends the test if the text is refused. */
test_case text_case(const char *text, polytap_dtype dtype, data_kind data);

/* The gradient of a case's weight and bias, without its steps. */
test_case gradient_case(test_case test);

/* Both point into the case. */
polytap_layer case_layer(const test_case *test);
polytap_args case_args(const test_case *test);

static inline polytap_options options_for(polytap_device_kind kind, int threads) {
    return (polytap_options){sizeof(polytap_options), {kind, 0}, threads};
}

typedef struct prepared {
    size_t workspace_size;
    char explanation[4096];
} prepared;

/* Makes the case's job, without running it. */
polytap_status prepare_case(const test_case *test, polytap_options options, prepared *result);

int step_parameters(polytap_step_kind kind);
void print_case(FILE *file, const test_case *test);

typedef struct case_result {
    char why[1200];         /* it failed */
    char explanation[4096]; /* polytap_job_explain()'s */
    double error;
} case_result;

/* For a checker's functions, which leave the reason for a failure in t->result->why. */
#define FAIL(t, ...) (snprintf((t)->result->why, sizeof(t)->result->why, __VA_ARGS__), false)
#define CALL(t, call)                                                                              \
    do {                                                                                           \
        if ((call) != POLYTAP_OK) return FAIL(t, "%s", polytap_error_message());                   \
    } while (0)

/* Passes if the output is right, nothing else was written, and a second run gives the same bits. */
bool check_case(const test_case *test, polytap_device device, case_result *result);

#endif
