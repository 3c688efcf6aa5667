/* A history is copied a line at a time, where a line runs along the output's finest axis. */
#include "history.h"

#include "core/arithmetic.h"
#include "kernels/convert.h"
#include "threads.h"

#include <string.h>

polytap_status pt_cpu_tick(const void *work, const pt_tick *tick, void *stream) {
    (void)work, (void)stream;
    for (int64_t row = 0; row < tick->count; row++)
        pt_tick_row(tick, row, tick->numbers ? tick->numbers[row] : row);
    return POLYTAP_OK;
}

typedef struct copier {
    const pt_history *history;
    const pt_buffers *buffers;
    int64_t bytes, lines, task_lines;
    union {
        float wide;
        uint16_t narrow;
    } fill, zero;
} copier;

/* Cell 0 along time of one line, in each tensor. */
typedef struct line {
    const pt_turn *row;
    const char *input, *past;
    char *output, *future;
} line;

/* The steps are in elements. */
static void copy(int64_t bytes, int64_t count, char *to, int64_t to_stride, const char *from,
                 int64_t from_stride) {
    if (count > 0 && to_stride == 1 && from_stride == 1) memcpy(to, from, (size_t)(count * bytes));
    else if (bytes == 4)
        for (int64_t i = 0; i < count; i++)
            memcpy(to + 4 * i * to_stride, from + 4 * i * from_stride, 4);
    else
        for (int64_t i = 0; i < count; i++)
            memcpy(to + 2 * i * to_stride, from + 2 * i * from_stride, 2);
}

/* Writes cell w of the window, for each place along `across`. */
static void write_cell(const copier *c, const line *l, int64_t w, const pt_history_loop *across) {
    const pt_history *h = c->history;
    const pt_history_loop *time = &h->loops[h->time];
    const int64_t source = pt_source_cell(h, l->row, w), bytes = c->bytes;
    const char *from = (const char *)(source == PT_CELL_FILL ? &c->fill : &c->zero);
    int64_t stride = 0;
    if (source >= h->kept)
        from = l->input + (source - h->kept) * time->input * bytes, stride = across->input;
    else if (source >= 0) from = l->past + source * time->state * bytes, stride = across->state;
    if (w < h->length)
        copy(bytes, across->size, l->output + w * time->output * bytes, across->output, from,
             stride);
    if (w >= h->chunk)
        copy(bytes, across->size, l->future + (w - h->chunk) * time->state * bytes, across->state,
             from, stride);
}

/* Most of a long chunk lies inside the signal and goes to the output alone, in one copy. */
static void write_along_time(const copier *c, const line *l) {
    const pt_history *h = c->history;
    const pt_history_loop *time = h->loops, one = {.size = 1};
    const int64_t end = pt_lesser(h->chunk, h->length);
    const bool plain = h->kept < end && pt_source_cell(h, l->row, h->kept) == h->kept &&
                       pt_source_cell(h, l->row, end - 1) == end - 1;
    if (plain)
        copy(c->bytes, end - h->kept, l->output + h->kept * time->output * c->bytes, time->output,
             l->input, time->input);
    for (int64_t w = 0; w < time->size; w++) {
        if (plain && w == h->kept) w = end;
        if (w < time->size) write_cell(c, l, w, &one);
    }
}

static void write_line(const copier *c, int64_t n) {
    const pt_history *h = c->history;
    int64_t at[PT_HISTORY_LOOPS] = {0}, input = 0, output = 0, state = 0;
    for (int i = 1; i < h->rank; i++) {
        const pt_history_loop *loop = &h->loops[i];
        at[i] = n % loop->size;
        n /= loop->size;
        if (i == h->time) continue;
        input += at[i] * loop->input;
        output += at[i] * loop->output;
        if (i != h->row) state += at[i] * loop->state;
    }
    const pt_turn *row = (const pt_turn *)c->buffers->bias + at[h->row];
    const int64_t a_copy = h->kept > 0 ? h->loops[h->row].state : 0;
    char *slots = (char *)c->buffers->weight + state * c->bytes;
    const line l = {row, (const char *)c->buffers->input + input * c->bytes,
                    slots + row->copy * a_copy * c->bytes,
                    (char *)c->buffers->output + output * c->bytes,
                    slots + (row->copy ^ 1) * a_copy * c->bytes};
    if (h->time == 0) write_along_time(c, &l);
    else write_cell(c, &l, at[h->time], h->loops);
}

static void take_tasks(const void *context, pt_tasks *tasks) {
    const copier *c = context;
    for (int64_t task; (task = pt_next_task(tasks)) >= 0;)
        for (int64_t n = task * c->task_lines; n < (task + 1) * c->task_lines && n < c->lines; n++)
            write_line(c, n);
}

void pt_cpu_run_history(const pt_history *h, int threads, const pt_buffers *buffers) {
    enum { MOST_TASKS = 64, LEAST_TASK_BYTES = 1 << 17 };
    copier c = {h, buffers, pt_dtype_bytes((polytap_dtype)h->dtype), 1, 0, {h->fill}, {0}};
    if (h->dtype == POLYTAP_FLOAT16) c.fill.narrow = to_float16(h->fill);
    if (h->dtype == POLYTAP_BFLOAT16) c.fill.narrow = to_bfloat16(h->fill);
    for (int i = 1; i < h->rank; i++) c.lines *= h->loops[i].size;
    c.task_lines = pt_greater(pt_ceil_div(c.lines, MOST_TASKS),
                              pt_ceil_div(LEAST_TASK_BYTES, h->loops->size * c.bytes));
    pt_queue queues[MOST_TASKS];
    pt_share_tasks(threads, pt_ceil_div(c.lines, c.task_lines), queues, take_tasks, &c);
}
