#include "provider.h"

#include "partition.h"
#include "region.h"

#include <stdio.h>

/* ---- Settings ---- */

#define OPTION_PREFIX "ep.polytapexecutionprovider." /* ONNX Runtime puts it before each key */

/* A whole number of up to four digits. */
static bool read_count(const char *text, int *count) {
    const size_t digits = strspn(text, "0123456789");
    *count = (int)strtol(text, NULL, 10);
    return digits >= 1 && digits <= 4 && !text[digits];
}

static OrtStatus *read_option(ep_provider *p, const char *key, const char *text) {
    const char *wanted;
    if (strcmp(key, "device") == 0) {
        wanted = "cpu, cuda, or cuda: and a number";
        p->device.kind = strcmp(text, "cpu") == 0 ? POLYTAP_CPU : POLYTAP_CUDA;
        if (p->device.kind == POLYTAP_CPU || strcmp(text, "cuda") == 0 ||
            (strncmp(text, "cuda:", 5) == 0 && read_count(text + 5, &p->device.index)))
            return NULL;
    } else if (strcmp(key, "math") == 0) {
        static const char *const names[] = {
            [POLYTAP_MATH_FP32] = "fp32", [POLYTAP_MATH_FMA] = "fma", [POLYTAP_MATH_TF32] = "tf32"};
        wanted = "fp32, fma or tf32";
        for (p->math = 0; (int)p->math < EP_COUNT(names); p->math++)
            if (strcmp(text, names[p->math]) == 0) return NULL;
    } else if (strcmp(key, "threads") == 0) {
        wanted = "a number from 0 to 9999";
        int threads;
        const bool valid = read_count(text, &threads);
        p->threads = threads;
        if (valid) return NULL;
    } else if (strcmp(key, "claim") == 0) {
        wanted = "convolutions or everything";
        p->claims_everything = strcmp(text, "everything") == 0;
        if (p->claims_everything || strcmp(text, "convolutions") == 0) return NULL;
    } else
        return ep_error(ORT_INVALID_ARGUMENT,
                        "there is no option \"%.100s\", only device, math, threads and claim", key);
    return ep_error(ORT_INVALID_ARGUMENT, "%s is \"%.100s\", but must be %s", key, text, wanted);
}

static OrtStatus *read_options(ep_provider *p, const OrtSessionOptions *options) {
    OrtKeyValuePairs *entries;
    EP_TRY(ort->GetSessionOptionsConfigEntries(options, &entries));
    const char *const *keys, *const *texts;
    size_t count;
    ort->GetKeyValuePairs(entries, &keys, &texts, &count);
    const size_t prefix = strlen(OPTION_PREFIX);
    OrtStatus *status = NULL;
    for (size_t i = 0; i < count && !status; i++)
        if (strncmp(keys[i], OPTION_PREFIX, prefix) == 0)
            status = read_option(p, keys[i] + prefix, texts[i]);
    ort->ReleaseKeyValuePairs(entries);
    return status;
}

static OrtStatus *open_device(ep_provider *p) {
    char name[256];
    const float one = 1;
    EP_TRY(ep_check(polytap_device_name(p->device, name, sizeof name)));
    ep_log(p->logger, ORT_LOGGING_LEVEL_INFO, "runs on %s", name);
    EP_TRY(ep_check(polytap_alloc(p->device, sizeof one, &p->one)));
    return ep_check(polytap_copy(p->device, p->one, &one, sizeof one));
}

/* ---- What ONNX Runtime calls ---- */

static const char *get_name(const OrtEp *provider) {
    (void)provider;
    return EP_NAME;
}

static OrtStatus *get_capability(OrtEp *provider, const OrtGraph *graph,
                                 OrtEpGraphSupportInfo *claims) {
    const ep_provider *p = (const ep_provider *)provider;
    return ep_claim_regions(graph, p->claims_everything, p->logger, claims);
}

static void release_regions(OrtEp *provider, OrtNodeComputeInfo **regions, size_t count) {
    (void)provider;
    for (size_t i = 0; i < count; i++) {
        ep_destroy_region(regions[i]);
        regions[i] = NULL;
    }
}

static OrtStatus *compile(OrtEp *provider, const OrtGraph **graphs, const OrtNode **fused_nodes,
                          size_t count, OrtNodeComputeInfo **regions, OrtNode **context_nodes) {
    (void)context_nodes;
    for (size_t i = 0; i < count; i++) {
        OrtStatus *status =
            ep_create_region((ep_provider *)provider, graphs[i], fused_nodes[i], &regions[i]);
        if (!status) continue;
        release_regions(provider, regions, i + 1);
        return status;
    }
    return NULL;
}

OrtStatus *ep_create_provider(const OrtSessionOptions *options, const OrtLogger *logger,
                              OrtEp **provider) {
    ep_provider *p = calloc(1, sizeof *p);
    if (!p) return ep_out_of_memory();
    p->base = (OrtEp){.ort_version_supported = EP_API_VERSION,
                      .GetName = get_name,
                      .GetCapability = get_capability,
                      .Compile = compile,
                      .ReleaseNodeComputeInfos = release_regions};
    p->logger = logger;
    p->workspaces = (ep_workspaces){.lock = PTHREAD_MUTEX_INITIALIZER};
    OrtStatus *status = read_options(p, options);
    if (!status) status = open_device(p);
    if (status) ep_destroy_provider(&p->base);
    else *provider = &p->base;
    return status;
}

void ep_destroy_provider(OrtEp *provider) {
    ep_provider *p = (ep_provider *)provider;
    ep_free_workspaces(&p->workspaces, p->device);
    if (p->one) polytap_free(p->device, p->one);
    free(p);
}
