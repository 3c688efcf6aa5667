/* Random layers that panel kernels take: the harness's own, with channels-last outputs. Every other
 * one has its weight packed. The arguments are the first seed and the number of layers. */
#include "expect.h"
#include "paths.h"
#include "reference.h"

static void make_output_channels_last(test_case *test) {
    const polytap_layer layer = case_layer(test);
    const polytap_args args = case_args(test);
    const shape sizes = reference_shape(&layer, &args, layer.then_count);
    polytap_tensor *output = &test->tensors[SLOT_OUTPUT];
    *output = polytap_dense_tensor(NULL, args.input.dtype, sizes.rank, sizes.sizes);
    make_channels_last(output);
    if (test->in_place) test->tensors[test->in_place] = *output;
}

int main(int count, char **arguments) {
    skip_without_kernels();
    if (count != 3) return EXIT_FAILURE;
    const long wanted = strtol(arguments[2], NULL, 10);
    char name[64];
    EXPECT_OK(polytap_device_name((polytap_device){POLYTAP_CPU, 0}, name, sizeof name));
    const int dtype = getenv("POLYTAP_CPU_ISA") && strstr(name, "bf16") ? POLYTAP_BFLOAT16 : ANY;
    int checked = 0, transformed = 0;
    for (uint64_t seed = strtoull(arguments[1], NULL, 10); checked < wanted; seed++) {
        test_case test = random_case(seed, (case_choices){dtype, ANY, ANY});
        if (test.layer.operation != POLYTAP_MATMUL && seed % 4 > 0)
            make_output_channels_last(&test);
        if (test.layer.operation != POLYTAP_MATMUL && seed % 3 == 0)
            make_channels_last(&test.tensors[SLOT_INPUT]);
        static prepared job;
        EXPECT_OK(prepare_case(&test, options_for(POLYTAP_CPU, 0), &job));
        const bool transforms = strstr(job.explanation, "transformed tiles");
        if (!strstr(job.explanation, "packed weight") && strstr(job.explanation, "passes: "))
            continue;
        test.packed = transforms || checked % 2 || strstr(job.explanation, "passes: ");

        static case_result result;
        if (!expect_at(__LINE__, check_case(&test, (polytap_device){POLYTAP_CPU, 0}, &result),
                       result.why, result.explanation)) {
            printf("seed %llu\n", (unsigned long long)seed);
            print_case(stdout, &test);
        }
        checked++;
        transformed += transforms;
    }
    printf("%d checked, %d of them transformed\n", checked, transformed);
    return expectations_result();
}
