/* Sums, means and moments. The loops that are kept number the columns, and the reduced ones a
 * column's terms. Vectors lie along loop 0, which is the input's finest:
 *
 *   if that is reduced, a team of neighbouring threads takes turns at a column's vectors;
 *   if it is kept (ACROSS), neighbouring threads take neighbouring vectors of columns, and a team
 * is the threads, further apart, that take turns at the same columns' terms.
 *
 * Long columns are cut into parts, a block to each. pt_pass_merge then merges an output's partial
 * results. The host also defines MOMENTS, and LEADING_LOOPS, which are those of loop 0's kind. */
#include "cuda/pass/kernels/nest.h"
#include "cuda/pass/kernels/tally.h"

enum {
    FIRST_KEPT = ACROSS ? 0 : LEADING_LOOPS,
    END_KEPT = ACROSS ? LEADING_LOOPS : RANK,
    FIRST_REDUCED = ACROSS ? LEADING_LOOPS : 0,
    END_REDUCED = ACROSS ? RANK : LEADING_LOOPS
};

DEVICE position locate_kept(arguments args, index_t piece) {
    position p = {{0}};
    locate(args, piece, FIRST_KEPT, END_KEPT, &p);
    return p;
}

/* ---- A thread's terms ---- */

typedef struct term {
    position p;
    row input;
    cells c;
} term;

/* The skew follows from the strides and not from the address, and so the order of the sum does. */
DEVICE term term_of(arguments args, const position *column, index_t number) {
    term t;
    t.p = *column;
    locate(args, number, FIRST_REDUCED, END_REDUCED, &t.p);
    t.input = row_of(args, INPUT, &t.p, 0);
    t.input.dense_size = (index_t)args->reduction.dense_size;
    const index_t early = ACROSS ? 0 : t.input.start & args->skew;
    t.c = cells_from(t.p.at[0] * VECTOR - early, 1, size_of(args, 0));
    return t;
}

DEVICE running_sums add_terms(arguments args, index_t piece, index_t part, int member) {
    const pt_pass_reduction *r = &args->reduction;
    const int team = 1 << r->team_shift;
    const index_t begin = part * (index_t)r->part_terms;
    const index_t end = LESSER(begin + (index_t)r->part_terms, (index_t)r->terms);
    running_sums sums = {0};
    if (piece >= (index_t)args->pieces) return sums;

    const position column = locate_kept(args, piece);
    NO_UNROLL
    for (index_t first = begin + member; first < end; first += PT_TERMS_IN_FLIGHT * team) {
        packed fetched[PT_TERMS_IN_FLIGHT];
        UNROLL
        for (int k = 0; k < PT_TERMS_IN_FLIGHT; k++) {
            const term t = term_of(args, &column, LESSER(first + k * team, end - 1));
            fetched[k] = fetch(t.input, &t.c);
        }
        UNROLL
        for (int k = 0; k < PT_TERMS_IN_FLIGHT; k++) {
            if (first + k * team >= end) break;
            const term t = term_of(args, &column, LESSER(first + k * team, end - 1));
            vector held[TENSORS];
            load_tensors(args, BEFORE_READS, &t.p, 0, &t.c, held);
            held[INPUT] = unpack(t.input.type, t.input.access, &fetched[k]);
            if (ACROSS) add_across(MOMENTS, &sums, before_steps(args, held));
            else add_along(MOMENTS, &sums, before_steps(args, held), &t.c);
        }
    }
    return sums;
}

/* Turns the block's sums around in shared memory. Each thread comes with one tally for each of
 * VECTOR columns, and leaves with VECTOR tallies of one column, merged; its neighbours have the
 * rest of that column's. The odd pitch spreads both over the banks. */
DEVICE pt_tally regroup(const running_sums *sums, int team_shift) {
    enum { PITCH = THREADS + 1 };
    pt_tally *tallies = (pt_tally *)shared_memory() + THREADS / 32;
    EACH_CELL(i)
    tallies[i * PITCH + thread_index()] = close_sums(MOMENTS, sums->count, sums->of[i]);
    sync_block();

    const int teams = THREADS >> team_shift, column = thread_index() * VECTOR >> team_shift;
    const int first_member = thread_index() * VECTOR - (column << team_shift);
    tallies += column % VECTOR * PITCH + first_member * teams + column / VECTOR;
    pt_tally t = tallies[0];
    UNROLL
    for (int k = 1; k < VECTOR; k++) t = merged(MOMENTS, t, tallies[k * teams]);
    return t;
}

/* ---- Results ---- */

DEVICE void write_result(arguments args, const position *p, pt_tally t) {
    const pt_pass_reduction *r = &args->reduction;
    const cells c = cells_from(0, 1, 1);
    vector v, held[TENSORS];
    EACH_CELL(i) v.at[i] = first_result(MOMENTS, t, r->scale);
    load_tensors(args, THEN_READS, p, NO_LOOP, &c, held);
    const row output = row_of(args, OUTPUT, p, NO_LOOP);
    store(output.type, address_of(&output, 0), 0, then_steps(args, held, v).at[0]);
    if (MOMENTS)
        store(output.type, address_of(&output, 0), r->second_output,
              second_result(t, r->scale, r->epsilon));
}

DEVICE int64_t column_number(arguments args, const position *p) {
    int64_t number = 0;
    UNROLL
    for (int l = END_KEPT - 1; l >= FIRST_KEPT; l--)
        number = number * args->loops[l].size + p->at[l];
    return number;
}

DEVICE void pass_reduce(arguments args) {
    const pt_pass_reduction *r = &args->reduction;
    const int thread = thread_index(), teams = THREADS >> r->team_shift;
    index_t part = block_index();
    const index_t first_piece = peel(&part, &r->part_blocks) * teams;

    /* In the end, a column belongs to `team` neighbouring threads either way. */
    const int team = (1 << r->team_shift) / (ACROSS ? VECTOR : 1);
    const index_t piece = first_piece + (thread >> r->team_shift);
    pt_tally t;
    if (ACROSS) {
        const int member = (thread << r->team_shift) / THREADS;
        const running_sums sums =
            add_terms(args, first_piece + thread - member * teams, part, member);
        t = regroup(&sums, r->team_shift);
    } else {
        t = close_along(MOMENTS, add_terms(args, piece, part, thread & (team - 1)));
    }
    t = merge_team(MOMENTS, t, team);

    if ((thread & (team - 1)) != 0 || piece >= (index_t)args->pieces) return;
    position p = locate_kept(args, piece);
    if (ACROSS) p.at[0] = p.at[0] * VECTOR + (thread * VECTOR >> r->team_shift) % VECTOR;
    if (p.at[0] >= size_of(args, 0)) return;
    if (r->partials) r->partials[column_number(args, &p) * r->parts + part] = t;
    else write_result(args, &p, t);
}

/* Here the pieces are single outputs, and the terms are their partial results. */
DEVICE void pass_merge(arguments args) {
    enum { IN_FLIGHT = 8 };
    const pt_pass_reduction *r = &args->reduction;
    const int team = 1 << r->team_shift, member = thread_index() & (team - 1);
    const int64_t output = ((int64_t)block_index() * THREADS + thread_index()) >> r->team_shift;
    const index_t end = output < args->pieces ? (index_t)r->terms : 0;
    pt_tally t = {0};
    NO_UNROLL
    for (index_t first = member; first < end; first += IN_FLIGHT * team) {
        pt_tally partials[IN_FLIGHT];
        UNROLL
        for (int k = 0; k < IN_FLIGHT; k++)
            partials[k] = r->partials[output * end + LESSER(first + k * team, end - 1)];
        UNROLL
        for (int k = 0; k < IN_FLIGHT; k++)
            if (first + k * team < end) t = merged(MOMENTS, t, partials[k]);
    }
    t = merge_team(MOMENTS, t, team);
    if (member != 0 || end == 0) return;
    const position p = locate_kept(args, (index_t)output);
    write_result(args, &p, t);
}

/* One module has both, so that a length that needs parts needs no compiling. */
KERNEL(pass_reduce, pt_pass_args, THREADS, 3)
KERNEL(pass_merge, pt_pass_args, THREADS, 1)
