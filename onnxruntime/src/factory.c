/* The library's entry points. A run goes through these files:
 *
 *     provider.c     one for each session
 *     partition.c    claims the regions of the model, once
 *     region.c       runs one, with a job for the sizes of its inputs
 *     jobs.c         keeps those jobs, and makes a missing one
 *     translation.c  turns the region into a network, with operators/
 *
 * To ONNX Runtime the provider is one for the CPU even when it runs on a GPU, since its inputs and
 * outputs are always on the host. */
#include "provider.h"

#define EXPORTED __attribute__((visibility("default")))

static const char *get_name(const OrtEpFactory *factory) {
    (void)factory;
    return EP_NAME;
}

static const char *get_vendor(const OrtEpFactory *factory) {
    (void)factory;
    return "polytap";
}

static uint32_t get_vendor_id(const OrtEpFactory *factory) {
    (void)factory;
    return 0;
}

static const char *get_version(const OrtEpFactory *factory) {
    (void)factory;
    return polytap_version();
}

static OrtStatus *get_devices(OrtEpFactory *factory, const OrtHardwareDevice *const *devices,
                              size_t count, OrtEpDevice **ours, size_t capacity, size_t *found) {
    *found = 0;
    for (size_t i = 0; i < count && capacity > 0; i++) {
        if (ort->HardwareDevice_Type(devices[i]) != OrtHardwareDeviceType_CPU) continue;
        EP_TRY(ort->GetEpApi()->CreateEpDevice(factory, devices[i], NULL, NULL, ours));
        *found = 1;
        break;
    }
    return NULL;
}

static OrtStatus *create_provider(OrtEpFactory *factory, const OrtHardwareDevice *const *devices,
                                  const OrtKeyValuePairs *const *metadata, size_t count,
                                  const OrtSessionOptions *options, const OrtLogger *logger,
                                  OrtEp **provider) {
    (void)factory, (void)devices, (void)metadata, (void)count;
    return ep_create_provider(options, logger, provider);
}

static void release_provider(OrtEpFactory *factory, OrtEp *provider) {
    (void)factory;
    ep_destroy_provider(provider);
}

static OrtStatus *create_no_transfer(OrtEpFactory *factory, OrtDataTransferImpl **transfer) {
    (void)factory;
    *transfer = NULL;
    return NULL;
}

static bool is_stream_aware(const OrtEpFactory *factory) {
    (void)factory;
    return false;
}

EXPORTED OrtStatus *CreateEpFactories(const char *name, const OrtApiBase *base,
                                      const OrtLogger *logger, OrtEpFactory **factories,
                                      size_t capacity, size_t *count) {
    static OrtEpFactory factory = {.ort_version_supported = EP_API_VERSION,
                                   .GetName = get_name,
                                   .GetVendor = get_vendor,
                                   .GetVendorId = get_vendor_id,
                                   .GetVersion = get_version,
                                   .GetSupportedDevices = get_devices,
                                   .CreateEp = create_provider,
                                   .ReleaseEp = release_provider,
                                   .CreateDataTransfer = create_no_transfer,
                                   .IsStreamAware = is_stream_aware};
    (void)name, (void)logger;
    ort = base->GetApi(EP_API_VERSION);
    if (!ort) {
        ort = base->GetApi(1);
        return ep_error(ORT_FAIL, "ONNX Runtime is %s, but the plugin needs 1.%d or later",
                        base->GetVersionString(), EP_API_VERSION);
    }
    *count = capacity > 0;
    if (capacity > 0) *factories = &factory;
    return NULL;
}

EXPORTED OrtStatus *ReleaseEpFactory(OrtEpFactory *factory) {
    (void)factory;
    return NULL;
}
