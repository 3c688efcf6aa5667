/* A packed weight is what runs use, it serves other lengths, and it is not taken for another's. */
#include "expect.h"

#include <math.h>
#include <stdlib.h>

/* Not even eight filters fit in shared memory, so any tiling packs them. A matrix product would be
 * split among the multiprocessors instead. */
enum { IN = 2048, TAPS = 2, OUT = 16, LONGEST = 48 };
static const polytap_device gpu = {POLYTAP_CUDA, 0};
static float x[IN * LONGEST], w[OUT * IN * TAPS], y[OUT * LONGEST];
static void *gpu_x, *gpu_w, *gpu_y;

typedef struct product {
    polytap_job *job;
    polytap_args args;
} product;

static product prepare(const polytap_plan *plan, int64_t columns) {
    product p = {NULL, POLYTAP_ARGS_INIT};
    p.args.weight = polytap_dense_tensor(gpu_w, POLYTAP_FLOAT32, 3, (int64_t[]){OUT, IN, TAPS});
    p.args.input = polytap_dense_tensor(gpu_x, POLYTAP_FLOAT32, 3, (int64_t[]){1, IN, columns});
    p.args.output.data = gpu_y;
    EXPECT_OK(polytap_prepare(plan, &p.args, &p.job));
    EXPECT(p.args.workspace_size > 0); /* else there would be nothing to pack */
    EXPECT_OK(polytap_alloc(gpu, p.args.workspace_size, &p.args.workspace));
    return p;
}

/* Whether a run gives exactly `sign` times w x. */
static bool gives(product *p, const polytap_packed_weight *packed, int sign) {
    const int64_t length = p->args.input.sizes[2], columns = length - (TAPS - 1);
    for (int i = 0; i < OUT * LONGEST; i++) y[i] = NAN;
    p->args.packed_weight = packed;
    EXPECT_OK(polytap_copy(gpu, gpu_y, y, sizeof y));
    EXPECT_OK(polytap_run(p->job, &p->args, NULL));
    EXPECT_OK(polytap_copy(gpu, y, gpu_y, sizeof y));
    for (int64_t i = 0; i < OUT * columns; i++) {
        double sum = 0;
        for (int k = 0; k < IN * TAPS; k++)
            sum += (double)w[i / columns * IN * TAPS + k] *
                   x[k / TAPS * length + k % TAPS + i % columns];
        if (y[i] != sign * sum) return false;
    }
    return true;
}

static void *upload_integers(float *values, size_t count, unsigned seed) {
    void *data = NULL;
    for (size_t i = 0; i < count; i++) values[i] = (float)(rand_r(&seed) % 7 - 3);
    EXPECT_OK(polytap_alloc(gpu, count * sizeof *values, &data));
    EXPECT_OK(polytap_copy(gpu, data, values, count * sizeof *values));
    return data;
}

int main(void) {
    if (polytap_device_name(gpu, NULL, 0) != POLYTAP_OK) {
        printf("skipped: %s\n", polytap_error_message());
        return 77;
    }
    gpu_x = upload_integers(x, sizeof x / sizeof *x, 1);
    gpu_w = upload_integers(w, sizeof w / sizeof *w, 2);
    gpu_y = upload_integers(y, sizeof y / sizeof *y, 3);
    polytap_layer layer = POLYTAP_LAYER_INIT;
    layer.rank = 1;
    polytap_options options = POLYTAP_OPTIONS_INIT;
    options.device = gpu;
    polytap_plan *plan = NULL;
    EXPECT_OK(polytap_plan_create(&layer, &options, &plan));
    product products[2] = {prepare(plan, 47), prepare(plan, 35)};

    polytap_packed_weight *packed = NULL;
    EXPECT_OK(polytap_packed_weight_create(&packed));
    EXPECT(gives(&products[0], packed, 1)); /* still empty */
    EXPECT_OK(polytap_pack_weight(packed, products[0].job, &products[0].args.weight, NULL));
    for (int i = 0; i < OUT * IN * TAPS; i++) w[i] = -w[i];
    EXPECT_OK(polytap_copy(gpu, gpu_w, w, sizeof w));
    for (int i = 0; i < 2; i++) {
        EXPECT(gives(&products[i], NULL, 1));
        EXPECT(gives(&products[i], packed, -1));
    }

    polytap_args other = products[0].args;
    EXPECT_OK(polytap_alloc(gpu, sizeof w, &other.weight.data));
    EXPECT_FAILURE(polytap_run(products[0].job, &other, NULL), POLYTAP_INVALID,
                   "was made from 16x2048x2");
    EXPECT_FAILURE(polytap_pack_weight(packed, products[0].job, &other.input, NULL),
                   POLYTAP_INVALID, "the weight is float32 1x2048x47");

    void *memory[] = {gpu_x,
                      gpu_w,
                      gpu_y,
                      other.weight.data,
                      products[0].args.workspace,
                      products[1].args.workspace};
    for (size_t i = 0; i < sizeof memory / sizeof *memory; i++) polytap_free(gpu, memory[i]);
    for (int i = 0; i < 2; i++) polytap_job_destroy(products[i].job);
    polytap_packed_weight_destroy(packed);
    polytap_plan_destroy(plan);
    return expectations_result();
}
