// The header is C++ too: its macros initialise, and the shared library's functions link.
#include <polytap.h>

#include <cstring>

int main() {
    polytap_layer layer = POLYTAP_LAYER_INIT;
    polytap_options options = POLYTAP_OPTIONS_INIT;
    polytap_args args = POLYTAP_ARGS_INIT;
    polytap_cache_info cache = POLYTAP_CACHE_INFO_INIT;
    const int64_t sizes[] = {5, 5};
    layer.operation = POLYTAP_MATMUL;
    args.input = args.weight = polytap_dense_tensor(nullptr, POLYTAP_FLOAT32, 2, sizes);

    polytap_plan *plan = nullptr;
    polytap_job *job = nullptr;
    const bool works = polytap_plan_create(&layer, &options, &plan) == POLYTAP_OK &&
                       polytap_prepare(plan, &args, &job) == POLYTAP_OK &&
                       polytap_tensor_bytes(&args.output) == 100 &&
                       cache.struct_size == sizeof cache &&
                       std::strcmp(polytap_version(), POLYTAP_VERSION) == 0;
    polytap_job_destroy(job);
    polytap_plan_destroy(plan);
    return works ? 0 : 1;
}
