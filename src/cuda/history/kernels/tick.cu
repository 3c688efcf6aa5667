/* The first kernel of a stream's run. Each thread checks one row's slot, and advances its clock. */
#include "cuda/device/common.h"
#include "cuda/history/kernels/arguments.h"

/* Every row that names a repeated slot is bad, so the outcome does not depend on their order. */
DEVICE bool is_good(const pt_tick *t, int64_t slot) {
    int mentions = 0;
    for (int64_t other = 0; other < t->count; other++) mentions += t->numbers[other] == slot;
    return slot >= 0 && slot < t->slots && mentions == 1;
}

DEVICE void advance_clocks(const pt_tick_args *args) {
    const pt_tick *t = &args->tick;
    const int64_t row = args->first + thread_index();
    if (row >= t->count) return;
    const int64_t slot = t->numbers_on_device ? t->numbers[row] : args->listed[thread_index()];
    const pt_turn bad = {0, -1, 0};
    if (!t->numbers_on_device || is_good(t, slot)) pt_tick_row(t, row, slot);
    else if (t->rows) t->rows[row] = bad;
}

KERNEL(advance_clocks, pt_tick_args, THREADS, 1)
