/* A packed weight is a list of copies, one for each layout that a job has asked for. The list only
 * grows, so runs read it without a lock. */
#include "packed.h"

#include "error.h"
#include "tensor.h"

#include <stdatomic.h>
#include <stdlib.h>

typedef struct copy {
    struct copy *next;
    polytap_device device;
    polytap_tensor weight;
    pt_packed_form packing;
    void *data;
} copy;

struct polytap_packed_weight {
    _Atomic(copy *) copies;
};

polytap_status polytap_packed_weight_create(polytap_packed_weight **packed) {
    PT_REQUIRE(packed, "the place for the packed weight is null");
    *packed = calloc(1, sizeof **packed);
    return *packed ? POLYTAP_OK : pt_out_of_memory("a packed weight");
}

void polytap_packed_weight_destroy(polytap_packed_weight *packed) {
    for (copy *c = packed ? packed->copies : NULL, *next; c; c = next) {
        next = c->next;
        polytap_free(c->device, c->data);
        free(c);
    }
    free(packed);
}

/* Where the sides have changed places, what the back end packs is the caller's input. */
static pt_packed_form packing_of(const polytap_job *job) {
    if (!job->work || !job->backend->packing || job->problem.sides_swapped)
        return (pt_packed_form){0};
    return job->backend->packing(job->work);
}

polytap_status pt_find_packed(const polytap_packed_weight *packed, const polytap_job *job,
                              const polytap_tensor *weight, void **data) {
    const pt_packed_form wanted = packing_of(job);
    *data = NULL;
    for (const copy *c = packed->copies; c; c = c->next) {
        PT_REQUIRE(c->weight.data == weight->data && pt_same_layout(&c->weight, weight),
                   "the weight is %s at %p, but the packed weight was made from %s at %p",
                   PT_SHAPE(weight), weight->data, PT_SHAPE(&c->weight), c->weight.data);
        if (c->packing.layout == wanted.layout && c->packing.bytes == wanted.bytes) *data = c->data;
    }
    return POLYTAP_OK;
}

polytap_status polytap_pack_weight(polytap_packed_weight *packed, const polytap_job *job,
                                   const polytap_tensor *weight, void *stream) {
    PT_REQUIRE(packed && job && weight, "the %s is null",
               !packed ? "packed weight"
               : !job  ? "job"
                       : "weight");
    return pt_pack_weights(packed, job, weight, NULL, stream);
}

polytap_status pt_pack_weights(polytap_packed_weight *packed, const polytap_job *job,
                               const polytap_tensor *weight, const void *second_weight,
                               void *stream) {
    PT_TRY(pt_check_as_prepared("the weight", weight, &job->args.weight));
    copy made = {.device = job->device, .weight = *weight, .packing = packing_of(job)};
    PT_TRY(pt_find_packed(packed, job, weight, &made.data));
    if (made.data || made.packing.bytes == 0) return POLYTAP_OK;
    PT_TRY(pt_check_memory(job->device, stream, "the weight", weight->data,
                           (size_t)pt_dtype_bytes(weight->dtype)));

    PT_TRY(polytap_alloc(job->device, made.packing.bytes, &made.data));
    const pt_buffers buffers[2] = {{.weight = weight->data, .packed_weight = made.data},
                                   {.weight = second_weight}};
    copy *added = malloc(sizeof *added);
    const polytap_status status = added ? job->backend->pack(job->work, buffers, stream)
                                        : pt_out_of_memory("a packed weight");
    if (status != POLYTAP_OK) {
        polytap_free(job->device, made.data);
        free(added);
        return status;
    }
    *added = made;
    while (!atomic_compare_exchange_weak(&packed->copies, &added->next, added)) continue;
    return POLYTAP_OK;
}
