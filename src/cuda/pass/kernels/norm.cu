/* A reduction along loop 0, and then steps over the same row, which stays in registers. A team of
 * neighbouring threads takes turns at a row's vectors, which are whole and aligned. The host
 * defines
 *
 *   TEAM, ROUNDS                   the threads of a team, and the vectors that each of them holds
 *   MOMENTS                        as in reduce.cu
 *   BEFORE_STEPS, RESULT_STEPS     the reduction's `before` and `then` steps, which have no
 * operands FIRST_RESULT, SECOND_RESULT    the tensors of THEN_STEPS that stand for the reduction's
 * results, with a bit for each. They are never read. */
#include "cuda/pass/kernels/nest.h"

typedef struct held_row {
    index_t first, size; /* the thread's first cell, and the row's cells */
    packed fetched[ROUNDS];
} held_row;

#define EACH_ROUND(x, k)                                                                           \
    UNROLL                                                                                         \
    for (int k = 0; k < ROUNDS; k++)                                                               \
        if (k < ROUNDS - 1 || (x)->first + k * TEAM * VECTOR < (x)->size)

DEVICE cells cells_of_round(const held_row *x, int k) {
    cells c;
    c.first = x->first + k * TEAM * VECTOR;
    c.adjacent = c.whole = true;
    EACH_CELL(i) c.index[i] = c.first + i;
    EACH_CELL(i) c.real[i] = true;
    return c;
}

DEVICE float team_sum(vector v) {
    UNROLL
    for (int i = VECTOR - 1; i > 0; i--) v.at[(i - 1) / 2] += v.at[i];
    UNROLL
    for (int apart = 1; apart < TEAM; apart *= 2) v.at[0] += from_lane_xor(v.at[0], apart);
    return v.at[0];
}

DEVICE vector terms_of(arguments args, const held_row *x, int k) {
    vector held[TENSORS];
    held[INPUT] = unpack(types[INPUT], PT_ALIGNED, &x->fetched[k]);
    return before_steps(args, held);
}

DEVICE vector first_result(arguments args, const held_row *x) {
    vector v = {{0}};
    EACH_ROUND(x, k) {
        const vector terms = terms_of(args, x, k);
        EACH_CELL(i) v.at[i] += terms.at[i];
    }
    const float result = team_sum(v) * args->reduction.scale;
    EACH_CELL(i) v.at[i] = result;
    UNUSED const vector *held = &v;
    RESULT_STEPS
    return v;
}

/* The distances from a large mean are exact, so their own mean corrects its rounding. */
DEVICE vector second_result(arguments args, const held_row *x, vector *mean) {
    const pt_pass_reduction *r = &args->reduction;
    vector sums = {{0}}, squares = {{0}}, v;
    EACH_ROUND(x, k) {
        const vector terms = terms_of(args, x, k);
        EACH_CELL(i) {
            const float distance = terms.at[i] - mean->at[i];
            sums.at[i] += distance;
            squares.at[i] += distance * distance;
        }
    }
    const float drift = team_sum(sums) * r->scale;
    const float variance = pt_max(team_sum(squares) * r->scale - drift * drift, 0.0F);
    EACH_CELL(i) mean->at[i] += drift;
    EACH_CELL(i) v.at[i] = 1.0F / sqrtf(variance + r->epsilon);
    return v;
}

DEVICE void pass_norm(arguments args) {
    /* Threads past the last row repeat it, since a shuffle takes the whole warp. */
    const index_t n = (index_t)block_index() * (THREADS / TEAM) + thread_index() / TEAM;
    position p = {{0}};
    locate(args, LESSER(n, (index_t)args->pieces - 1), 1, RANK, &p);
    held_row x = {thread_index() % TEAM * VECTOR, size_of(args, 0)};
    EACH_ROUND(&x, k) {
        const cells c = cells_of_round(&x, k);
        x.fetched[k] = fetch(row_of(args, INPUT, &p, 0), &c);
    }

    vector first = first_result(args, &x);
    const vector second = MOMENTS ? second_result(args, &x, &first) : first;
    if (n >= (index_t)args->pieces) return;

    EACH_ROUND(&x, k) {
        const cells c = cells_of_round(&x, k);
        vector held[TENSORS];
        load_tensors(args, THEN_READS & ~(FIRST_RESULT | SECOND_RESULT), &p, 0, &c, held);
        EACH_TENSOR_IN(FIRST_RESULT, t) held[t] = first;
        EACH_TENSOR_IN(SECOND_RESULT, t) held[t] = second;
        const vector v = unpack(types[INPUT], PT_ALIGNED, &x.fetched[k]);
        store_vector(row_of(args, OUTPUT, &p, 0), &c, then_steps(args, held, v));
    }
}

KERNEL(pass_norm, pt_pass_args, THREADS, ROUNDS > 4 ? 2 : 4)
