/* What a polytap_stream holds. timing.h says how its graph is made, and core/history.h what its
 * slots hold. A run is a tick, which writes a table of rows at the head of the workspace, and then
 * an ordinary job that has the table as an input. So one CUDA graph serves any mix of slots. */
#ifndef PT_STREAM_H
#define PT_STREAM_H

#include "network/network.h"
#include "timing.h"

#include <pthread.h>

struct polytap_stream {
    atomic_int references; /* the caller's, and one for each job */
    polytap_network *network;
    pt_schedule schedule; /* for one chunk */
    pt_chunk_size *sizes; /* of its symbols */
    polytap_stream_info info;
    polytap_tensor input, output; /* any batch and length */
    int time_axis;
    int64_t slots;

    /* On the device: a zero for dummy frames, the clocks, and then each history. */
    char *state;
    int64_t *clocks;
    void *tick;

    /* What the host knows of each slot. */
    pthread_mutex_t lock;
    struct pt_slot {
        bool listed; /* while a list is searched for repeats */
        bool fresh;  /* false if only the device knows */
    } * known;
    bool captured; /* a CUDA graph of the caller's may advance any slot at any time */
};

/* Fails unless the slots of a tick can be used. On the host, they must be distinct and in range. */
polytap_status pt_check_slots(polytap_stream *stream, const pt_tick *tick, void *cuda_stream);

/* Starts a tick that has been checked. */
polytap_status pt_advance_slots(polytap_stream *stream, const pt_tick *tick, void *cuda_stream);

/* A tick for a reset. A run sets its rows, its frames and whether it is ending. */
pt_tick pt_tick_of(const polytap_stream *stream, polytap_slots slots);

#endif
