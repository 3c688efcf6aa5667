/* One task of the first pass: the sums of a tile, for some output channels of some groups. */
#include "work.h"

/* The most terms summed in one go, for kernels so large that even one channel has more. */
enum { LONGEST_SUM = 512 };

/* Packs the weights of one product's rows in each of a box's groups, for the channels of `tile`. */
static void pack_weights(const pt_worker *worker, const pt_box *tile, int64_t first, int64_t rows,
                         float *to) {
    const pt_work *work = worker->work;
    const pt_problem *problem = work->problem;
    const pt_strides *s = &problem->weight;
    const int64_t pitch = work->blocking.rows, channel = work->kernel * pitch;
    const int64_t offset = tile->start[PT_SAMPLE] * s->sample + tile->start[PT_GROUP] * s->group +
                           tile->start[PT_CHANNEL] * problem->weight_in_channel +
                           first * s->channel;
    const int64_t height = problem->axes[1].kernel, width = problem->axes[2].kernel;
    const pt_copy copy = {to,
                          (const char *)worker->tensors->weight +
                              offset * pt_dtype_bytes(problem->dtype),
                          POLYTAP_FLOAT32,
                          problem->dtype,
                          6,
                          {{tile->size[PT_GROUP], work->blocking.depth * channel, s->group},
                           {tile->size[PT_CHANNEL], channel, problem->weight_in_channel},
                           {problem->axes[0].kernel, height * width * pitch, s->axis[0]},
                           {height, width * pitch, s->axis[1]},
                           {width, pitch, s->axis[2]},
                           {rows, 1, s->channel}}};
    work->kernels->copy(&copy);
}

static void pack_bias(const pt_worker *worker, const pt_box *box) {
    const pt_problem *problem = worker->work->problem;
    const pt_view bias = pt_view_of(worker->tensors->bias, problem->dtype, &problem->bias);
    const pt_view to = {worker->buffers[PT_BIAS], POLYTAP_FLOAT32, {box->size[PT_CHANNEL], 1}};
    const int64_t start[PT_DIMS] = {box->start[PT_GROUP], box->start[PT_CHANNEL]};
    const int64_t size[PT_DIMS] = {box->size[PT_GROUP], box->size[PT_CHANNEL], 1, 1, 1, 1};
    pt_copy_view(worker->work->kernels, to, pt_view_from(&bias, start), size);
}

/* Runs `whole`, which has no terms yet, for every phase and every chunk of the tile's channels. A
 * hole is a product without terms, which leaves the bias. */
static void multiply(const pt_work *work, const pt_box *tile, const pt_product *whole) {
    const pt_blocking *b = &work->blocking;
    const int64_t *size = tile->size, samples = work->passes[0].reach[PT_SAMPLE];
    const int64_t slabs = b->packing[1].halo ? size[PT_DEPTH] : 1;
    const int64_t pixels = (size[PT_DEPTH] - slabs) * b->sums_slab + size[PT_WIDTH] +
                           ((size[PT_HEIGHT] - 1) * samples + size[PT_SAMPLE] - 1) * b->row_pitch;
    pt_product product = *whole;
    product.vectors = pt_ceil_div(pixels, work->kernels->lanes);

    for (int64_t first = 0; first == 0 || first < size[PT_CHANNEL]; first += b->chunk) {
        const int64_t channels = pt_lesser(b->chunk, size[PT_CHANNEL] - first);
        const bool last = first + channels == size[PT_CHANNEL];
        product.weight = whole->weight + first * work->kernel * b->rows;
        for (int64_t phase = 0; phase < work->phases; phase++) {
            const int64_t *before = work->taps_before + phase;
            const int64_t terms = (before[1] - before[0]) * channels;
            if (before[1] == before[0] && !last) continue;
            for (int64_t done = 0; done == 0 || done < terms; done += LONGEST_SUM) {
                product.terms = work->terms + before[0] * b->chunk + done;
                product.term_count = pt_lesser(terms - done, LONGEST_SUM);
                product.accumulate = terms > 0 && (whole->accumulate || first > 0 || done > 0);
                product.bias = last && done + LONGEST_SUM >= terms ? whole->bias : NULL;
                for (int64_t d = 0; d < slabs; d++) {
                    product.input = whole->input + first * b->input_pitch + d * b->input_slab;
                    product.sums = whole->sums + phase * b->phase + d * b->sums_slab;
                    work->kernels->multiply(&product);
                }
            }
        }
    }
}

/* Copies a band's sums to `to`, interleaving the phases. An axis that ends part of the way through
 * its phases has a second piece, for the last q. */
static void interleave(const pt_work *work, const pt_box *band, const float *sums,
                       int64_t group_pitch, const pt_view *to) {
    const pt_blocking *b = &work->blocking;
    const int64_t row_phases = work->taps[2].phases * b->phase;
    const int64_t phase_strides[3] = {work->taps[1].phases * row_phases, row_phases, b->phase};
    const int64_t strides[3] = {b->sums_slab, b->row_pitch * work->passes[0].reach[PT_SAMPLE], 1};
    int64_t whole[3], rest[3];
    int ragged = 0;
    for (int a = 0; a < 3; a++) {
        whole[a] = band->size[PT_DEPTH + a] / work->problem->axes[a].step;
        rest[a] = band->size[PT_DEPTH + a] % work->problem->axes[a].step;
        ragged |= (rest[a] > 0) << a;
    }
    for (int ends = 0; ends <= ragged; ends++) {
        if (ends & ~ragged) continue;
        pt_copy copy = {to->data,
                        sums,
                        to->dtype,
                        POLYTAP_FLOAT32,
                        PT_MAX_COPY_RANK,
                        {{band->size[PT_GROUP], to->stride[PT_GROUP], group_pitch},
                         {band->size[PT_CHANNEL], to->stride[PT_CHANNEL], b->sums_pitch},
                         {band->size[PT_SAMPLE], to->stride[PT_SAMPLE], b->row_pitch}}};
        for (int a = 0; a < 3; a++) {
            const int64_t step = work->problem->axes[a].step, stride = to->stride[PT_DEPTH + a];
            const bool end = ends >> a & 1;
            copy.spans[3 + 2 * a] = (pt_span){end ? 1 : whole[a], step * stride, strides[a]};
            copy.spans[4 + 2 * a] = (pt_span){end ? rest[a] : step, stride, phase_strides[a]};
            if (!end) continue;
            copy.to = (char *)copy.to + whole[a] * step * stride * pt_dtype_bytes(to->dtype);
            copy.from = (const float *)copy.from + whole[a] * strides[a];
        }
        work->kernels->copy(&copy);
    }
}

static void finish_band(const pt_worker *worker, const pt_box *band, const float *sums,
                        int64_t group_pitch) {
    const bool direct = worker->pass->count == 0 && worker->target.dtype == POLYTAP_FLOAT32;
    const pt_view to = direct ? pt_view_from(&worker->target, band->start)
                              : pt_values_view(worker->buffers[PT_VALUES], band);
    interleave(worker->work, band, sums, group_pitch, &to);
    if (!direct) pt_finish(worker, band);
}

static bool same_weights(const pt_worker *worker, const pt_box *box) {
    const int64_t *now = box->start, *then = worker->last.start;
    return worker->warm && now[PT_GROUP] == then[PT_GROUP] && now[PT_CHANNEL] == then[PT_CHANNEL] &&
           (now[PT_SAMPLE] == then[PT_SAMPLE] || worker->work->problem->weight.sample == 0);
}

static bool same_padding(const pt_worker *worker, const pt_box *box) {
    bool same = worker->warm && box->size[PT_GROUP] <= worker->last.size[PT_GROUP] &&
                box->size[PT_SAMPLE] == worker->last.size[PT_SAMPLE];
    for (int i = PT_DEPTH; i < PT_DIMS; i++) same &= box->start[i] == worker->last.start[i];
    return same;
}

void pt_convolve(pt_worker *worker, const pt_box *box) {
    const pt_work *work = worker->work;
    const pt_problem *problem = work->problem;
    const pt_blocking *b = &work->blocking;
    const int64_t inputs = problem->in_channels, outputs = box->size[PT_CHANNEL];
    const int64_t group_weights = b->depth * work->kernel * b->rows;
    const int64_t group_sums = b->band * b->sums_pitch;
    const bool has_weights = same_weights(worker, box), has_padding = same_padding(worker, box);
    if (problem->has_bias && !has_weights) pack_bias(worker, box);

    pt_box tile = *box, band = *box;
    for (int a = 0; a < 3; a++) {
        tile.start[PT_DEPTH + a] /= problem->axes[a].step;
        tile.size[PT_DEPTH + a] = pt_ceil_div(box->size[PT_DEPTH + a], problem->axes[a].step);
    }
    float *weights = worker->buffers[PT_WEIGHTS];
    for (int64_t input = 0; input == 0 || input < inputs; input += b->depth) {
        const bool last = input + b->depth >= inputs;
        tile.start[PT_CHANNEL] = input;
        tile.size[PT_CHANNEL] = pt_lesser(b->depth, inputs - input);
        if (inputs > 0) pt_pack_input(worker, &tile, has_padding || input > 0);

        for (int64_t first = 0; first < outputs; first += b->band) {
            band.start[PT_CHANNEL] = box->start[PT_CHANNEL] + first;
            band.size[PT_CHANNEL] = pt_lesser(b->band, outputs - first);
            /* A band's sums outlive it only if more input channels are to come. */
            float *sums =
                worker->buffers[PT_SUMS] + (b->depth < inputs ? first * b->sums_pitch : 0);
            for (int64_t row = 0; row < band.size[PT_CHANNEL]; row += b->rows) {
                pt_product product = {.rows = pt_lesser(b->rows, band.size[PT_CHANNEL] - row),
                                      .pitch = b->sums_pitch,
                                      .accumulate = input > 0};
                if (inputs > 0 && !(has_weights && b->keeps_weights))
                    pack_weights(worker, &tile, band.start[PT_CHANNEL] + row, product.rows,
                                 weights);
                for (int64_t g = 0; g < box->size[PT_GROUP]; g++) {
                    product.input = worker->buffers[PT_PACKED] + g * b->depth * b->input_pitch;
                    product.weight = weights + g * group_weights;
                    product.sums = sums + g * group_sums + row * b->sums_pitch;
                    if (last && problem->has_bias)
                        product.bias = worker->buffers[PT_BIAS] + g * outputs + first + row;
                    multiply(work, &tile, &product);
                }
                if (b->keeps_weights) weights += box->size[PT_GROUP] * group_weights;
            }
            if (last) finish_band(worker, &band, sums, group_sums);
        }
    }
    worker->warm = true;
    worker->last = *box;
}
