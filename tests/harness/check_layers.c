/* Holds random or written layers to the float64 reference. */
#include "harness.h"
#include "layer_list.h"

#include <err.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdlib.h>

static const char usage[] =
    "usage: check_layers --device cpu|cuda [--math fp32|fma|tf32]\n"
    "           [--dtype float32|float16|bfloat16] [--data integers|signed|positive|non-finite]\n"
    "           [--verbose] [--packed] [--gradients] [--unwritten-workspace]\n"
    "           (--random COUNT [--seed S] | [--share I --of N] (FILE... | 'layer text'...))\n"
    "Random layer i has seed S + i. Written layers run on integers, and then on signed data.\n";

enum { EXIT_USAGE = 2, MOST_KERNELS = 256, MOST_FAILURES = 10 };

typedef struct session {
    polytap_device device;
    case_choices choices;
    bool verbose, packed, gradients, unwritten_workspace;
    int64_t random_count, seed, share, shares;
    int checked, failed, kernel_count;
    struct {
        char line[160];
        int uses;
    } kernels[MOST_KERNELS];
} session;

static void tally_kernels(session *s, const char *explanation) {
    for (const char *at = explanation; (at = strstr(at, "\nkernel: ")); at++) {
        char line[sizeof s->kernels->line];
        snprintf(line, sizeof line, "%.*s", (int)strcspn(at + 1, "\n"), at + 1);
        int i = 0;
        while (i < s->kernel_count && strcmp(s->kernels[i].line, line) != 0) i++;
        if (i == MOST_KERNELS) return;
        if (i == s->kernel_count) memcpy(s->kernels[s->kernel_count++].line, line, sizeof line);
        s->kernels[i].uses++;
    }
}

static void print_choice(const char *option, const char *const *names, int choice) {
    if (choice != ANY) printf(" --%s %s", option, names[choice]);
}

/* `source` is the end of a command line that runs this case alone. */
static void check(session *s, test_case *test, const char *source) {
    if (s->gradients) *test = gradient_case(*test);
    test->unwritten_workspace = s->unwritten_workspace;
    test->packed = s->packed;
    if (s->verbose) {
        printf("%s\n", source);
        print_case(stdout, test);
    }
    case_result result;
    const bool passed = check_case(test, s->device, &result);
    tally_kernels(s, result.explanation);
    s->checked++;
    s->failed += !passed;
    if (passed && s->verbose) printf("%sok, error %.1e\n\n", result.explanation, result.error);
    if (passed) return;
    printf("FAILED: %s\n", result.why);
    if (!s->verbose) print_case(stdout, test);
    printf("%sto run it alone: check_layers --device %s", result.explanation,
           device_names[s->device.kind]);
    print_choice("math", math_names, s->choices.math);
    print_choice("dtype", dtype_names, s->choices.dtype);
    print_choice("data", data_names, s->choices.data);
    printf("%s%s %s\n\n", s->packed ? " --packed" : "", s->gradients ? " --gradients" : "", source);
}

static void check_random(session *s) {
    for (int64_t i = 0; i < s->random_count && s->failed < MOST_FAILURES; i++) {
        char source[64];
        snprintf(source, sizeof source, "--random 1 --seed %" PRId64, s->seed + i);
        test_case test = random_case((uint64_t)(s->seed + i), s->choices);
        check(s, &test, source);
    }
}

static void check_written(session *s, const listed_layer *layer) {
    const polytap_math math = s->choices.math == ANY ? POLYTAP_MATH_FP32 : s->choices.math;
    char source[1024];
    snprintf(source, sizeof source, "'%s'", layer->text);
    for (int data = DATA_INTEGERS; data <= DATA_NON_FINITE; data++) {
        if (s->choices.data == ANY ? data > DATA_SIGNED : data != s->choices.data) continue;
        test_case test = workload_case(layer->workload, math, data);
        check(s, &test, source);
    }
}

static int read_name(const char *const *names, const char *text) {
    const int found = find_name(names, text);
    if (found < 0) errx(EXIT_USAGE, "unknown value \"%s\"\n%s", text, usage);
    return found;
}

static int64_t read_count(const char *text) {
    char *end = NULL;
    const int64_t count = strtoll(text, &end, 10);
    if (end == text || *end || count < 0 || count > INT32_MAX)
        errx(EXIT_USAGE, "\"%s\" is not a count\n%s", text, usage);
    return count;
}

static void read_options(session *s, int argc, char **argv) {
    static const struct option options[] = {{"device", required_argument, NULL, 'd'},
                                            {"math", required_argument, NULL, 'm'},
                                            {"dtype", required_argument, NULL, 't'},
                                            {"data", required_argument, NULL, 'a'},
                                            {"random", required_argument, NULL, 'r'},
                                            {"seed", required_argument, NULL, 's'},
                                            {"share", required_argument, NULL, 'i'},
                                            {"of", required_argument, NULL, 'n'},
                                            {"verbose", no_argument, NULL, 'v'},
                                            {"packed", no_argument, NULL, 'p'},
                                            {"gradients", no_argument, NULL, 'g'},
                                            {"unwritten-workspace", no_argument, NULL, 'u'},
                                            {NULL, 0, NULL, 0}};
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        switch (option) {
        case 'd': s->device.kind = read_name(device_names, optarg); break;
        case 'm': s->choices.math = read_name(math_names, optarg); break;
        case 't': s->choices.dtype = read_name(dtype_names, optarg); break;
        case 'a': s->choices.data = read_name(data_names, optarg); break;
        case 'r': s->random_count = read_count(optarg); break;
        case 's': s->seed = read_count(optarg); break;
        case 'i': s->share = read_count(optarg); break;
        case 'n': s->shares = read_count(optarg); break;
        case 'v': s->verbose = true; break;
        case 'p': s->packed = true; break;
        case 'g': s->gradients = true; break;
        case 'u': s->unwritten_workspace = true; break;
        default: errx(EXIT_USAGE, "%s", usage);
        }
    }
    if (s->share >= s->shares)
        errx(EXIT_USAGE, "there is no share %" PRId64 "\n%s", s->share, usage);
    if (s->random_count == 0 && optind == argc) errx(EXIT_USAGE, "nothing to check\n%s", usage);
}

int main(int argc, char **argv) {
    static session s = {.choices = {ANY, ANY, ANY}, .seed = 1, .shares = 1};
    read_options(&s, argc, argv);
    setvbuf(stdout, NULL, _IOLBF, 0); /* so that a crash follows the case that caused it */
    char name[256];
    const polytap_status status = polytap_device_name(s.device, name, sizeof name);
    if (status != POLYTAP_OK) {
        printf("skipped: %s\n", polytap_error_message());
        return status == POLYTAP_NO_DEVICE ? EXIT_SKIPPED : EXIT_FAILURE;
    }

    static layer_list layers;
    for (int i = optind; i < argc; i++)
        if (!layer_list_add(&layers, argv[i], s.choices.dtype == ANY ? 0 : s.choices.dtype))
            return EXIT_USAGE;
    check_random(&s);
    for (size_t i = (size_t)s.share; i < layers.count; i += (size_t)s.shares)
        check_written(&s, &layers.at[i]);
    layer_list_free(&layers);

    for (int i = 0; i < s.kernel_count; i++)
        printf("%6d  %s\n", s.kernels[i].uses, s.kernels[i].line);
    printf("%d checked on %s, %d failed\n", s.checked, name, s.failed);
    return s.failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
