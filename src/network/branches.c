/* Each call joins one of a few branches, within which calls run in order. So all that a call must
 * follow is one number for each branch, the latest such call in it: a vector clock. */
#include "branches.h"

#include "core/arithmetic.h"
#include "core/error.h"

#include <stdlib.h>

enum { NONE = -1 };

/* A value stays alive for as long as any call may overlap its users. To bound that, a branch forks
 * from at most so many calls back. */
enum { FARTHEST_FORK = 24 };

typedef struct finder {
    polytap_network_job *job;
    size_t small;                 /* bytes */
    pt_vector_clock *written;     /* of each block: what a reader must follow */
    pt_vector_clock all, barrier; /* every call so far; and those up to the last large one */
} finder;

static void merge(pt_vector_clock *to, const pt_vector_clock *other) {
    pt_combine_clocks(to, other, pt_greater);
}

static int newest(const pt_vector_clock *clock) {
    int call = NONE;
    for (int b = 0; b < PT_BRANCHES; b++) call = (int)pt_greater(call, clock->latest[b]);
    return call;
}

/* A large call fills the GPU by itself, and work on parameters is batched already. */
static bool is_small(const finder *f, const pt_piece *piece) {
    const polytap_tensor *tensors = f->job->tensors;
    return piece->task->round < 0 && polytap_tensor_bytes(&tensors[piece->input]) <= f->small &&
           polytap_tensor_bytes(&tensors[piece->task->result]) <= f->small;
}

/* False if the call must run alone. */
static bool find_needs(const finder *f, const pt_call *call, pt_vector_clock *needs) {
    const pt_piece *first = &f->job->pieces[call->first_piece];
    *needs = f->barrier;
    for (const pt_piece *piece = first; piece < first + call->piece_count; piece++) {
        if (!is_small(f, piece)) return false;
        polytap_value reads[PT_MAX_READS];
        for (int r = pt_piece_reads(piece, reads); r-- > 0;) {
            const int block = f->job->places[reads[r]].block;
            if (block != PT_NO_BLOCK) merge(needs, &f->written[block]);
        }
    }
    return true;
}

/* The newest branch that the call must wait for anyway, or else the one that ends first. */
static int choose_branch(const finder *f, const pt_vector_clock *needs) {
    const int *ends = f->all.latest;
    int done = NONE, oldest = 0;
    for (int b = 0; b < PT_BRANCHES; b++) {
        if (needs->latest[b] == ends[b] && (done == NONE || ends[b] > ends[done])) done = b;
        if (ends[b] < ends[oldest]) oldest = b;
    }
    return done != NONE ? done : oldest;
}

/* Leaves out those that another one follows. */
static void list_parents(const finder *f, const pt_vector_clock *needs, pt_call *call) {
    call->after.count = 0;
    for (int b = 0; b < PT_BRANCHES; b++) {
        bool implied = needs->latest[b] == NONE;
        for (int other = 0; other < PT_BRANCHES; other++)
            implied |= other != b && needs->latest[other] != NONE &&
                       f->job->calls[needs->latest[other]].follows.latest[b] >= needs->latest[b];
        if (!implied) call->after.calls[call->after.count++] = needs->latest[b];
    }
}

static void place_call(finder *f, int index) {
    polytap_network_job *job = f->job;
    pt_call *call = &job->calls[index];
    pt_vector_clock needs;
    const bool small = find_needs(f, call, &needs);
    if (!small || index - newest(&needs) > FARTHEST_FORK) needs = f->all;
    const int branch = choose_branch(f, &needs), previous = f->all.latest[branch];
    if (previous != NONE) merge(&needs, &job->calls[previous].follows);
    needs.latest[branch] = previous;
    list_parents(f, &needs, call);
    call->branch = branch, call->follows = needs;

    needs.latest[branch] = f->all.latest[branch] = index;
    if (!small) f->barrier = needs;
    for (int i = 0; i < call->piece_count; i++)
        merge(&f->written[job->places[job->pieces[call->first_piece + i].task->result].block],
              &needs);
    job->branches = (int)pt_greater(job->branches, branch + 1);
}

/* From the end, each call overlaps those of each branch that it does not follow. */
static void find_overlaps(const finder *f) {
    pt_call *calls = f->job->calls;
    pt_vector_clock open = f->all; /* the latest call of each branch that has no answer yet */
    for (int c = f->job->call_count; c-- > 0;)
        for (int b = 0; b < PT_BRANCHES; b++) {
            int *u = &open.latest[b];
            for (; *u > calls[c].follows.latest[b]; *u = calls[*u].follows.latest[b])
                calls[*u].overlaps_until = c;
        }
}

static int64_t largest_result(const polytap_network_job *job) {
    int64_t largest = 0;
    for (const pt_piece *piece = job->pieces; piece < job->pieces + job->piece_count; piece++) {
        const size_t bytes = polytap_tensor_bytes(&job->tensors[piece->task->result]);
        largest = pt_greater(largest, (int64_t)bytes);
    }
    return largest;
}

/* Each branch holds values of its own. Among the job's largest, that would raise its peak memory.
 * A stream's chunks are short, so there speed matters more. */
static size_t small_bytes(const polytap_network_job *job) {
    enum { NEGLIGIBLE = 256 << 10 };
    const polytap_network *network = job->network;
    const size_t gaining = network->backend->recorder->small_bytes(network->options.device.index);
    if (job->schedule->is_chunk) return gaining;
    return (size_t)pt_lesser((int64_t)gaining, pt_greater(largest_result(job) / 2, NEGLIGIBLE));
}

polytap_status pt_find_branches(polytap_network_job *job) {
    job->branches = 1;
    for (int c = 0; c < job->call_count; c++) {
        job->calls[c].overlaps_until = c;
        job->calls[c].follows = (pt_vector_clock){{c - 1}};
    }
    if (!job->network->backend->recorder) return POLYTAP_OK;

    finder f = {job, small_bytes(job),
                .written = malloc(((size_t)job->block_count + 1) * sizeof(pt_vector_clock))};
    if (!f.written) return pt_out_of_memory("a job");
    for (int b = 0; b < PT_BRANCHES; b++) f.all.latest[b] = f.barrier.latest[b] = NONE;
    for (int block = 0; block < job->block_count; block++) f.written[block] = f.all;
    for (int c = 0; c < job->call_count; c++) place_call(&f, c);
    find_overlaps(&f);
    free(f.written);
    return POLYTAP_OK;
}
