/* Packing the input under a tile: padding, strides, layout, type and `before` steps all
 * end here. */
#include "cpu/padding.h"
#include "cpu/work.h"

#include <string.h>

typedef struct packer {
    const pt_work *work;
    const pt_box *tile;
    bool writes_zeros;
    int64_t plane_strides[3];
} packer;

/* Narrows `to` and `from` to each segment of each plane along axis a, then goes on to the next. */
static void pack_axes(const packer *p, int a, const pt_view *to, const pt_view *from,
                      int64_t *size) {
    static const float zero = 0;
    static const pt_view zeros = {(void *)&zero, POLYTAP_FLOAT32, {0}};
    if (a == 3) {
        pt_copy_view(p->work->kernels, *to, *from, size);
        return;
    }
    const int dim = PT_DEPTH + a;
    const pt_axis *axis = &p->work->problem->axes[a];
    const pt_packing *packing = &p->work->blocking.packing[a];
    for (int64_t plane = 0; plane < packing->planes; plane++) {
        pt_segment segments[PT_REGIONS];
        const int64_t start =
            p->tile->start[dim] * axis->in_stride + p->work->taps[a].shifts[plane];
        const int count =
            pt_split_padded(axis->in_size, p->work->problem->padding_mode, start, axis->in_stride,
                            p->tile->size[dim] + packing->halo, segments);
        for (const pt_segment *s = segments; s < segments + count; s++) {
            if (s->zero && !p->writes_zeros) continue;
            pt_view target = *to, source = s->zero ? zeros : *from;
            target.data = (float *)to->data + plane * p->plane_strides[a] + s->at * to->stride[dim];
            source.data =
                (char *)source.data + s->first * source.stride[dim] * pt_dtype_bytes(source.dtype);
            source.stride[dim] *= s->stride;
            size[dim] = s->count;
            pack_axes(p, a + 1, &target, &source, size);
        }
    }
}

static void pack(const pt_work *work, const pt_view *tensor, const pt_box *tile, float *to,
                 bool writes_zeros) {
    const pt_blocking *b = &work->blocking;
    const int64_t row_planes = b->packing[2].planes * b->plane;
    const packer p = {
        work, tile, writes_zeros, {b->packing[1].planes * row_planes, row_planes, b->plane}};
    const pt_view target = pt_float_view(to, b->input);
    int64_t start[PT_DIMS] = {0}, size[PT_DIMS];
    for (int i = 0; i < PT_DEPTH; i++) {
        start[i] = tile->start[i];
        size[i] = tile->size[i];
    }
    const pt_view source = pt_view_from(tensor, start);
    pack_axes(&p, 0, &target, &source, size);
}

static void pack_operand(const pt_worker *worker, const pt_view *operand, const pt_box *tile,
                         float *to) {
    pack(worker->work, operand, tile, to, true);
}

pt_box pt_input_under(const pt_work *work, const pt_box *tile) {
    pt_box box = *tile;
    for (int a = 0, dim = PT_DEPTH; a < 3; a++, dim++) {
        const pt_axis *axis = &work->problem->axes[a];
        const pt_taps *taps = &work->taps[a];
        const int64_t first = tile->start[dim] * axis->in_stride;
        const int64_t last =
            first + (tile->size[dim] - 1) * axis->in_stride + taps->shifts[taps->distinct - 1];
        box.start[dim] = pt_greater(first + taps->shifts[0], 0);
        box.size[dim] = pt_lesser(last + 1, axis->in_size) - box.start[dim];
    }
    return box;
}

void pt_pack_input(const pt_worker *worker, const pt_box *tile, bool padding_is_there) {
    const pt_work *work = worker->work;
    const pt_steps *before = &work->problem->before;
    const int64_t pitch = work->blocking.input[PT_CHANNEL];
    pack(work, &worker->source, tile, worker->buffers[PT_PACKED], !padding_is_there);
    if (before->count == 0) return;

    /* The steps run over whole planes, padding included. Packing a tensor of ones shows where the
     * zeros must be put back. */
    float *mask = worker->buffers[PT_MASK];
    pt_box part = *tile;
    part.size[PT_GROUP] = part.size[PT_CHANNEL] = 1;
    if (!padding_is_there) {
        static const float one = 1;
        const pt_view ones = {(void *)&one, POLYTAP_FLOAT32, {0}};
        memset(mask, 0, (size_t)pitch * sizeof *mask);
        pack(work, &ones, &part, mask, false);
    }
    for (int64_t g = 0; g < tile->size[PT_GROUP]; g++) {
        for (int64_t c = 0; c < tile->size[PT_CHANNEL]; c++) {
            float *values = worker->buffers[PT_PACKED] + (g * work->blocking.depth + c) * pitch;
            part.start[PT_GROUP] = tile->start[PT_GROUP] + g;
            part.start[PT_CHANNEL] = tile->start[PT_CHANNEL] + c;
            for (int i = 0; i < before->count; i++)
                pt_apply_step(worker, &before->at[i], &part, values, pitch, pack_operand);
            work->kernels->keep(mask, values, pitch);
        }
    }
}
