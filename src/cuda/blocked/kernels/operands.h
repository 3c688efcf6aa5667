/* The operands of the steps after a convolution, which are asked for long before they are used.
 *
 * Those that vary only with the channel go through a table in shared memory, a column for each
 * thread, so their type, stride and alignment cost nothing. The others go straight to registers, in
 * batches of FETCH_BATCH runs. */
#ifndef PT_BLOCKED_OPERANDS_H
#define PT_BLOCKED_OPERANDS_H

#include "cuda/blocked/kernels/runs.h"
#include "cuda/blocked/kernels/steps.h"

typedef struct round_operands {
    uint32_t of_column[PARAMETERS];
    fetched of_run[THREAD_RUNS];
} round_operands;

DEVICE int chain_after(convolution conv) { return conv == LAST ? PT_AFTER : PT_BETWEEN; }

DEVICE float *table_row(const walk *w, int parameter) {
    return (float *)(w->shared + TABLE_OFFSET) + parameter_kinds[parameter].row * MMA_COLUMNS;
}

/* A quad's run is at most half of a line. */
DEVICE void prefetch_runs(arguments args, const round_t *of, unsigned thread, int parameter) {
    UNROLL
    for (int number = 0; number < THREAD_RUNS; number++) {
        const run r = locate_run(args, of, thread, number);
        const pt_view *view = &args->parameters[parameter].operand;
        if (number / THREAD_ROWS % 2 == 0)
            prefetch_if(r.channels > 0,
                        address_of(parameter_kinds[parameter].type, view, &r.at, true));
    }
}

/* An operand that is not channels-last. Eight lanes hold neighbouring pixels of the same run, so
 * each asks for one of its channels. */
DEVICE void prefetch_elements(arguments args, const round_t *of, unsigned thread, int parameter) {
    const int own = (int)(thread % 32 / 4 % RUN);
    UNROLL
    for (int number = 0; number < THREAD_RUNS; number++) {
        run r = locate_run(args, of, thread, number);
        r.at.channel += own;
        prefetch_if(own < r.channels,
                    address_of(parameter_kinds[parameter].type,
                               &args->parameters[parameter].operand, &r.at, false));
    }
}

/* Before the products. Where a column's operand is the same in every round, the compiler loads it
 * only once. A unit's first large operand is nearly always its own input, which is in L2
 * already. */
DEVICE void ask_for_operands(arguments args, const round_t *of, round_operands *o) {
    const unsigned thread = opaque_int(thread_index());
    const column c = locate_column(of->conv, of->column_tile, thread_index());
    const int chain = chain_after(of->conv);
    int large = 0;
    UNROLL
    for (int i = 0; i < PARAMETERS; i++) {
        if (is_of(i, chain, PT_PER_CHANNEL))
            o->of_column[i] = fetch_for_channel(args, i, of->t->sample, c.channel,
                                                c.real && thread_index() < MMA_COLUMNS);
        if (is_of(i, chain, PT_IN_RUNS) && ++large > UNIT) prefetch_runs(args, of, thread, i);
        if (is_of(i, chain, PT_PER_ELEMENT)) prefetch_elements(args, of, thread, i);
    }
}

DEVICE void fetch_runs(arguments args, const round_t *of, unsigned thread, int first, bool aligned,
                       round_operands *o) {
    UNROLL
    for (int number = first; number < first + FETCH_BATCH; number++) {
        const run r = locate_run(args, of, thread, number);
        fetch_for_pixel(args, chain_after(of->conv), &r.at, RUN, r.channels, aligned,
                        &o->of_run[number]);
    }
}

/* One branch serves a whole batch. */
DEVICE void fetch_batch(arguments args, const round_t *of, unsigned thread, int first,
                        round_operands *o) {
    if (runs_are_aligned(args, chain_after(of->conv))) fetch_runs(args, of, thread, first, true, o);
    else fetch_runs(args, of, thread, first, false, o);
}

/* Under the last products. A barrier must follow, which shows the table to all threads. */
DEVICE void fetch_operands(arguments args, const walk *w, const round_t *of, round_operands *o) {
    const unsigned thread = opaque_int(thread_index());
    UNROLL
    for (int i = 0; i < PARAMETERS; i++)
        if (is_of(i, chain_after(of->conv), PT_PER_CHANNEL) && thread < MMA_COLUMNS)
            table_row(w, i)[thread] = widen(parameter_kinds[i].type, opaque_int(o->of_column[i]));
    fetch_batch(args, of, thread, 0, o);
}

DEVICE void read_table(const walk *w, int chain, int first_column, fetched *o) {
    UNROLL
    for (int i = 0; i < PARAMETERS; i++) {
        UNROLL
        for (int j = 0; j < RUN; j += 4)
            if (is_of(i, chain, PT_PER_CHANNEL))
                load_words(4 * LESSER(RUN, 4), o->words[i] + j, table_row(w, i) + first_column + j);
    }
}

#endif
