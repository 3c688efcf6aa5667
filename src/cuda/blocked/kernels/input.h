/* The input's chunks go round a ring of BUFFERS buffers, and straight on from one tile to the next.
 * A chunk is copied raw as soon as its buffer is free. Later each thread takes the vectors that it
 * copied through the `before` steps, in place. So no register waits for memory, an element's steps
 * run once however many taps read it, and padding stays zero.
 *
 * A thread keeps to one plane. Neighbouring threads have neighbouring planes, so they read a
 * pixel's channels together. With GATHERS they have neighbouring pixels instead, and nothing is
 * copied ahead. */
#ifndef PT_BLOCKED_INPUT_H
#define PT_BLOCKED_INPUT_H

#include "cuda/blocked/kernels/steps.h"

/* The buffers that a tile takes: a unit's middle may need more than its input. */
#define TILE_CHUNKS GREATER(FIRST->chunks, LAST->chunks)
#define PASS_PIXELS (THREADS / FIRST->chunk_planes)
#define PASSES CEIL_DIV(pt_blocked_pixels(FIRST), PASS_PIXELS)

/* Places in shared memory count bytes. */
DEVICE int buffer_offset(const tile *t, int chunk) {
    return (int)((unsigned)(t->number * TILE_CHUNKS + chunk) % BUFFERS) * BUFFER_BYTES;
}

/* Buffers start where the swizzle does, and eight more pixels do not change it. */
DEVICE int vector_offset(convolution conv, int pixel, int plane) {
    return 16 * swizzled(pixel * conv->chunk_planes + plane, conv->chunk_planes);
}

/* A thread's vectors in a chunk, one for each pass. */
typedef struct share {
    int channel, first_pixel;
    int channels; /* that exist; past the last, a vector is zeros */
    char *first_vector;
} share;

DEVICE share share_of(const walk *w, const tile *t, int chunk) {
    const unsigned thread = opaque_int(thread_index()), planes = FIRST->chunk_planes;
    const int plane = (int)(GATHERS ? thread / PASS_PIXELS : thread % planes);
    const int pixel = (int)(GATHERS ? thread % PASS_PIXELS : thread / planes);
    const int channel = (chunk * (int)planes + plane) * VECTOR, rest = FIRST->in_channels - channel;
    const share s = {channel, pixel, FIRST->in_channels % (planes * VECTOR) ? rest : VECTOR,
                     w->shared + buffer_offset(t, chunk) + vector_offset(FIRST, pixel, plane)};
    return s;
}

DEVICE four_words *vector_of_pass(const share *s, int pass) {
    return (four_words *)s->first_vector + pass * THREADS;
}

DEVICE bool is_in_tile(const share *s, int pass) {
    const int pixels = pt_blocked_pixels(FIRST);
    return pass < pixels / PASS_PIXELS || s->first_pixel + pass * PASS_PIXELS < pixels;
}

/* False for zero padding. */
DEVICE bool locate_input(arguments args, const tile *t, const share *s, int pass, place *at) {
    unsigned pixel = s->first_pixel + pass * PASS_PIXELS;
    const place corner = {t->sample, 0, s->channel, {0, 0, 0}};
    bool real = s->channels > 0;
    *at = corner;
    UNROLL
    for (int a = 2; a >= FIRST_AXIS; a--) {
        const pt_blocked_axis *axis = &FIRST->axes[a];
        const unsigned extent = pt_blocked_extent(FIRST, a);
        const unsigned along = a == FIRST_AXIS ? pixel : pixel % extent;
        const int strand = axis->strands > 1 ? (int)(along / axis->length) : 0;
        const index_t position = first_position(FIRST, t, a) + (int)along - strand * axis->length;
        const index_t index = position * axis->stride + strand * axis->dilation + axis->first_shift;
        at->pixel[a] =
            PADDING_MODE ? (index_t)pt_padded_index(PADDING_MODE, index, args->sizes[0][a]) : index;
        real &= within(at->pixel[a], args->sizes[0][a]);
        pixel /= extent;
    }
    return real;
}

/* Each is one group of copies, even if there is nothing to copy. */
DEVICE void start_chunk(arguments args, const walk *w, unsigned number) {
    const tile t = locate_tile(args, w, (int)(number / TILE_CHUNKS));
    const int chunk = (int)(number % TILE_CHUNKS);
    if (!GATHERS && t.number < w->tiles && chunk < FIRST->chunks) {
        const share s = share_of(w, &t, chunk);
        UNROLL_PASSES
        for (int pass = 0; pass < PASSES; pass++) {
            place at;
            const bool real = locate_input(args, &t, &s, pass, &at);
            if (is_in_tile(&s, pass))
                start_copy(16, vector_of_pass(&s, pass),
                           (const void *)address_of(TYPE, &args->input, &at, true), real);
        }
    }
    commit_copies();
}

/* After a barrier, once the walk's first `done` chunks have been multiplied. */
DEVICE void refill_buffers(arguments args, const walk *w, unsigned *requested, int done) {
    NO_UNROLL
    for (; *requested < (unsigned)done + BUFFERS; ++*requested) start_chunk(args, w, *requested);
}

/* Later chunks stay in flight. A tile starts with all buffers refilled. After that, a buffer is
 * refilled once the products that read it are known to be over, which is a chunk or two later. */
DEVICE void wait_for_chunk(int chunk) {
    if (chunk == 0) WAIT_FOR_COPIES(BUFFERS - 1);
    else WAIT_FOR_COPIES(LATER_CHUNKS);
}

/* A barrier must follow. Several vectors go together, without branches, so that they overlap. */
DEVICE void finish_chunk(arguments args, const walk *w, const tile *t, int chunk) {
    enum { CHANGES = HAS_BEFORE_STEPS || TYPE == FLOAT32 || GATHERS };
    const share s = share_of(w, t, chunk);
    fetched of_channels, of_pixel[PASSES_AT_ONCE];
    UNROLL
    for (int i = 0; i < PARAMETERS * VECTOR; i++)
        if (is_of(i / VECTOR, PT_BEFORE, PT_PER_CHANNEL))
            of_channels.words[i / VECTOR][i % VECTOR] =
                bits_of(widen(parameter_kinds[i / VECTOR].type,
                              fetch_for_channel(args, i / VECTOR, t->sample, s.channel + i % VECTOR,
                                                i % VECTOR < s.channels)));
    wait_for_chunk(chunk);

    NO_UNROLL
    for (int first = 0; CHANGES && first < PASSES; first += PASSES_AT_ONCE) {
        four_words vectors[PASSES_AT_ONCE];
        bool real[PASSES_AT_ONCE];
        UNROLL
        for (int i = 0; i < PASSES_AT_ONCE; i++) {
            place at;
            real[i] = locate_input(args, t, &s, first + i, &at) && is_in_tile(&s, first + i);
            const int channels = real[i] ? s.channels : 0;
            if (GATHERS) gather_run(TYPE, &args->input, &at, VECTOR, channels, vectors[i].words);
            else load_shared_if(real[i], vectors[i].words, vector_of_pass(&s, first + i));
            fetch_for_pixel(args, PT_BEFORE, &at, VECTOR, channels,
                            runs_are_aligned(args, PT_BEFORE), &of_pixel[i]);
        }
        UNROLL
        for (int i = 0; i < PASSES_AT_ONCE; i++) {
            uint32_t *words = vectors[i].words;
            float values[VECTOR];
            UNROLL
            for (int j = 0; j < VECTOR; j++) values[j] = element_of(TYPE, words, j);
            const int channels = GATHERS && !real[i] ? 0 : GATHERS ? s.channels : VECTOR;
            apply_steps(args, PT_BEFORE, &of_channels, &of_pixel[i], VECTOR, channels, values,
                        words);
            store_shared_if(GATHERS ? is_in_tile(&s, first + i) : real[i], 16,
                            vector_of_pass(&s, first + i), words);
        }
    }
    fence_async_proxy();
}

#endif
