/* The command line: options, the choice of device, and the commands. */
#include "cli.h"

#include <err.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

static const char help[] =
    "usage: polytap bench   [options] LAYERS...   check each layer's result, then time it\n"
    "       polytap explain [options] LAYERS...   show its phases, kernel, tiles and workspace\n"
    "       polytap cache   [clear] [--json]      show or empty the cache of compiled kernels\n"
    "       polytap --help | --version\n"
    "\n"
    "LAYERS is a file with a layer on each line, - for standard input, or one layer in quotes:\n"
    "  'up: conv_transpose input=8x512x861 out=256 kernel=16 stride=8 padding=4 bias'\n"
    "  'conv input=32x8x64x64 out=64 kernel=3x3 then=group_norm(16),max_pool(4x4),relu'\n"
    "  'matmul batch=16 m=4096 k=40 n=4096'\n"
    "\n"
    "options:\n"
    "  --device cpu|cuda|cuda:N           default: cuda:0 if it can be used, else cpu\n"
    "  --dtype float32|float16|bfloat16   default: float32\n"
    "  --math fp32|fma|tf32               how float32 is multiplied; default: fp32\n"
    "  --fit-cpu                          bench: on a CPU, shrink large layers, and say how far\n"
    "  --json                             print one JSON object\n"
    "\n"
    "exit status: 0 success, 1 a wrong result or a failure, 2 bad input\n";

#define REFUSE(...) errx(EXIT_BAD_INPUT, __VA_ARGS__)

static int read_name(const char *option, const char *const *names, const char *text) {
    const int found = find_name(names, text);
    if (found < 0)
        REFUSE("%s must be %s, %s or %s, not \"%s\"", option, names[0], names[1], names[2], text);
    return found;
}

static polytap_device read_device(const char *text) {
    const int kind = find_name(device_names, text);
    if (kind >= 0) return (polytap_device){kind, 0};
    const char *index = strncasecmp(text, "cuda:", 5) == 0 ? text + 5 : "";
    const size_t digits = strspn(index, "0123456789");
    if (digits == 0 || digits > 4 || index[digits])
        REFUSE("--device must be cpu, cuda or cuda:N, not \"%s\"", text);
    return (polytap_device){POLYTAP_CUDA, (int32_t)strtol(index, NULL, 10)};
}

static bool try_device(settings *chosen, polytap_device device) {
    chosen->device = device;
    snprintf(chosen->device_label, sizeof chosen->device_label,
             device.kind == POLYTAP_CPU ? "cpu" : "cuda:%d", device.index);
    return polytap_device_name(device, chosen->device_name, sizeof chosen->device_name) ==
           POLYTAP_OK;
}

static void choose_device(settings *chosen, const char *asked_for) {
    if (!asked_for) {
        const bool gpu = try_device(chosen, (polytap_device){POLYTAP_CUDA, 0});
        snprintf(chosen->device_reason, sizeof chosen->device_reason, "%s%s",
                 gpu ? "it is the first GPU" : "no GPU can be used: ",
                 gpu ? "" : polytap_error_message());
        if (gpu) return;
    }
    if (!try_device(chosen, read_device(asked_for ? asked_for : "cpu")))
        REFUSE("cannot use %s: %s", chosen->device_label, polytap_error_message());
}

typedef struct request {
    settings chosen;
    const char *device;
    const char *layer_option; /* the last given of those that only layers can have */
    bool help, version;
} request;

static void read_options(request *r, int argc, char **argv) {
    static const struct option options[] = {
        {"device", required_argument, NULL, 'd'}, {"dtype", required_argument, NULL, 't'},
        {"math", required_argument, NULL, 'm'},   {"fit-cpu", no_argument, NULL, 'f'},
        {"json", no_argument, NULL, 'j'},         {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'v'},      {NULL, 0, NULL, 0}};
    for (int option, index = 0; (option = getopt_long(argc, argv, "h", options, &index)) != -1;) {
        switch (option) {
        case 'd': r->device = optarg; break;
        case 't': r->chosen.dtype = read_name("--dtype", dtype_names, optarg); break;
        case 'm': r->chosen.math = read_name("--math", math_names, optarg); break;
        case 'f': r->chosen.fit_cpu = true; break;
        case 'j': r->chosen.json = true; break;
        case 'h': r->help = true; break;
        case 'v': r->version = true; break;
        default: REFUSE("see polytap --help"); /* getopt has named the option */
        }
        if (strchr("dtmf", option)) r->layer_option = options[index].name;
    }
}

static int run_on_layers(request *r, bool bench, int count, char **sources) {
    if (!bench && r->chosen.fit_cpu) REFUSE("--fit-cpu is an option of bench, not of explain");
    if (count == 0) REFUSE("give a layer, or a file of them; see polytap --help");
    for (int i = 1; i < count; i++)
        if (strncasecmp(sources[i], "input=", 6) == 0 || strncasecmp(sources[i], "m=", 2) == 0)
            REFUSE("%s stands alone: put the whole layer in quotes", sources[i]);
    layer_list layers = {0};
    bool read = true;
    for (int i = 0; i < count; i++) read &= layer_list_add(&layers, sources[i], r->chosen.dtype);
    int exit_status = EXIT_BAD_INPUT;
    if (read) {
        choose_device(&r->chosen, r->device);
        exit_status = (bench ? run_bench : run_explain)(&r->chosen, &layers);
    }
    layer_list_free(&layers);
    return exit_status;
}

static int run_command(request *r, int count, char **words) {
    if (r->help) return printf("%s", help) < 0;
    if (r->version) return printf("polytap %s\n", polytap_version()) < 0;
    if (count == 0) REFUSE("no command was given\n%s", help);
    const bool bench = strcmp(words[0], "bench") == 0;
    if (bench || strcmp(words[0], "explain") == 0)
        return run_on_layers(r, bench, count - 1, words + 1);
    if (strcmp(words[0], "cache") != 0)
        REFUSE("unknown command \"%s\"; the commands are bench, explain and cache", words[0]);
    const bool clear = count > 1 && strcmp(words[1], "clear") == 0;
    if (count > 1 + clear) REFUSE("cache takes only \"clear\", not \"%s\"", words[1 + clear]);
    if (r->layer_option) REFUSE("--%s is not an option of cache", r->layer_option);
    return run_cache(&r->chosen, clear);
}

int main(int argc, char **argv) {
    request r = {0};
    read_options(&r, argc, argv);
    const int exit_status = run_command(&r, argc - optind, argv + optind);
    if (fflush(stdout) != 0 || ferror(stdout)) errx(EXIT_FAILURE, "cannot write the output");
    return exit_status;
}
