/* Each smooth step alone, over all of float32: within a few roundings of the reference, relative to
 * the result, and NaN or infinite exactly where that is. The argument is "cpu" or "cuda". */
#include "expect.h"
#include "harness.h"
#include "reference.h"

#include <float.h>
#include <stdlib.h>

enum { COUNT = 1 << 16, ROUNDINGS = 10, SKIPPED = 77 };

static float inputs[COUNT], outputs[COUNT], one = 1;

static void fill_inputs(void) {
    const float special[] = {0,  -0.0F, NAN,    INFINITY, -INFINITY, FLT_MAX,     -FLT_MAX,       3,
                             -3, -88,   88.72F, 88.73F,   1e-40F,    (float)M_PI, 0x1.f37c8ap+96F /* very near a multiple of pi */};
    generator random = {1};
    for (int i = 0; i < COUNT; i++) {
        const int exponent =
            (int)(i % 4 ? random_between(&random, -2, 7) : random_between(&random, -120, 127));
        inputs[i] = (float)ldexp(random_signed(&random), exponent);
    }
    memcpy(inputs, special, sizeof special);
}

/* The layer multiplies by 1 with FMAs, which changes no value. */
static void run(const polytap_layer *layer, polytap_args args, polytap_device device) {
    polytap_options options = POLYTAP_OPTIONS_INIT;
    options.device = device;
    polytap_plan *plan = NULL;
    polytap_job *job = NULL;
    EXPECT_OK(polytap_alloc(device, sizeof inputs, &args.input.data));
    EXPECT_OK(polytap_alloc(device, sizeof one, &args.weight.data));
    EXPECT_OK(polytap_alloc(device, sizeof outputs, &args.output.data));
    memset(outputs, NAN_BYTE, sizeof outputs);
    EXPECT_OK(polytap_copy(device, args.input.data, inputs, sizeof inputs));
    EXPECT_OK(polytap_copy(device, args.weight.data, &one, sizeof one));
    EXPECT_OK(polytap_copy(device, args.output.data, outputs, sizeof outputs));
    EXPECT_OK(polytap_plan_create(layer, &options, &plan));
    EXPECT_OK(polytap_prepare(plan, &args, &job));
    EXPECT_OK(polytap_alloc(device, args.workspace_size, &args.workspace));
    EXPECT_OK(polytap_run(job, &args, NULL));
    EXPECT_OK(polytap_copy(device, outputs, args.output.data, sizeof outputs));
    void *const memory[] = {args.input.data, args.weight.data, args.output.data, args.workspace};
    for (int i = 0; i < 4; i++) polytap_free(device, memory[i]);
    polytap_job_destroy(job);
    polytap_plan_destroy(plan);
}

/* In units of one rounding. GELU's lower tail is so steep that rounding v moves it v^2 times as
 * much. exp() gives 0 where float32 runs out of digits. */
static double error_of(polytap_step_kind kind, double v, double got, double wanted) {
    if (!isfinite((float)wanted))
        return got == (float)wanted || (isnan(got) && isnan(wanted)) ? 0 : INFINITY;
    const bool gelu = kind == POLYTAP_STEP_GELU || kind == POLYTAP_STEP_GELU_TANH;
    const double steepness = gelu && v < 0 ? 1 + v * v : 1;
    const double error = fabs(got - wanted) / (FLT_EPSILON / 2 * fabs(wanted) * steepness + 1e-36);
    return isnan(error) ? INFINITY : error;
}

/* In tf32 mode GELU may be less exact, and its far tail need only be tiny. */
static double rough_error_of(double got, double wanted) {
    if (!isfinite(wanted)) return error_of(POLYTAP_STEP_GELU, 0, got, wanted);
    const double error = ROUNDINGS * fabs(got - wanted) / (1e-5 * fabs(wanted) + 1e-11);
    return isnan(error) ? INFINITY : error;
}

static void test_step(polytap_step_kind kind, polytap_math math, polytap_device device) {
    const double a = kind == POLYTAP_STEP_SNAKE  ? 0.5
                     : step_parameters(kind) > 0 ? 0.75
                                                 : 0,
                 b = step_parameters(kind) > 1 ? 2 : 0;
    const polytap_step step = {kind, .values = {a, b}};
    polytap_layer layer = POLYTAP_LAYER_INIT;
    layer.math = math;
    layer.rank = 1;
    layer.then = &step;
    layer.then_count = 1;
    polytap_args args = POLYTAP_ARGS_INIT;
    args.input = polytap_dense_tensor(inputs, POLYTAP_FLOAT32, 3, (int64_t[]){1, 1, COUNT});
    args.weight = polytap_dense_tensor(&one, POLYTAP_FLOAT32, 3, (int64_t[]){1, 1, 1});
    run(&layer, args, device);

    reference ref = {.layer = &layer, .args = &args};
    double worst = 0, where = 0;
    for (int i = 0; i < COUNT; i++) {
        const double wanted = reference_output(&ref, (position){{0, 0, i}}).value;
        const double error = math == POLYTAP_MATH_TF32
                                 ? rough_error_of(outputs[i], wanted)
                                 : error_of(kind, inputs[i], outputs[i], wanted);
        if (error > worst) where = inputs[i];
        worst = fmax(worst, error);
    }
    printf("step %d, math %d: at most %.2f of the bound, at %.9g\n", (int)kind, (int)math,
           worst / ROUNDINGS, where);
    EXPECT(worst <= ROUNDINGS);
}

int main(int argc, char **argv) {
    const polytap_device device = {argc > 1 && strcmp(argv[1], "cuda") == 0, 0};
    if (polytap_device_name(device, NULL, 0) != POLYTAP_OK) {
        printf("skipped: %s\n", polytap_error_message());
        return SKIPPED;
    }
    fill_inputs();
    for (int kind = POLYTAP_STEP_ELU; kind <= POLYTAP_STEP_GELU_GRADIENT; kind++)
        test_step(kind, POLYTAP_MATH_FMA, device);
    test_step(POLYTAP_STEP_GELU, POLYTAP_MATH_TF32, device);
    return expectations_result();
}
