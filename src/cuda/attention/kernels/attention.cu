/* Attention with an online softmax (FlashAttention), for heads of up to 512 channels.
 *
 * A block keeps 64 queries in shared memory, and the keys and values go round a ring of SLOTS
 * stages. The output of 64 x 512 floats is too much for one warpgroup's registers, so two share its
 * channels. Each works out all the scores for itself: that costs half as many products again, but
 * the two never wait for each other, and L2's bandwidth sets the pace anyway. */
#include "cuda/attention/kernels/tiles.h"

#define OPERANDS (TYPE == FLOAT16 ? OF_FLOAT16 : OF_BFLOAT16)
#define STAGE_BYTES (16 * PT_STAGE)
#define SUMS (MMA_COLUMNS / 2) /* a thread's, of one product: see mma.h */

STATIC_ASSERT(THREADS == 256 && MMA_COLUMNS == PT_TOKENS && PT_CHUNK == 2 * MMA_COLUMNS,
              "a product is a tile of scores, or a warpgroup's half of a chunk");

/* ---- Shared memory: the queries, the slots, and each slot's two mbarriers ---- */

DEVICE char *slot_of(char *shared, unsigned stage) {
    return shared + (CHUNKS + stage % SLOTS) * STAGE_BYTES;
}

DEVICE uint64_t *full_mbarrier(char *shared, unsigned stage) {
    return (uint64_t *)(shared + (CHUNKS + SLOTS) * STAGE_BYTES) + stage % SLOTS;
}

DEVICE uint64_t *empty_mbarrier(char *shared, unsigned stage) {
    return full_mbarrier(shared, stage) + SLOTS;
}

/* They are [channel / 64][token][channel % 64], swizzled. */
DEVICE void load_queries(arguments args, const tile *t, char *shared) {
    for (int v = thread_index(); v < CHUNKS * PT_STAGE; v += THREADS + EXTRA_THREADS)
        copy_vector(shared + 16 * swizzled(v, 8), &args->queries, t, v / 8 % PT_TOKENS,
                    v / (8 * PT_TOKENS) * 64 + v % 8 * 8, ALONG_CHANNELS);
}

DEVICE void fill_ring(arguments args, const tile *t, char *shared) {
    const unsigned stages = CEIL_DIV(args->keys.tokens, PT_TOKENS) * 2 * CHUNKS;
    const char *from =
        args->packed + (t->sample * args->heads.value + t->head) * stages * STAGE_BYTES;
    for (unsigned stage = 0; stage < stages; stage++, from += STAGE_BYTES) {
        if (stage >= SLOTS) mbarrier_wait(empty_mbarrier(shared, stage), (int)(stage / SLOTS) - 1);
        start_bulk_copy(STAGE_BYTES, slot_of(shared, stage), from, full_mbarrier(shared, stage));
    }
}

/* ---- Products ---- */

DEVICE const char *take_stage(char *shared, unsigned stage) {
    mbarrier_wait(full_mbarrier(shared, stage), (int)(stage / SLOTS));
    begin_mmas();
    return slot_of(shared, stage);
}

/* A stage is given back once the next one's products have started, or at once if it is the last. */
DEVICE void leave_stage(char *shared, unsigned stage, int chunk) {
    commit_mmas();
    WAIT_FOR_MMAS(1);
    if (chunk > 0) mbarrier_arrive(empty_mbarrier(shared, stage - 1));
    if (chunk < CHUNKS - 1) return;
    WAIT_FOR_MMAS(0);
    mbarrier_arrive(empty_mbarrier(shared, stage));
}

DEVICE void pin(UNUSED float (*sums)[SUMS], int count) {
    UNROLL
    for (int i = 0; i < count * SUMS; i++) pin_accumulator(&sums[i / SUMS][i % SUMS]);
}

DEVICE void multiply_keys(char *shared, unsigned stage, float (*scores)[SUMS]) {
    pin(scores, 1);
    UNROLL
    for (int chunk = 0; chunk < CHUNKS; chunk++, stage++) {
        const int keys = vector_address(take_stage(shared, stage));
        UNROLL
        for (int k = 0; k < PT_CHUNK / 16; k++) {
            const int start = chunk * PT_STAGE + k / 4 * 8 * PT_TOKENS + k % 4 * 2;
            const shared_rows queries = {vector_address(shared) + start, 8, 64, 0};
            start_shared_mmas(OPERANDS, 1, scores, queries, keys + k * 2 * PT_TOKENS);
        }
        leave_stage(shared, stage, chunk);
    }
    pin(scores, 1);
}

DEVICE void multiply_values(char *shared, unsigned stage, int warpgroup, uint32_t weights[SUMS / 2],
                            float (*sums)[SUMS]) {
    UNROLL
    for (int i = 0; i < SUMS / 2; i++) pin_operand(&weights[i]);
    pin(sums, CHUNKS);
    UNROLL
    for (int chunk = 0; chunk < CHUNKS; chunk++, stage++) {
        const char *values = take_stage(shared, stage) + warpgroup * STAGE_BYTES / 2;
        UNROLL
        for (int k = 0; k < PT_TOKENS / 16; k++)
            start_mma(OPERANDS, sums[chunk], weights + 4 * k, (const uint32_t *)values,
                      k * 8 * MMA_COLUMNS, true);
        leave_stage(shared, stage, chunk);
    }
    pin(sums, CHUNKS);
}

/* ---- Softmax ---- */

/* Of a thread's two queries: the greatest score so far, and its own keys' sum of weights. */
typedef struct softmax {
    float greatest[2], total[2];
} softmax;

DEVICE int row_of(int i) { return i / 2 % 2; }
DEVICE int column_of(int i) { return i / 4 * 8 + lane_index() % 4 * 2 + i % 2; }

/* Turns scores into weights of at most 1, and brings the earlier sums to the same scale. The tile
 * has `keys` keys, or more. */
DEVICE void weigh(softmax *s, float scale, int keys, float scores[SUMS], uint32_t weights[SUMS / 2],
                  float (*sums)[SUMS]) {
    const float log2_e = 1.44269504F;
    float greatest[2] = {s->greatest[0], s->greatest[1]}, shrink[2];
    UNROLL
    for (int i = 0; i < SUMS; i++) {
        scores[i] = column_of(i) < keys ? scores[i] * (scale * log2_e) : NEGATIVE_INFINITY;
        greatest[row_of(i)] = fmaxf(greatest[row_of(i)], scores[i]);
    }
    UNROLL
    for (int row = 0; row < 2; row++) {
        greatest[row] = fmaxf(greatest[row], from_lane_xor(greatest[row], 1));
        greatest[row] = fmaxf(greatest[row], from_lane_xor(greatest[row], 2));
        shrink[row] = exp2f(s->greatest[row] - greatest[row]);
        s->greatest[row] = greatest[row];
        s->total[row] *= shrink[row];
    }
    UNROLL
    for (int i = 0; i < SUMS; i += 2) {
        const float low = exp2f(scores[i] - greatest[row_of(i)]);
        const float high = exp2f(scores[i + 1] - greatest[row_of(i)]);
        s->total[row_of(i)] += low + high;
        weights[i / 2] = narrow_pair(TYPE, low, high);
    }
    UNROLL
    for (int i = 0; i < CHUNKS * SUMS; i++) sums[i / SUMS][i % SUMS] *= shrink[row_of(i)];
}

DEVICE void store_output(arguments args, const tile *t, int warpgroup, softmax *s,
                         float (*sums)[SUMS]) {
    float gain[2];
    UNROLL
    for (int row = 0; row < 2; row++) {
        s->total[row] += from_lane_xor(s->total[row], 1);
        gain[row] = 1.0F / (s->total[row] + from_lane_xor(s->total[row], 2));
    }
    UNROLL
    for (int i = 0; i < CHUNKS * SUMS; i++) {
        const int token = warp_index() % 4 * 16 + row_of(i) * 8 + lane_index() / 4;
        const int channel = i / SUMS * PT_CHUNK + warpgroup * MMA_COLUMNS + column_of(i % SUMS);
        if (exists(&args->output, t, token, channel))
            store(TYPE, args->output.data, element_of(&args->output, t, token, channel),
                  sums[i / SUMS][i % SUMS] * gain[row_of(i)]);
    }
}

DEVICE void attend(arguments args, const tile *t, char *shared) {
    const int warpgroup = warpgroup_index();
    const float least = float_of(0xFF7FFFFFU); /* finite, since infinity less itself is NaN */
    softmax s = {{least, least}, {0, 0}};
    float sums[CHUNKS][SUMS] = {{0}};
    unsigned stage = 0;
    NO_UNROLL
    for (int keys = args->keys.tokens; keys > 0; keys -= PT_TOKENS, stage += 2 * CHUNKS) {
        float scores[1][SUMS] = {{0}};
        uint32_t weights[SUMS / 2];
        multiply_keys(shared, stage, scores);
        weigh(&s, args->scale, keys, scores[0], weights, sums);
        multiply_values(shared, stage + CHUNKS, warpgroup, weights, sums);
    }
    store_output(args, t, warpgroup, &s, sums);
}

DEVICE void attention(arguments args) {
    char *shared = held_shared_memory();
    const tile t = locate_tile(args);
    if (thread_index() < SLOTS) {
        mbarrier_init(full_mbarrier(shared, thread_index()), 1);
        mbarrier_init(empty_mbarrier(shared, thread_index()), THREADS);
    }
    load_queries(args, &t, shared);
    fence_async_proxy();
    sync_all_threads();
    if (thread_index() < THREADS) {
        RAISE_REGISTERS(232);
        attend(args, &t, shared);
    } else {
        LOWER_REGISTERS(40);
        if (thread_index() == THREADS) fill_ring(args, &t, shared);
    }
}

KERNEL(attention, pt_attention_args, THREADS + EXTRA_THREADS, 1)
