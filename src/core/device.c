/* Finding a device's back end, and the calls that go straight to it. */
#include "error.h"
#include "job.h"

static polytap_status backend_of(polytap_device device, const pt_backend **backend) {
    PT_REQUIRE(device.kind == POLYTAP_CPU || device.kind == POLYTAP_CUDA, "unknown device kind %d",
               (int)device.kind);
    *backend = device.kind == POLYTAP_CUDA ? &pt_cuda_backend : &pt_cpu_backend;
    return POLYTAP_OK;
}

polytap_status polytap_device_name(polytap_device device, char *name, size_t capacity) {
    const pt_backend *backend;
    PT_TRY(backend_of(device, &backend));
    pt_text text = pt_text_over(name, name ? capacity : 0);
    return backend->name(device.index, &text);
}

polytap_status pt_find_backend(polytap_device device, const pt_backend **backend) {
    PT_TRY(backend_of(device, backend));
    return polytap_device_name(device, NULL, 0);
}

polytap_status pt_check_memory(polytap_device device, void *stream, const char *name,
                               const void *data, size_t alignment) {
    PT_REQUIRE(data, "%s has a null data pointer", name);
    PT_REQUIRE((uintptr_t)data % alignment == 0, "%s is at %p, but must be aligned to %zu bytes",
               name, data, alignment);
    const int gpu = pt_cuda_backend.locate(data, device.kind == POLYTAP_CUDA ? stream : NULL);
    if (gpu == PT_ANY_DEVICE || gpu == (device.kind == POLYTAP_CUDA ? device.index : -1))
        return POLYTAP_OK;
    if (gpu < 0)
        return pt_fail(POLYTAP_INVALID, "%s (at %p) is on the cpu, but the plan is for cuda:%d",
                       name, data, device.index);
    PT_REQUIRE(device.kind == POLYTAP_CUDA, "%s (at %p) is on cuda:%d, but the plan is for the cpu",
               name, data, gpu);
    return pt_fail(POLYTAP_INVALID, "%s (at %p) is on cuda:%d, but the plan is for cuda:%d", name,
                   data, gpu, device.index);
}

polytap_status polytap_alloc(polytap_device device, size_t bytes, void **data) {
    PT_REQUIRE(data, "the place for the pointer is null");
    *data = NULL;
    const pt_backend *backend;
    PT_TRY(pt_find_backend(device, &backend));
    return bytes ? backend->alloc(device.index, bytes, data) : POLYTAP_OK;
}

void polytap_free(polytap_device device, void *data) {
    const pt_backend *backend;
    if (data && backend_of(device, &backend) == POLYTAP_OK) backend->free(device.index, data);
}

polytap_status polytap_copy(polytap_device device, void *to, const void *from, size_t bytes) {
    const pt_backend *backend;
    PT_TRY(pt_find_backend(device, &backend));
    if (bytes == 0) return POLYTAP_OK;
    PT_REQUIRE(to && from, "cannot copy %zu bytes from %p to %p", bytes, from, to);
    return backend->copy(device.index, to, from, bytes);
}
