/* The input's tile. Chunks are copied into it raw, and each thread then takes the vectors that it
 * copied through the `before` steps, in place. So no register waits for memory, an element's steps
 * run once however many taps read it, and padding stays zero.
 *
 * A thread keeps to one plane. Neighbouring threads have neighbouring planes, so they read a
 * pixel's channels together. With GATHERS they have neighbouring pixels instead, and nothing is
 * copied ahead. */
#ifndef PT_BLOCKED_INPUT_H
#define PT_BLOCKED_INPUT_H

#include "cuda/blocked/kernels/steps.h"

/* One buffer is being multiplied, unless there is one for each chunk. */
#define CHUNKS_AHEAD (BUFFERS - !RESIDENT)
#define PASS_PIXELS (THREADS / FIRST->chunk_planes)

/* In vectors, from the start of shared memory. */
DEVICE int chunk_start(convolution conv, int chunk) {
    const unsigned buffer = conv == FIRST ? (unsigned)chunk % BUFFERS : (unsigned)chunk;
    return TILE_OFFSET / 16 + (int)buffer * conv->chunk_vectors;
}

DEVICE four_words *tile_vector(convolution conv, const tile *t, int chunk, int pixel, int plane) {
    const int base = vector_address(t->shared);
    const int vector = base + chunk_start(conv, chunk) + pixel * conv->chunk_planes + plane;
    return (four_words *)t->shared + (swizzled(vector, conv->chunk_planes) - base);
}

/* For each pixel of the tile, the distance from the sample's start to its input, or -1. It counts
 * vectors, or with GATHERS elements. */
DEVICE int32_t *sources(const tile *t) { return (int32_t *)(t->shared + SOURCES_OFFSET); }

/* Where a unit's first convolution starts, so that the second finds its halo. */
DEVICE index_t first_position(convolution conv, const tile *t, int a) {
    return t->first[a] + (conv == LAST ? 0 : LAST->axes[a].first_shift);
}

/* False for zero padding. */
DEVICE bool locate_input(arguments args, const tile *t, unsigned pixel, index_t at[3]) {
    bool real = true;
    UNROLL
    for (int a = 2; a >= FIRST_AXIS; a--) {
        const pt_blocked_axis *axis = &FIRST->axes[a];
        const unsigned extent = pt_blocked_extent(FIRST, a), along = pixel % extent;
        pixel /= extent;
        at[a] = (first_position(FIRST, t, a) + (int)(along % axis->length)) * axis->stride +
                (int)(along / axis->length) * axis->dilation + axis->first_shift;
        at[a] = (index_t)pt_padded_index(PADDING_MODE, at[a], args->sizes[0][a]);
        real &= within(at[a], args->sizes[0][a]);
    }
    return real;
}

DEVICE void find_sources(arguments args, const tile *t) {
    for (int pixel = thread_index(); pixel < pt_blocked_pixels(FIRST); pixel += THREADS) {
        index_t at[3] = {0, 0, 0};
        const bool real = locate_input(args, t, pixel, at);
        const uint64_t offset = pixel_offset(&args->input.strides, at);
        sources(t)[pixel] = real ? (int32_t)(offset / (GATHERS ? 1 : VECTOR)) : -1;
    }
}

typedef struct share {
    int plane, channel, first_pixel;
    bool real; /* past the last channel a plane is zeros */
} share;

DEVICE share share_of(int chunk) {
    const unsigned thread = opaque_int(thread_index()), planes = FIRST->chunk_planes;
    const unsigned plane = GATHERS ? thread / PASS_PIXELS % planes : thread % planes;
    const unsigned pixel = GATHERS ? thread % PASS_PIXELS : thread / planes;
    const int channel = (int)(chunk * planes + plane) * VECTOR;
    const bool idle = THREADS % planes != 0 && thread >= planes * PASS_PIXELS;
    const share s = {(int)plane, channel, idle ? pt_blocked_pixels(FIRST) : (int)pixel,
                     FIRST->in_channels % (planes * VECTOR) == 0 || channel < FIRST->in_channels};
    return s;
}

DEVICE void start_chunk(arguments args, const tile *t, int chunk) {
    if (!GATHERS && chunk < FIRST->chunks) {
        const share s = share_of(chunk);
        const int64_t start = t->sample * args->input.strides.sample + (s.real ? s.channel : 0);
        const four_words *from = (const four_words *)args->input.data + (uint64_t)start / VECTOR;
        UNROLL_SOME
        for (int pass = 0; pass < CEIL_DIV(pt_blocked_pixels(FIRST), PASS_PIXELS); pass++) {
            const int pixel = s.first_pixel + pass * PASS_PIXELS;
            if (pixel >= pt_blocked_pixels(FIRST)) continue;
            const int32_t source = sources(t)[pixel];
            start_copy(16, tile_vector(FIRST, t, chunk, pixel, s.plane), from + GREATER(source, 0),
                       s.real && source >= 0);
        }
    }
    commit_copies();
}

/* Zeros past the last channel, or for a source of -1. */
DEVICE four_words gather(arguments args, const place *at, int32_t source) {
    const pt_strides *strides = &args->input.strides;
    four_words vector = {{0, 0, 0, 0}};
    UNROLL
    for (int j = 0; j < VECTOR; j++) {
        const bool real = source >= 0 && at->channel + j < FIRST->in_channels;
        const int64_t i = channel_offset(strides, at) + j * strides->channel + source;
        vector.words[j * 4 / VECTOR] |= load_bits_if(real, TYPE, args->input.data, i)
                                        << j % (VECTOR / 4) * 16;
    }
    return vector;
}

/* A barrier must follow. Several vectors go together, without branches, so that they overlap. */
DEVICE void finish_chunk(arguments args, const tile *t, int chunk) {
    enum { AT_ONCE = 2 };
    const share s = share_of(chunk);
    const int channels = FIRST->in_channels, pixels = pt_blocked_pixels(FIRST);
    const bool changes = (HAS_BEFORE_STEPS || TYPE == FLOAT32) && s.real;
    place at = {t->sample, 0, s.channel, {0, 0, 0}};
    fetched of_channels, of_pixel[AT_ONCE];
    if (changes) fetch_for_channels(args, PT_BEFORE, &at, VECTOR, channels, &of_channels);
    if (!GATHERS) WAIT_FOR_COPIES(CHUNKS_AHEAD - 1);
    NO_UNROLL
    for (int first = s.first_pixel; (changes || GATHERS) && first < pixels;
         first += AT_ONCE * PASS_PIXELS) {
        four_words vectors[AT_ONCE];
        int32_t source[AT_ONCE];
        UNROLL
        for (int i = 0; i < AT_ONCE; i++) {
            const int pixel = first + i * PASS_PIXELS < pixels ? first + i * PASS_PIXELS : first;
            source[i] = sources(t)[pixel];
            vectors[i] = GATHERS ? gather(args, &at, source[i])
                                 : *tile_vector(FIRST, t, chunk, pixel, s.plane);
            locate_input(args, t, pixel, at.pixel);
            if (changes && source[i] >= 0)
                fetch_for_pixel(args, PT_BEFORE, &at, VECTOR, channels, &of_pixel[i]);
        }
        UNROLL
        for (int i = 0; i < AT_ONCE; i++) {
            four_words result = vectors[i];
            float values[VECTOR];
            UNROLL
            for (int j = 0; j < VECTOR; j++) values[j] = element_of(TYPE, result.words, j);
            if (changes)
                apply_steps(args, PT_BEFORE, &of_channels, &of_pixel[i], VECTOR,
                            channels % VECTOR ? channels - s.channel : VECTOR, values,
                            result.words);
            const int pixel = first + i * PASS_PIXELS;
            if (pixel >= pixels) continue;
            four_words *to = tile_vector(FIRST, t, chunk, pixel, s.plane);
            if (source[i] >= 0) *to = result;
            else if (GATHERS) *to = vectors[i];
        }
    }
    fence_async_proxy();
}

#endif
