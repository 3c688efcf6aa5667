/* Launches kernels/history.cu and kernels/tick.cu. */
#include "history.h"

#include "core/arithmetic.h"
#include "core/error.h"
#include "core/steps.h"
#include "cuda/family.h"
#include "kernels/arguments.h"

static void begin_prelude(pt_prelude *prelude, const pt_program *program, int threads, bool wide) {
    pt_begin_prelude(prelude, program->gpu, threads);
    pt_define(prelude, "WIDE", wide);
    pt_define(prelude, "FIRST_AXIS", 0);
}

/* Counts in units of 16 bytes if every tensor has those along the finest loop. Returns the bytes of
 * a unit. */
static int widen_units(pt_history *h) {
    const int bytes = (int)pt_dtype_bytes((polytap_dtype)h->dtype), vector = 16 / bytes;
    pt_history_loop *finest = h->loops, *end = h->loops + h->rank;
    bool whole = h->aligned && h->time != 0 && finest->size % vector == 0 && finest->input == 1 &&
                 finest->output == 1 && finest->state == 1;
    for (const pt_history_loop *l = finest + 1; l < end; l++)
        whole &= (l->input | l->output | l->state) % vector == 0;
    if (!whole) return bytes;
    finest->size /= vector;
    for (pt_history_loop *l = finest + 1; l < end; l++)
        l->input /= vector, l->output /= vector, l->state /= vector;
    return 16;
}

polytap_status pt_add_history(pt_program *program, const pt_history *history) {
    enum { THREADS = 256 };
    pt_history_args args;
    pt_open_launch open;
    pt_launch *launch = pt_start_launch(&open, &args, sizeof args);
    pt_point(launch, (const void *)&args.input, (pt_address){.memory = PT_THE_INPUT});
    pt_point(launch, (const void *)&args.output, (pt_address){.memory = PT_THE_OUTPUT});
    pt_point(launch, (const void *)&args.state, (pt_address){.memory = PT_THE_WEIGHT});
    pt_point(launch, (const void *)&args.rows, (pt_address){.memory = PT_THE_BIAS});
    args.history = *history;
    const int unit_bytes = widen_units(&args.history);
    args.units = 1;
    for (int i = 0; i < history->rank; i++) {
        args.sizes[i] = pt_divisor_of(args.history.loops[i].size);
        args.units *= args.history.loops[i].size;
    }
    launch->threads = THREADS;
    launch->blocks = pt_ceil_div(args.units, THREADS);

    pt_prelude prelude;
    begin_prelude(&prelude, program, THREADS, args.units >= PT_NARROW_LIMIT);
    pt_define(&prelude, "TYPE", history->dtype);
    pt_define(&prelude, "PT_ROUGH", history->dtype != POLYTAP_FLOAT32);
    pt_define(&prelude, "UNIT_BYTES", unit_bytes);
    pt_define(&prelude, "RANK", history->rank);
    pt_define(&prelude, "TIME", history->time);
    pt_define(&prelude, "ROW", history->row);
    const pt_pointwise_info *step = pt_pointwise_by_kind((polytap_step_kind)history->step);
    if (step) pt_write(&prelude.text, "#define STEP pt_step_%s\n", step->name);
    pt_end_prelude(&prelude, "cuda/history/kernels/history.cu");
    pt_write(&program->explanation, "kernel: history, %d bytes a thread\n", unit_bytes);
    return pt_add_launch(program, launch, &prelude, "pt_join_history");
}

polytap_status pt_add_tick(pt_program *program) {
    pt_tick_args args;
    pt_open_launch open;
    pt_launch *launch = pt_start_launch(&open, &args, sizeof args);
    launch->threads = PT_TICK_ROWS;
    launch->blocks = 1;
    pt_prelude prelude;
    begin_prelude(&prelude, program, PT_TICK_ROWS, false);
    pt_end_prelude(&prelude, "cuda/history/kernels/tick.cu");
    return pt_add_launch(program, launch, &prelude, "pt_advance_clocks");
}

/* This kernel's arguments are new in each run, so a copy of its program is given them. */
polytap_status pt_run_tick(const void *program, const pt_tick *tick, void *stream) {
    pt_tick_args args = {.tick = *tick};
    pt_program copy = *(const pt_program *)program;
    pt_launch launch = *copy.launches;
    launch.args = &args;
    copy.launches = &launch;
    for (; args.first < tick->count; args.first += PT_TICK_ROWS) {
        const int64_t end = pt_lesser(args.first + PT_TICK_ROWS, tick->count);
        for (int64_t row = args.first; !tick->numbers_on_device && row < end; row++)
            args.listed[row - args.first] = (int32_t)(tick->numbers ? tick->numbers[row] : row);
        PT_TRY(pt_run_program(&copy, &(pt_buffers){0}, stream));
    }
    return POLYTAP_OK;
}
