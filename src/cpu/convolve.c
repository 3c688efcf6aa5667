/* One task of the first pass: the sums of a tile, for some output channels of some groups. */
#include "work.h"

/* The most terms summed in one go, for kernels so large that even one channel has more. Every
 * height of column divides it. */
enum { LONGEST_SUM = 420 };

/* Between prefetches, in terms: a loop that branch predictors still count. */
enum { LONGEST_GAP = 16 };

/* A weight is seen with input channels in the place of samples, and taps in that of pixels. */
static pt_view weight_view(const pt_worker *worker, const pt_box *tile) {
    const pt_problem *problem = worker->work->problem;
    const pt_view all = pt_view_of(worker->tensors->weight, problem->dtype, &problem->weight);
    pt_view view = pt_view_from(&all, (int64_t[PT_DIMS]){[PT_SAMPLE] = tile->start[PT_SAMPLE]});
    view.stride[PT_SAMPLE] = problem->weight_in_channel;
    return view;
}

static pt_box weight_box(const pt_problem *problem, const pt_box *tile, int64_t first,
                         int64_t rows) {
    return (pt_box){{tile->start[PT_GROUP], first, tile->start[PT_CHANNEL]},
                    {tile->size[PT_GROUP], rows, tile->size[PT_CHANNEL], problem->axes[0].kernel,
                     problem->axes[1].kernel, problem->axes[2].kernel}};
}

/* Packs the weights of one product's rows in each of a tile's groups. */
static void pack_weights(const pt_worker *worker, const pt_box *tile, int64_t first, int64_t rows,
                         float *to) {
    const pt_work *work = worker->work;
    const pt_view weight = weight_view(worker, tile);
    const pt_box box = weight_box(work->problem, tile, first, rows);
    const int64_t tap = work->blocking.rows, channel = work->kernel * tap,
                  row = box.size[PT_WIDTH] * tap;
    const pt_view packed = {
        to,
        POLYTAP_FLOAT32,
        {work->blocking.depth * channel, 1, channel, box.size[PT_HEIGHT] * row, row, tap}};
    pt_copy_view(work->kernels, packed, pt_view_from(&weight, box.start), box.size);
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

    product.line = samples * b->row_pitch / work->kernels->lanes;

    for (int64_t first = 0; first == 0 || first < size[PT_CHANNEL]; first += b->chunk) {
        const int64_t channels = pt_lesser(b->chunk, size[PT_CHANNEL] - first);
        const bool last = first + channels == size[PT_CHANNEL];
        product.weight = whole->weight + first * work->kernel * b->rows;
        for (int64_t phase = 0; phase < work->phases; phase++) {
            const int64_t *before = work->taps_before + phase;
            const int64_t terms = (before[1] - before[0]) * channels;
            if (before[1] == before[0] && !last) continue;
            product.column = b->columns ? work->columns[phase] : 0;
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

/* The q's and the block of input channels, from `input` on, that a box of the output needs. */
static pt_box tile_of(const pt_work *work, const pt_box *box, int64_t input) {
    pt_box tile = *box;
    tile.start[PT_CHANNEL] = input;
    tile.size[PT_CHANNEL] = pt_lesser(work->blocking.depth, work->problem->in_channels - input);
    for (int a = 0; a < 3; a++) {
        const int64_t step = work->problem->axes[a].step;
        tile.start[PT_DEPTH + a] /= step;
        tile.size[PT_DEPTH + a] = pt_ceil_div(box->size[PT_DEPTH + a], step);
    }
    return tile;
}

/* One block of a task's input channels. */
typedef struct block {
    pt_box box, tile;
    pt_box coming; /* the input that will be packed next */
    bool last, packs_weights;
} block;

/* While a band is multiplied, it fetches its own output, the next band's weights, and its share of
 * the next input. */
static pt_ahead look_ahead(const pt_worker *worker, const block *k, const pt_box *band) {
    const pt_work *work = worker->work;
    const pt_blocking *b = &work->blocking;
    const int64_t outputs = k->box.size[PT_CHANNEL], rows = band->size[PT_CHANNEL];
    const int64_t done = band->start[PT_CHANNEL] - k->box.start[PT_CHANNEL];
    pt_ahead ahead = {.lines = (uintptr_t *)worker->buffers[PT_AHEAD]};
    if (k->last && !worker->pass->pool) pt_fetch_ahead(&ahead, &worker->target, band);
    if (k->packs_weights) {
        const pt_view weight = weight_view(worker, &k->tile);
        const pt_box next = weight_box(work->problem, &k->tile, band->start[PT_CHANNEL] + rows,
                                       pt_lesser(b->band, outputs - done - rows));
        pt_fetch_ahead(&ahead, &weight, &next);
    }
    pt_box share = k->coming;
    const int dim = worker->source.stride[PT_CHANNEL] > 1 ? PT_CHANNEL
                    : share.size[PT_HEIGHT] > 1           ? PT_HEIGHT
                                                          : PT_WIDTH;
    const int64_t first = share.size[dim] * done / outputs;
    share.start[dim] += first;
    share.size[dim] = share.size[dim] * (done + rows) / outputs - first;
    pt_fetch_ahead(&ahead, &worker->source, &share);

    const int64_t strips =
        pt_ceil_div(b->run, work->kernels->lanes * work->kernels->strips[b->rows]) *
        (b->packing[1].halo ? k->tile.size[PT_DEPTH] : 1);
    const int64_t terms = k->tile.size[PT_GROUP] * pt_ceil_div(rows, b->rows) * strips *
                          k->tile.size[PT_CHANNEL] * work->taps_before[work->phases];
    ahead.gap = pt_lesser(pt_greater(terms * 7 / 8 / (ahead.count + 1), 1), LONGEST_GAP);
    return ahead;
}

/* Returns where the next block's weights go. */
static float *multiply_block(const pt_worker *worker, const block *k, float *weights) {
    const pt_work *work = worker->work;
    const pt_blocking *b = &work->blocking;
    const int64_t groups = k->box.size[PT_GROUP], outputs = k->box.size[PT_CHANNEL];
    const int64_t group_weights = b->depth * work->kernel * b->rows,
                  group_sums = b->band * b->sums_pitch;
    const bool only_block = b->depth >= work->problem->in_channels;
    for (int64_t first = 0; first < outputs; first += b->band) {
        pt_box band = k->box;
        band.start[PT_CHANNEL] += first;
        band.size[PT_CHANNEL] = pt_lesser(b->band, outputs - first);
        pt_ahead ahead = look_ahead(worker, k, &band);
        float *sums = worker->buffers[PT_SUMS] + (only_block ? 0 : first * b->sums_pitch);
        for (int64_t row = 0; row < band.size[PT_CHANNEL]; row += b->rows) {
            pt_product product = {.rows = pt_lesser(b->rows, band.size[PT_CHANNEL] - row),
                                  .pitch = b->sums_pitch,
                                  .accumulate = k->tile.start[PT_CHANNEL] > 0,
                                  .ahead = &ahead};
            if (k->packs_weights)
                pack_weights(worker, &k->tile, band.start[PT_CHANNEL] + row, product.rows, weights);
            for (int64_t g = 0; g < groups; g++) {
                product.input = worker->buffers[PT_PACKED] + g * b->depth * b->input_pitch;
                product.weight = weights + g * group_weights;
                product.sums = sums + g * group_sums + row * b->sums_pitch;
                if (k->last && work->problem->has_bias)
                    product.bias = worker->buffers[PT_BIAS] + g * outputs + first + row;
                multiply(work, &k->tile, &product);
            }
            if (b->keeps_weights) weights += groups * group_weights;
        }
        if (k->last) finish_band(worker, &band, sums, group_sums);
    }
    return weights;
}

void pt_convolve(pt_worker *worker, int64_t task) {
    const pt_work *work = worker->work;
    const int64_t inputs = work->problem->in_channels, depth = work->blocking.depth;
    const pt_box box = pt_task_box(worker->pass, task);
    const pt_box next = pt_task_box(worker->pass, (task + 1) % worker->pass->tasks);
    const bool has_weights = same_weights(worker, &box), has_padding = same_padding(worker, &box);
    if (work->problem->has_bias && !has_weights) pack_bias(worker, &box);

    block k = {.box = box,
               .packs_weights = inputs > 0 && !(has_weights && work->blocking.keeps_weights)};
    float *weights = worker->buffers[PT_WEIGHTS];
    for (int64_t input = 0; !k.last; input += depth) {
        k.last = input + depth >= inputs;
        k.tile = tile_of(work, &box, input);
        const pt_box coming = k.last ? tile_of(work, &next, 0) : tile_of(work, &box, input + depth);
        k.coming = pt_input_under(work, &coming);
        if (inputs > 0) pt_pack_input(worker, &k.tile, has_padding || input > 0);
        weights = multiply_block(worker, &k, weights);
    }
    worker->warm = true;
    worker->last = box;
}
