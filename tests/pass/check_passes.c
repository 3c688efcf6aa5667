/* check_passes cpu|cuda random FIRST_SEED COUNT VOLUME    random passes, one at a time
 * check_passes cpu|cuda batch FIRST_SEED COUNT VOLUME     the same, as one batch
 * check_passes cpu|cuda models FIRST COUNT SHRINK         real models' passes */
#include "harness.h"
#include "pass_case.h"

#include <stdlib.h>

enum { MOST_IN_A_BATCH = 1000 };

static pass_case tests[MOST_IN_A_BATCH];

static bool check(int count, pass_trial how) {
    pass_result result;
    if (check_passes(tests, count, how, &result)) return true;
    printf("FAILED: %s: %s\n%s", tests->name, result.why, result.explanation);
    if (count == 1) print_pass(stdout, tests);
    return false;
}

/* Returns the failures. The batch of a model's weights comes after the last of its passes. */
static int check_models(int first, int count, int64_t shrink, pass_trial how) {
    int failures = 0;
    for (int i = first; i < first + count; i++) {
        how.batch = !model_pass(i, shrink, 0, tests);
        if (how.batch && !model_pass(i - 1, shrink, 0, tests)) break;
        failures += !check(how.batch ? weight_passes(shrink, tests, MOST_IN_A_BATCH) : 1, how);
    }
    return failures;
}

int main(int argc, char **argv) {
    static const char *const modes[] = {"random", "batch", "models", NULL};
    enum { RANDOM, BATCH, MODELS };
    const int device = argc == 6 ? find_name(device_names, argv[1]) : -1;
    const int mode = argc == 6 ? find_name(modes, argv[2]) : -1;
    int numbers[3] = {0};
    for (int i = 0; i < 3 && mode >= 0; i++) numbers[i] = (int)strtol(argv[3 + i], NULL, 10);
    const int first = numbers[0], count = numbers[1], size = numbers[2];
    if (device < 0 || first < 0 || count < 1 || size < 1 ||
        (mode == BATCH && count > MOST_IN_A_BATCH)) {
        fprintf(stderr, "usage: check_passes cpu|cuda random|batch|models FIRST COUNT SIZE\n");
        return EXIT_FAILURE;
    }
    const pass_trial how = {.device = {(polytap_device_kind)device, 0}, .batch = mode == BATCH};
    if (polytap_device_name(how.device, NULL, 0) != POLYTAP_OK) {
        printf("skipped: %s\n", polytap_error_message());
        return EXIT_SKIPPED;
    }

    int failures = mode == MODELS ? check_models(first, count, size, how) : 0;
    for (int i = 0; i < count && mode != MODELS; i++) {
        tests[how.batch ? i : 0] = random_pass((uint64_t)first + (uint64_t)i, size);
        if (!how.batch || i == count - 1) failures += !check(how.batch ? count : 1, how);
    }
    printf("%s from %d: %d failed\n", modes[mode], first, failures);
    return failures == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
