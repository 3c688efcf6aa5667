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

/* ---- Rows ---- */

void pt_choose_rows(const pt_nest *nest, pt_tile *tile) {
    enum { LONG = 8 * PT_LINE }; /* so that its last, partial vector hardly counts */
    for (tile->row_loops = 1; tile->row_loops < nest->rank; tile->row_loops++) {
        const int64_t width = pt_row_width(nest, tile);
        if (width >= LONG || (width > PT_LINE && width % PT_LINE == 0)) return;
    }
}

pt_tile_values pt_find_rows(const pt_tile_worker *worker, int tensor, const pt_tile *tile) {
    const pt_nest *nest = &worker->tiled->nest;
    const pt_tile_values none = {NULL, 0};
    if (nest->dtypes[tensor] != POLYTAP_FLOAT32) return none;
    int64_t offset = 0, width = 1, rows = 1, pitch = 0;
    for (int l = 0; l < nest->rank; l++) {
        const int64_t stride = nest->loops[l].strides[tensor], size = tile->size[l];
        const bool in_row = l < tile->row_loops;
        offset += tile->start[l] * stride;
        if (size == 1) continue;
        if (!in_row && rows == 1) pitch = stride;
        if (stride != (in_row ? width : rows * pitch)) return none;
        *(in_row ? &width : &rows) *= size;
    }
    const float *data = pt_nest_tensor(worker->tensors, tensor);
    return (pt_tile_values){data + offset, rows > 1 ? pitch : width};
}

static bool varies(const pt_nest *nest, int tensor, const pt_tile *tile, int from_loop) {
    for (int l = from_loop; l < nest->rank && tensor != PT_CONSTANT; l++)
        if (tile->size[l] > 1 && nest->loops[l].strides[tensor] != 0) return true;
    return false;
}

pt_tile_values pt_read_tile(const pt_tile_worker *worker, int tensor, const pt_tile *tile,
                            float *buffer) {
    const pt_nest *nest = &worker->tiled->nest;
    const pt_tile_values in_place = pt_find_rows(worker, tensor, tile);
    if (in_place.data) return in_place;
    /* One row of an operand may serve them all. The input's buffer is stepped in place. */
    const bool rows_differ = tensor == PT_INPUT || varies(nest, tensor, tile, tile->row_loops);
    pt_tile needed = *tile;
    for (int l = tile->row_loops; l < nest->rank && !rows_differ; l++) needed.size[l] = 1;
    pt_fetch_tile(worker, tensor, &needed, buffer);
    return (pt_tile_values){buffer, rows_differ ? pt_row_width(nest, tile) : 0};
}

/* ---- Steps ---- */

static float first_element(const pt_tile_worker *worker, int tensor, pt_tile tile) {
    for (int l = 0; l < PT_LOOPS; l++) tile.size[l] = 1;
    float copy;
    return *pt_read_tile(worker, tensor, &tile, &copy).data;
}

static void take_step(const pt_tile_worker *worker, const pt_nest_step *step, const pt_tile *tile,
                      pt_rows rows) {
    const pt_nest *nest = &worker->tiled->nest;
    const bool each =
        varies(nest, step->tensors[0], tile, 0) || varies(nest, step->tensors[1], tile, 0);
    pt_arguments arguments = {{step->constants[0], step->constants[1]}, {NULL}};
    bool adjoin = rows.from_pitch == rows.width && rows.to_pitch == rows.width;
    for (int i = 0; i < step->parameters; i++) {
        const int tensor = step->tensors[i];
        if (!each) {
            if (tensor != PT_CONSTANT) arguments.all[i] = first_element(worker, tensor, *tile);
            continue;
        }
        float *buffer = worker->buffers[PT_TILE_A + i];
        pt_tile_values values = {buffer, 0};
        if (tensor != PT_CONSTANT) values = pt_read_tile(worker, tensor, tile, buffer);
        else
            for (int64_t j = 0; j < rows.width; j++) buffer[j] = step->constants[i];
        arguments.each[i] = arguments.each[1] = values.data;
        rows.each_pitch[i] = rows.each_pitch[1] = values.pitch;
        adjoin &= values.pitch == rows.width;
    }
    if (adjoin) {
        rows.width *= rows.count;
        rows.count = 1;
    }
    worker->kernels->step_rows(step->kind, &arguments, &rows);
}

/* The last step writes to `last` instead of the buffer, if that has data. */
static pt_tile_values take_steps(const pt_tile_worker *worker, const pt_nest_steps *steps,
                                 const pt_tile *tile, pt_tile_values values, float *buffer,
                                 pt_tile_values last) {
    const pt_nest *nest = &worker->tiled->nest;
    const int64_t width = pt_row_width(nest, tile);
    const int64_t count = pt_tile_volume(nest, tile->size, ~0U << tile->row_loops);
    for (int s = 0; s < steps->count; s++) {
        const pt_tile_values to =
            s == steps->count - 1 && last.data ? last : (pt_tile_values){buffer, width};
        take_step(
            worker, &steps->at[s], tile,
            (pt_rows){(float *)to.data, values.data, count, width, to.pitch, values.pitch, {0}});
        values = to;
    }
    return values;
}

pt_tile_values pt_step_tile(const pt_tile_worker *worker, const pt_nest_steps *steps,
                            const pt_tile *tile, pt_tile_values values, float *buffer) {
    return take_steps(worker, steps, tile, values, buffer, (pt_tile_values){NULL, 0});
}

void pt_write_tile(const pt_tile_worker *worker, const pt_nest_steps *steps, const pt_tile *tile,
                   pt_tile_values values, float *buffer, int64_t offset) {
    pt_tile_values output = pt_find_rows(worker, PT_OUTPUT, tile);
    if (output.data) output.data += offset;
    values = take_steps(worker, steps, tile, values, buffer, output);
    if (values.data == output.data) return;

    const pt_copy back = copy_of(worker, PT_OUTPUT, tile);
    pt_copy copy = {.to = (char *)back.from + offset * pt_dtype_bytes(back.from_dtype),
                    .from = values.data,
                    .to_dtype = back.from_dtype,
                    .from_dtype = POLYTAP_FLOAT32,
                    .rank = back.rank};
    int64_t stride = 1;
    for (int l = 0; l < copy.rank; stride *= tile->size[l++]) {
        if (l == tile->row_loops) stride = values.pitch;
        copy.spans[l] = (pt_span){tile->size[l], back.spans[l].from, stride};
    }
    worker->kernels->copy(&copy);
}
