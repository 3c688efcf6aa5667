/* How each value of a network unfolds in time, when its input comes in frames.
 *
 * A signal of F frames makes a value rate * F + extra cells long. A stream gives it `rate` cells
 * for each frame, `delay` cells late: the stream's cell q is the value's cell q - delay. Whatever
 * comes before cell 0, or after the last in a flush, is junk that no true cell depends on.
 *
 *     probe.c      finds each value's axes, rate and extra, from its sizes at a few lengths
 *     delays.c     finds the least delays, and what each window must remember
 *     unroll.c     writes the graph that does one chunk's work */
#ifndef PT_STREAM_TIMING_H
#define PT_STREAM_TIMING_H

#include "core/error.h"
#include "network/graph.h"

enum { PT_NO_AXIS = -1, PT_PROBES = 4 };

/* How a node reads along time. Its first cell in a chunk starts `back` cells before the chunk of
 * its input does, and its last ends `unread` cells before that chunk's end. */
typedef struct pt_window {
    polytap_value input; /* PT_NO_VALUE if the node has no window */
    int64_t back, unread;

    /* The value whose history it reads, if any: `input`, or one above some pointwise steps. */
    polytap_value source;
    polytap_padding_mode mode;
    double fill;
    int64_t kept; /* unless it shares the source's history */
} pt_window;

typedef struct pt_track {
    /* One axis may be both, with the batch outermost. Only constants have neither. */
    int batch_axis, time_axis;
    int64_t rate, extra, delay;
    pt_window window;
    int64_t shared_kept; /* by the history that serves all who pad this value with zeros */
    int sharers;         /* the windows that read that history */
} pt_track;

typedef struct pt_timing {
    const pt_graph *graph;
    pt_track *tracks;    /* of each value */
    int64_t frame;       /* cells of the input */
    int64_t first_chunk; /* the fewest frames that a signal can start with */

    /* Each probe's sizes of all the values, and its symbols. */
    polytap_tensor *tensors[PT_PROBES];
    int64_t *symbols[PT_PROBES];
} pt_timing;

/* `example` has all the input's sizes but the batch and the length. */
polytap_status pt_probe(pt_timing *timing, const polytap_stream_options *options,
                        const polytap_tensor *example);
polytap_status pt_find_delays(pt_timing *timing);
void pt_free_timing(pt_timing *timing);

/* The number that an attribute stands for, unless that depends on the batch or the length. */
polytap_status pt_steady_number(const pt_timing *timing, const pt_node *node, int64_t attribute,
                                int64_t *number);

/* Whether a convolution or a pool has time among its spatial axes. */
bool pt_slides_in_time(const pt_timing *timing, const pt_node *node);

/* Other windows have a history each. */
static inline bool pt_shares_history(const pt_window *window) {
    return window->mode == POLYTAP_PAD_ZEROS && window->fill == 0;
}

/* A size in a chunk's graph: cells * the frames, * the rows, or * both. */
typedef struct pt_chunk_size {
    int64_t cells;
    bool per_frame, per_row;
} pt_chunk_size;

/* The inputs of a chunk's graph are the chunk and the table of rows. Its symbol 0 is the output's
 * length, and each other symbol i is sizes[i], where there is room for two for each value. Its
 * histories have no memory yet. */
polytap_status pt_unroll(const pt_timing *timing, pt_graph *chunk, pt_chunk_size *sizes);

#define pt_cannot_stream(...) pt_fail(POLYTAP_UNSUPPORTED, "it cannot stream, since " __VA_ARGS__)

#endif
