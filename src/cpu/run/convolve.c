/* One task of the first sweep: the sums of a tile, for some output channels of some groups. */
#include "cpu/work.h"

/* The most terms summed in one go, for kernels so large that even one channel has more. It is a
 * multiple of 2 to 7, so it never cuts a column of taps in two. */
enum { LONGEST_SUM = 420 };

/* The most terms between two prefetches. Branch predictors still learn a loop of this length. */
enum { LONGEST_GAP = 16 };

/* Views the weight as a tensor whose samples are the input channels and whose pixels are the taps.
 */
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
    const pt_view packed = pt_float_view(to, work->blocking.weights);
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

/* The flat run that covers a tile's pixels, or those of each of its `slabs` depths. */
static int64_t count_pixels(const pt_blocking *b, const pt_box *tile, int64_t slabs) {
    int64_t last = -(slabs - 1) * b->sums[PT_DEPTH];
    for (int i = PT_SAMPLE; i < PT_DIMS; i++) last += (tile->size[i] - 1) * b->sums[i];
    return (b->groups_last ? last / b->sums[PT_WIDTH] : last) + 1;
}

/* Runs the product `whole` with the terms of each phase and each chunk of the tile's channels. A
 * hole has no terms, so its sums are just the bias. */
static void multiply(const pt_work *work, const pt_box *tile, const pt_product *whole) {
    const pt_blocking *b = &work->blocking;
    const int64_t *size = tile->size, slabs = b->packing[1].halo ? size[PT_DEPTH] : 1;
    pt_product product = *whole;
    product.pixels = count_pixels(b, tile, slabs);
    if (b->columns) product.line = b->input[PT_HEIGHT] / work->kernels->lanes;

    for (int64_t first = 0; first == 0 || first < size[PT_CHANNEL]; first += b->chunk) {
        const int64_t channels = pt_lesser(b->chunk, size[PT_CHANNEL] - first);
        const bool last = first + channels == size[PT_CHANNEL];
        product.weight = whole->weight + first * b->weights[PT_SAMPLE];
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
                    product.input =
                        whole->input + first * b->input[PT_CHANNEL] + d * b->input[PT_DEPTH];
                    product.sums = whole->sums + phase * b->phase + d * b->sums[PT_DEPTH];
                    (b->groups_last ? work->kernels->multiply_groups
                                    : work->kernels->multiply)(&product);
                }
            }
        }
    }
}

/* Copies a band's sums to `to`, interleaving the phases. Where an axis's length is not a multiple
 * of its step, the last q has only some phases, and takes a copy of its own. */
static void interleave(const pt_work *work, const pt_box *band, const float *sums,
                       const pt_view *to) {
    const pt_blocking *b = &work->blocking;
    const int64_t row_phases = work->taps[2].phases * b->phase;
    const int64_t phase_strides[3] = {work->taps[1].phases * row_phases, row_phases, b->phase};
    const int64_t *strides = b->sums + PT_DEPTH;
    int64_t whole[3], rest[3];
    int ragged = 0;
    for (int a = 0; a < 3; a++) {
        whole[a] = band->size[PT_DEPTH + a] / work->taps[a].out_stride;
        rest[a] = band->size[PT_DEPTH + a] % work->taps[a].out_stride;
        ragged |= (rest[a] > 0) << a;
    }
    for (int ends = 0; ends <= ragged; ends++) {
        if (ends & ~ragged) continue;
        pt_copy copy = {to->data, sums, to->dtype, POLYTAP_FLOAT32, PT_MAX_COPY_RANK, {{0}}};
        for (int i = 0; i < PT_DEPTH; i++)
            copy.spans[i] = (pt_span){band->size[i], to->stride[i], b->sums[i]};
        for (int a = 0; a < 3; a++) {
            const int64_t out_stride = work->taps[a].out_stride, stride = to->stride[PT_DEPTH + a];
            const bool end = ends >> a & 1;
            copy.spans[3 + 2 * a] = (pt_span){end ? 1 : whole[a], out_stride * stride, strides[a]};
            copy.spans[4 + 2 * a] = (pt_span){end ? rest[a] : out_stride, stride, phase_strides[a]};
            if (!end) continue;
            copy.to = (char *)copy.to + whole[a] * out_stride * stride * pt_dtype_bytes(to->dtype);
            copy.from = (const float *)copy.from + whole[a] * strides[a];
        }
        work->kernels->copy(&copy);
    }
}

/* Phases and groups are put in order quickly only in float32. */
static void finish_band(const pt_worker *worker, const pt_box *band, const float *sums) {
    const bool in_order = worker->work->phases == 1 && !worker->work->blocking.groups_last;
    const bool direct =
        worker->sweep->count == 0 && (worker->target.dtype == POLYTAP_FLOAT32 || in_order);
    const pt_view to = direct ? pt_view_from(&worker->target, band->start)
                              : pt_values_view(worker->buffers[PT_VALUES], band);
    interleave(worker->work, band, sums, &to);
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
        const int64_t out_stride = work->taps[a].out_stride;
        tile.start[PT_DEPTH + a] /= out_stride;
        tile.size[PT_DEPTH + a] = pt_ceil_div(box->size[PT_DEPTH + a], out_stride);
    }
    return tile;
}

/* One block of a task's input channels. */
typedef struct block {
    pt_box box, next, tile;
    pt_box coming; /* the input that will be packed next */
    bool last, packs_weights, direct;
} block;

/* Whether the products can write to the target itself: each sum is made in one go, nothing follows
 * it, and the tile lies in the target as it would in the sums. */
static bool can_write_directly(const pt_worker *worker, const pt_box *box) {
    const pt_work *work = worker->work;
    const pt_blocking *b = &work->blocking;
    const polytap_dtype dtype = worker->target.dtype;
    const bool can_store =
        dtype == POLYTAP_FLOAT32 || (dtype == POLYTAP_BFLOAT16 && work->kernels->narrows);
    if (worker->sweep->count > 0 || !can_store || work->phases > 1 ||
        b->chunk < work->problem->in_channels || work->kernel > LONGEST_SUM || b->columns ||
        b->groups_last)
        return false;
    int64_t pixels = 1;
    for (int i = PT_SAMPLE; i < PT_DIMS; i++) {
        if (box->size[i] > 1 && worker->target.stride[i] != b->sums[i]) return false;
        pixels *= box->size[i];
    }
    return pixels == count_pixels(b, box, 1) &&
           pixels >= work->kernels->strips[1] * work->kernels->lanes &&
           (box->size[PT_DEPTH] == 1 || b->packing[1].halo == 0);
}

static pt_box band_of(const pt_blocking *b, const pt_box *box, int64_t first) {
    pt_box band = *box;
    band.start[PT_CHANNEL] += first;
    band.size[PT_CHANNEL] = pt_lesser(b->band, box->size[PT_CHANNEL] - first);
    return band;
}

/* A very short sum has more lines of output to prefetch than terms to spread them over. On a Xeon,
 * a bfloat16 product of 8 terms took half as long again with those bursts. */
static bool suits_output_prefetch(const pt_worker *worker) {
    enum { FEWEST_TERMS = 16 };
    const pt_work *work = worker->work;
    return worker->target.dtype == POLYTAP_FLOAT32 ||
           work->problem->in_channels * work->kernel >= FEWEST_TERMS;
}

/* Lists what to prefetch while a band is multiplied: the output that is written next, the next
 * band's weights, and this band's share of the next input. */
static pt_ahead look_ahead(const pt_worker *worker, const block *k, const pt_box *band) {
    const pt_work *work = worker->work;
    const pt_blocking *b = &work->blocking;
    const int64_t outputs = k->box.size[PT_CHANNEL], rows = band->size[PT_CHANNEL];
    const int64_t done = band->start[PT_CHANNEL] - k->box.start[PT_CHANNEL];
    pt_ahead ahead = {.lines = (uintptr_t *)worker->buffers[PT_AHEAD]};
    const pt_box following = band_of(b, done + rows < outputs ? &k->box : &k->next,
                                     done + rows < outputs ? done + rows : 0);
    if (k->direct && suits_output_prefetch(worker))
        pt_fetch_ahead(&ahead, &worker->target, &following);
    if (!k->direct && k->last) pt_fetch_for_finish(worker, &ahead, band);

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

    const int64_t lanes = work->kernels->lanes, strip = work->kernels->strips[b->rows];
    const int64_t slabs = b->packing[1].halo ? k->tile.size[PT_DEPTH] : 1;
    const int64_t strips =
        slabs * (b->groups_last ? pt_ceil_div(b->run, strip) * b->input[PT_WIDTH] / lanes
                                : pt_ceil_div(b->run, lanes * strip) * k->tile.size[PT_GROUP] *
                                      pt_ceil_div(rows, b->rows));
    const int64_t terms =
        b->groups_last ? 0 : strips * k->tile.size[PT_CHANNEL] * work->taps_before[work->phases];
    ahead.gap = pt_lesser(pt_greater(terms * 7 / 8 / (ahead.count + 1), 1), LONGEST_GAP);
    ahead.burst = pt_ceil_div(pt_greater(ahead.count - terms, 0), strips * work->phases);
    return ahead;
}

static void aim_at_target(const pt_view *target, const pt_box *box, int64_t first_channel,
                          pt_product *product) {
    void *corner = pt_view_from(target, box->start).data;
    const int64_t offset = first_channel * product->pitch;
    if (target->dtype == POLYTAP_BFLOAT16) product->narrow_sums = (uint16_t *)corner + offset;
    else product->sums = (float *)corner + offset;
}

/* Multiplies `rows` output channels from the block's `first`, in each of its groups. */
static void multiply_rows(const pt_worker *worker, const block *k, int64_t first,
                          pt_product product) {
    const pt_work *work = worker->work;
    const pt_blocking *b = &work->blocking;
    const int64_t *sums = k->direct ? worker->target.stride : b->sums;
    product.input = b->unpacked ? pt_view_from(&worker->source, k->tile.start).data
                                : worker->buffers[PT_PACKED];
    product.bias = k->last && work->problem->has_bias ? worker->buffers[PT_BIAS] + first : NULL;
    product.accumulate = k->tile.start[PT_CHANNEL] > 0;
    product.exact = k->direct;
    product.pitch = sums[b->groups_last ? PT_WIDTH : PT_CHANNEL];
    if (k->direct) aim_at_target(&worker->target, &k->box, first, &product);
    if (b->groups_last) product.rows = k->box.size[PT_GROUP];

    for (int64_t g = 0; g < (b->groups_last ? 1 : k->box.size[PT_GROUP]); g++) {
        pt_product part = product;
        part.input += g * b->input[PT_GROUP];
        part.weight += g * b->weights[PT_GROUP];
        if (part.narrow_sums) part.narrow_sums += g * sums[PT_GROUP];
        else part.sums += g * sums[PT_GROUP];
        if (part.bias) part.bias += g * k->box.size[PT_CHANNEL];
        multiply(work, &k->tile, &part);
    }
}

/* Returns where the next block's weights go. */
static float *multiply_block(const pt_worker *worker, const block *k, float *weights) {
    const pt_blocking *b = &worker->work->blocking;
    const int64_t outputs = k->box.size[PT_CHANNEL], pitch = b->sums[PT_CHANNEL];
    const bool only_block = b->depth >= worker->work->problem->in_channels;
    for (int64_t first = 0; first < outputs; first += b->band) {
        const pt_box band = band_of(b, &k->box, first);
        pt_ahead ahead = look_ahead(worker, k, &band);
        float *sums = worker->buffers[PT_SUMS] + (only_block ? 0 : first * pitch);
        for (int64_t row = 0; row < band.size[PT_CHANNEL]; row += b->rows) {
            const int64_t rows = pt_lesser(b->rows, band.size[PT_CHANNEL] - row);
            if (k->packs_weights)
                pack_weights(worker, &k->tile, band.start[PT_CHANNEL] + row, rows, weights);
            multiply_rows(
                worker, k, first + row,
                (pt_product){
                    .weight = weights, .sums = sums + row * pitch, .rows = rows, .ahead = &ahead});
            if (b->keeps_weights) weights += k->box.size[PT_GROUP] * b->weights[PT_GROUP];
        }
        if (k->last && !k->direct) finish_band(worker, &band, sums);
    }
    return weights;
}

void pt_convolve(pt_worker *worker, int64_t task) {
    const pt_work *work = worker->work;
    const int64_t inputs = work->problem->in_channels, depth = work->blocking.depth;
    const pt_box box = pt_task_box(worker->sweep, task);
    const pt_box next = pt_task_box(worker->sweep, (task + 1) % worker->sweep->tasks);
    const bool has_weights = same_weights(worker, &box), has_padding = same_padding(worker, &box);
    if (work->problem->has_bias && !has_weights) pack_bias(worker, &box);

    block k = {.box = box,
               .next = next,
               .direct = can_write_directly(worker, &box),
               .packs_weights = inputs > 0 && !(has_weights && work->blocking.keeps_weights)};
    float *weights = worker->buffers[PT_WEIGHTS];
    for (int64_t input = 0; !k.last; input += depth) {
        k.last = input + depth >= inputs;
        k.tile = tile_of(work, &box, input);
        const pt_box coming = k.last ? tile_of(work, &next, 0) : tile_of(work, &box, input + depth);
        k.coming = pt_input_under(work, &coming);
        if (inputs > 0 && !work->blocking.unpacked)
            pt_pack_input(worker, &k.tile, has_padding || input > 0);
        weights = multiply_block(worker, &k, weights);
    }
    worker->warm = true;
    worker->last = box;
}
