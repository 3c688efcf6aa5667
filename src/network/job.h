/* What a polytap_network_job holds: a schedule, worked out for inputs of one size. */
#ifndef PT_NETWORK_JOB_H
#define PT_NETWORK_JOB_H

#include "memory.h"
#include "network.h"

/* Where a value starts. */
typedef struct pt_place {
    int block;     /* or PT_NO_BLOCK for a constant, whose tensor has the pointer */
    size_t offset; /* in bytes */
} pt_place;

enum { PT_NO_BLOCK = -1 };

/* One layer or pass. A task gives one, or for a view or a join as many as it has copies to make. */
typedef struct pt_piece {
    const pt_task *task;
    polytap_value input;
    size_t offset; /* of a join's part, in the result */
} pt_piece;

/* What the back end runs at once: a layer, perhaps with a statistic of its output; a unit of two
 * layers; a pass; the two passes of a norm; or a batch of passes. */
typedef struct pt_call {
    int first_piece, piece_count;
    int layer_count; /* 2 for a unit, whose work belongs to its first */
    bool is_norm, sides_swapped;
    unsigned may_overwrite; /* a bit for each operand of the last layer that may be its output */
    polytap_job *layer, *second_layer; /* null once the work has no more need of them */
    void *work;                        /* the layer's, or else the call's own */
    void *packed_weight;
    size_t scratch_size;
    int scratch; /* its block */

    /* In a recording. The second is the last call that may run at the same time, if only itself. */
    pt_parents after;
    int overlaps_until;
    int branch;
    pt_vector_clock follows; /* all that it waits for, directly or not */
} pt_call;

enum { PT_MAX_BATCH = 128 }; /* passes in a call */

typedef struct pt_replays pt_replays;

struct polytap_network_job {
    polytap_network *network;
    const pt_schedule *schedule;

    /* Of each value. Only a constant's pointer is real; the others are a multiple of 16 if the
     * run's will be. Values inside a task have sizes but no place. */
    polytap_tensor *tensors;
    pt_place *places;

    /* The first blocks are the caller's inputs and then outputs, which hold these values. */
    pt_block *blocks;
    polytap_value *given;
    int block_count, given_count;
    int spare; /* the output that holds other blocks until it is written */
    size_t workspace_size;

    pt_piece *pieces;
    pt_call *calls;
    int piece_count, call_count, branches;

    pt_replays *replays; /* null if the job never replays */
};

/* Reads the caller's args, and checks that they have the graph's inputs and outputs. */
polytap_status pt_read_network_args(const pt_graph *graph, const polytap_network_args *theirs,
                                    polytap_network_args *ours);

/* polytap_network_prepare() for any schedule, with args that have been read. */
polytap_status pt_prepare_job(polytap_network *network, const pt_schedule *schedule,
                              const polytap_network_args *args, polytap_network_job **job);

/* Given the sizes of all values and the strides of the given ones, sets the other strides, the
 * places and the pieces. */
polytap_status pt_place_values(polytap_network_job *job, const polytap_network_args *args);

/* Groups the pieces into calls, and prepares those. */
polytap_status pt_prepare_calls(polytap_network_job *job, const int64_t *symbols);

/* The tensor that a piece writes: a join's part, or a reshape's result in its input's shape. */
polytap_tensor pt_piece_output(const polytap_network_job *job, const pt_piece *piece);

/* The values that a piece reads, in any order. Returns how many. */
enum { PT_MAX_READS = PT_MAX_TASK_OPERANDS + 3 };
int pt_piece_reads(const pt_piece *piece, polytap_value reads[PT_MAX_READS]);

/* The pointers for each of a call's pieces in one run. */
void pt_bind_call(const polytap_network_job *job, const pt_call *call,
                  const polytap_network_args *args, pt_buffers buffers[PT_MAX_BATCH]);

/* The two halves of polytap_network_run(), with args that have been read. */
polytap_status pt_check_run(const polytap_network_job *job, const polytap_network_args *args,
                            void *stream);
polytap_status pt_start_run(const polytap_network_job *job, const polytap_network_args *args,
                            void *stream);

/* Runs each call in turn, with args that have been checked. */
polytap_status pt_launch_calls(const polytap_network_job *job, const polytap_network_args *args,
                               void *stream);

static inline const polytap_tensor *pt_given_tensor(const polytap_network_args *args, int block) {
    const int inputs = (int)args->input_count;
    return block < inputs ? &args->inputs[block] : &args->outputs[block - inputs];
}

#endif
