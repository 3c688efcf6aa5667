#include "tile.h"

int64_t pt_tile_volume(const pt_nest *nest, const int64_t *size, unsigned loops) {
    int64_t volume = 1;
    for (int l = 0; l < nest->rank; l++) volume *= loops >> l & 1 ? size[l] : 1;
    return volume;
}

void pt_grow_tile(pt_tiled_nest *tiled, unsigned loops, int64_t volume) {
    for (int l = 0; l < tiled->nest.rank; l++) {
        if (!(loops >> l & 1)) continue;
        int64_t room = volume / pt_tile_volume(&tiled->nest, tiled->tile, loops & ~(1U << l));
        const int64_t size = tiled->nest.loops[l].size;
        if (room < size && room > PT_LINE) room -= room % PT_LINE;
        tiled->tile[l] = pt_greater(tiled->tile[l], pt_lesser(room, size));
    }
}

int64_t pt_tiles_along(const pt_tiled_nest *tiled, unsigned loops) {
    int64_t count = 1;
    for (int l = 0; l < tiled->nest.rank; l++)
        count *= loops >> l & 1 ? pt_ceil_div(tiled->nest.loops[l].size, tiled->tile[l]) : 1;
    return count;
}

void pt_place_tile(const pt_tiled_nest *tiled, unsigned loops, int64_t number, pt_tile *tile) {
    for (int l = 0; l < tiled->nest.rank; l++) {
        if (!(loops >> l & 1)) continue;
        const int64_t size = tiled->nest.loops[l].size, count = pt_ceil_div(size, tiled->tile[l]);
        tile->start[l] = number % count * tiled->tile[l];
        tile->size[l] = pt_lesser(tiled->tile[l], size - tile->start[l]);
        number /= count;
    }
}

/* From a tensor's part of the tile to dense values, whose address is left to the caller. */
static pt_copy copy_of(const pt_tile_worker *worker, int tensor, const pt_tile *tile) {
    const pt_nest *nest = &worker->tiled->nest;
    pt_copy copy = {
        .to_dtype = POLYTAP_FLOAT32, .from_dtype = nest->dtypes[tensor], .rank = nest->rank};
    int64_t offset = 0, dense = 1;
    for (int l = 0; l < nest->rank; dense *= tile->size[l++]) {
        copy.spans[l] = (pt_span){tile->size[l], dense, nest->loops[l].strides[tensor]};
        offset += tile->start[l] * copy.spans[l].from;
    }
    copy.from = (const char *)pt_nest_tensor(worker->tensors, tensor) +
                offset * pt_dtype_bytes(copy.from_dtype);
    return copy;
}

/* Only float32 has vector loops that transpose or broadcast. So this widens the source in its own
 * order, and leaves `copy` to rearrange that. */
static void widen_first(const pt_tile_worker *worker, pt_copy *copy) {
    pt_copy first = *copy;
    first.to = worker->buffers[PT_TILE_STAGED];
    for (int l = 0; l < copy->rank; l++)
        if (first.spans[l].from == 0) first.spans[l].size = 1;
    for (int l = 0; l < copy->rank; l++) {
        pt_span *span = &first.spans[l];
        span->to = 1;
        for (const pt_span *other = first.spans; other < first.spans + copy->rank; other++)
            if (other->from < span->from || (other->from == span->from && other < span))
                span->to *= other->size;
        copy->spans[l].from = span->from == 0 ? 0 : span->to;
    }
    worker->kernels->copy(&first);
    copy->from = first.to;
    copy->from_dtype = POLYTAP_FLOAT32;
}

void pt_fetch_tile(const pt_tile_worker *worker, int tensor, const pt_tile *tile, float *to) {
    pt_copy copy = copy_of(worker, tensor, tile);
    copy.to = to;
    bool in_order = true;
    for (int l = copy.rank - 1; l >= 0; l--)
        if (tile->size[l] > 1) in_order = copy.spans[l].from == 1;
    if (copy.from_dtype != POLYTAP_FLOAT32 && !in_order) widen_first(worker, &copy);
    worker->kernels->copy(&copy);
}

void pt_store_tile(const pt_tile_worker *worker, const pt_tile *tile, int64_t offset,
                   const float *values) {
    const pt_copy back = copy_of(worker, PT_OUTPUT, tile);
    pt_copy copy = {(char *)back.from + offset * pt_dtype_bytes(back.from_dtype),
                    values,
                    back.from_dtype,
                    POLYTAP_FLOAT32,
                    back.rank,
                    {{0}}};
    for (int l = 0; l < copy.rank; l++)
        copy.spans[l] = (pt_span){tile->size[l], back.spans[l].from, back.spans[l].to};
    worker->kernels->copy(&copy);
}

static bool varies(const pt_nest *nest, int tensor, const pt_tile *tile) {
    for (int l = 0; l < nest->rank && tensor != PT_CONSTANT; l++)
        if (tile->size[l] > 1 && nest->loops[l].strides[tensor] != 0) return true;
    return false;
}

void pt_step_tile(const pt_tile_worker *worker, const pt_nest_steps *steps, const pt_tile *tile,
                  float *values) {
    const pt_nest *nest = &worker->tiled->nest;
    const int64_t count = pt_tile_volume(nest, tile->size, ~0U);
    pt_tile corner = *tile;
    for (int l = 0; l < nest->rank; l++) corner.size[l] = 1;

    for (const pt_nest_step *step = steps->at; step < steps->at + steps->count; step++) {
        pt_arguments arguments = {{step->constants[0], step->constants[1]}, {NULL}};
        const bool each =
            varies(nest, step->tensors[0], tile) || varies(nest, step->tensors[1], tile);
        for (int i = 0; i < step->parameters; i++) {
            float *to = each ? worker->buffers[PT_TILE_A + i] : &arguments.all[i];
            if (step->tensors[i] != PT_CONSTANT)
                pt_fetch_tile(worker, step->tensors[i], each ? tile : &corner, to);
            else if (each)
                for (int64_t j = 0; j < count; j++) to[j] = step->constants[i];
            if (each) arguments.each[i] = arguments.each[1] = to;
        }
        worker->kernels->step(step->kind, &arguments, values, count);
    }
}
