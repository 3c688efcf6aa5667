/* What a packed weight promises: one copy serves every length, `fma` mode has no transforms, and
 * a transform overflows nowhere that the plain sum does not. */
#include "expect.h"
#include "harness.h"

#include <math.h>
#include <stdlib.h>

enum { CHANNELS = 48, TAPS = 7, LONGEST = 900 };
static float x[CHANNELS * LONGEST], w[CHANNELS * CHANNELS * TAPS], y[CHANNELS * LONGEST];

/* Runs, after packing if `packs`, and returns the error against `sign` times the convolution. */
static double error_at(polytap_math math, int64_t length, polytap_packed_weight *packed, bool packs,
                       int sign) {
    polytap_layer layer = POLYTAP_LAYER_INIT;
    layer.rank = 1;
    layer.math = math;
    polytap_args args = POLYTAP_ARGS_INIT;
    args.input = polytap_dense_tensor(x, POLYTAP_FLOAT32, 3, (int64_t[]){1, CHANNELS, length});
    args.weight =
        polytap_dense_tensor(w, POLYTAP_FLOAT32, 3, (int64_t[]){CHANNELS, CHANNELS, TAPS});
    args.output.data = y;
    polytap_plan *plan = NULL;
    polytap_job *job = NULL;
    EXPECT_OK(polytap_plan_create(&layer, NULL, &plan));
    EXPECT_OK(polytap_prepare(plan, &args, &job));
    if (packs) EXPECT_OK(polytap_pack_weight(packed, job, &args.weight, NULL));
    args.packed_weight = packed;
    args.workspace = malloc(args.workspace_size);
    memset(y, NAN_BYTE, sizeof y);
    EXPECT_OK(polytap_run(job, &args, NULL));
    free(args.workspace);
    polytap_job_destroy(job);
    polytap_plan_destroy(plan);

    const int64_t outputs = length - TAPS + 1;
    double errors = 0, values = 0;
    for (int64_t i = 0; i < CHANNELS * outputs; i++) {
        double sum = 0;
        for (int k = 0; k < CHANNELS * TAPS; k++)
            sum += (double)w[i / outputs * CHANNELS * TAPS + k] *
                   x[k / TAPS * length + i % outputs + k % TAPS];
        errors += pow(y[i] - sign * sum, 2);
        values += sum * sum;
    }
    return sqrt(errors / values);
}

int main(void) {
    generator random = {1};
    for (size_t i = 0; i < sizeof x / sizeof *x; i++) x[i] = (float)random_between(&random, -3, 3);
    for (size_t i = 0; i < sizeof w / sizeof *w; i++) w[i] = (float)random_between(&random, -3, 3);
    polytap_packed_weight *packed = NULL;
    EXPECT_OK(polytap_packed_weight_create(&packed));
    EXPECT(error_at(POLYTAP_MATH_FP32, 15, packed, true, 1) == 0);

    /* The weight changes sign behind the copy's back, which shows who reads the copy. Sums of small
     * integers are exact unless they were transformed. */
    for (size_t i = 0; i < sizeof w / sizeof *w; i++) w[i] = -w[i];
    EXPECT(error_at(POLYTAP_MATH_FP32, 300, NULL, false, 1) == 0);
    EXPECT(error_at(POLYTAP_MATH_FP32, 19, packed, false, -1) == 0);
    EXPECT(error_at(POLYTAP_MATH_FMA, 300, packed, false, -1) == 0);
    const double transformed = error_at(POLYTAP_MATH_FP32, LONGEST, packed, false, -1);
    EXPECT(transformed > 0 && transformed <= 2e-6);
    polytap_packed_weight_destroy(packed);

    /* The sum of a tile's inputs is past the largest float, and no output is. */
    for (size_t i = 0; i < sizeof x / sizeof *x; i++) x[i] = (x[i] + 4) * 0x1p125F;
    for (size_t i = 0; i < sizeof w / sizeof *w; i++) w[i] *= 0x1p-20F;
    EXPECT_OK(polytap_packed_weight_create(&packed));
    EXPECT(error_at(POLYTAP_MATH_FP32, 300, packed, true, 1) <= 2e-6);
    polytap_packed_weight_destroy(packed);
    return expectations_result();
}
