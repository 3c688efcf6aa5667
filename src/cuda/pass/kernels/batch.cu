/* Many small passes in one launch: pointwise ones, and reductions that fit a block. Nothing about
 * them is compiled in. A block looks its pass up in the table of its arguments and interprets it, a
 * vector at a time, which spreads the cost of each decision over eight cells. */
#define WIDE 0
#define VECTOR PT_BATCH_VECTOR
#include "cuda/pass/kernels/tally.h"

typedef struct record {
    const pt_batch_pass *pass;
    const pt_divisor *loops;
    const pt_batch_tensor *tensors;
    const pt_batch_step *steps;
    int block; /* among the pass's own */
} record;

DEVICE record find_record(const pt_batch_args *args) {
    int number = 0;
    UNROLL
    for (int jump = PT_BATCH_PASSES / 2; jump > 0; jump /= 2)
        if (number + jump < args->count && args->first_blocks[number + jump] <= block_index())
            number += jump;
    record r;
    r.pass = (const pt_batch_pass *)(args->table + args->records[number]);
    r.loops = (const pt_divisor *)(r.pass + 1);
    r.tensors = (const pt_batch_tensor *)(r.loops + r.pass->rank);
    r.steps = (const pt_batch_step *)(r.tensors + r.pass->tensor_count);
    r.block = block_index() - args->first_blocks[number];
    return r;
}

/* ---- Vectors, which lie along loop 0 ---- */

typedef struct spot {
    index_t at[PT_BATCH_LOOPS], size;
    cells c;
} spot;

/* `size` is that of loop 0. */
DEVICE spot spot_of(const record *r, index_t piece, index_t term, index_t size) {
    spot s;
    UNROLL
    for (int l = 0; l < PT_BATCH_LOOPS; l++) {
        if (l == r->pass->reduced_loops) term = piece;
        s.at[l] = l < r->pass->rank ? peel(&term, &r->loops[l]) : 0;
    }
    s.size = size;
    s.c = cells_from(s.at[0] * VECTOR, 1, size);
    return s;
}

DEVICE row row_of(const pt_batch_tensor *tensor, const spot *s) {
    row r = {tensor->data, tensor->type, PT_ADJACENT, 0, tensor->strides[0], 0};
    UNROLL
    for (int l = 1; l < PT_BATCH_LOOPS; l++) r.start += s->at[l] * tensor->strides[l];
    return r;
}

/* The type and the access are constants here, as vector.h needs. */
DEVICE vector read_as(int type, int access, row r, const cells *c) {
    r.type = type;
    r.access = access;
    const packed p = fetch(r, c);
    return unpack(type, access, &p);
}

DEVICE vector read_type(int type, row r, const cells *c) {
    return r.stride == 0 ? read_as(type, PT_BROADCAST, r, c) : read_as(type, PT_ADJACENT, r, c);
}

OUT_OF_LINE vector read_row(row r, index_t first, index_t size) {
    const cells c = cells_from(first, 1, size);
    return r.type == FLOAT32   ? read_type(FLOAT32, r, &c)
           : r.type == FLOAT16 ? read_type(FLOAT16, r, &c)
                               : read_type(BFLOAT16, r, &c);
}

DEVICE vector read_tensor(const pt_batch_tensor *tensor, const spot *s) {
    return read_row(row_of(tensor, s), s->c.first, s->size);
}

DEVICE void write_as(int type, row r, const cells *c, vector v) {
    r.type = type;
    store_vector(r, c, v);
}

DEVICE void write_output(const record *r, const spot *s, vector v) {
    const row output = row_of(&r->tensors[OUTPUT], s);
    if (output.type == FLOAT32) write_as(FLOAT32, output, &s->c, v);
    else if (output.type == FLOAT16) write_as(FLOAT16, output, &s->c, v);
    else write_as(BFLOAT16, output, &s->c, v);
}

/* ---- Steps ---- */

OUT_OF_LINE vector take_step(int code, vector v, vector a, vector b) {
    switch (code) {
#define STEP_CASE(kind, name, ...)                                                                 \
    case PT_CODE_##name: EACH_CELL(i) v.at[i] = pt_step_##name(v.at[i], a.at[i], b.at[i]); break;
        PT_POINTWISE_STEPS(STEP_CASE)
    }
    return v;
}

DEVICE vector take_steps(const record *r, int first, int end, const spot *s, vector v) {
    NO_UNROLL
    for (const pt_batch_step *step = r->steps + first; step < r->steps + end; step++) {
        vector parameters[2];
        UNROLL
        for (int j = 0; j < 2; j++) {
            EACH_CELL(i) parameters[j].at[i] = step->constants[j];
            if (step->tensors[j]) parameters[j] = read_tensor(&r->tensors[step->tensors[j]], s);
        }
        v = take_step(step->code, v, parameters[0], parameters[1]);
    }
    return v;
}

/* ---- Passes ---- */

DEVICE void run_pointwise(const record *r) {
    NO_UNROLL
    for (int round = 0; round < PT_BATCH_ROUNDS; round++) {
        const index_t piece = (r->block * PT_BATCH_ROUNDS + round) * THREADS + thread_index();
        if (piece >= r->pass->pieces) return;
        const spot s = spot_of(r, piece, 0, r->pass->size);
        const vector v = read_tensor(&r->tensors[INPUT], &s);
        write_output(r, &s, take_steps(r, 0, r->pass->step_count, &s, v));
    }
}

DEVICE void run_reduction(const record *r) {
    const pt_batch_pass *pass = r->pass;
    const int team = 1 << pass->team_shift, member = thread_index() & (team - 1);
    const index_t piece = (r->block * THREADS + thread_index()) >> pass->team_shift;
    running_sums sums = {0};
    NO_UNROLL
    for (index_t term = member; term < pass->terms && piece < pass->pieces; term += team) {
        const spot s = spot_of(r, piece, term, pass->size);
        const vector v = read_tensor(&r->tensors[INPUT], &s);
        add_along(pass->moments, &sums, take_steps(r, 0, pass->before_count, &s, v), &s.c);
    }
    const pt_tally t = merge_team(pass->moments, close_along(pass->moments, sums), team);
    if (member != 0 || piece >= pass->pieces) return;

    const spot s = spot_of(r, piece, 0, 1);
    const row output = row_of(&r->tensors[OUTPUT], &s);
    vector v;
    EACH_CELL(i) v.at[i] = first_result(pass->moments, t, pass->scale);
    v = take_steps(r, pass->before_count, pass->step_count, &s, v);
    store(output.type, output.data, output.start, v.at[0]);
    if (pass->moments)
        store(output.type, output.data, output.start + pass->second_output,
              second_result(t, pass->scale, pass->epsilon));
}

DEVICE void pass_batch(const pt_batch_args *args) {
    const record r = find_record(args);
    if (r.pass->reduced_loops == 0) run_pointwise(&r);
    else run_reduction(&r);
}

KERNEL(pass_batch, pt_batch_args, THREADS, 3)
