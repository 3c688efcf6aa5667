/* The block that is running, as lanes.c and tensor_cores.c share it. */
#ifndef BLOCK_H
#define BLOCK_H

#include "lanes.h"

#include <stdio.h>
#include <stdlib.h>

enum { MOST_THREADS = 768, STACK_BYTES = 96 << 10, QUEUE = 2048, MOST_ARRIVALS = 8 * MOST_THREADS };

/* For switches of stack, which sanitizers cannot follow, and for arithmetic on the stand-in's own
 * variables, where they would take most of a test's time. */
#define UNCHECKED __attribute__((no_sanitize("address", "thread", "undefined")))

typedef void *resume_point[5]; /* as __builtin_setjmp fills it */

typedef struct copy {
    void *to;
    const void *from; /* null for zeros */
    int bytes, group;
} copy;

typedef struct product {
    enum operands type;
    int columns, group;
    float *d;
    uint32_t a[4];
    const uint32_t *b; /* null if both operands are in shared memory */
    bool keep;
    shared_rows rows;
    int first_column;
    shared_atoms atoms[2]; /* of a transposed product */
} product;

/* Operations [finished, started) are in flight, each in a group numbered by the commits
 * before it. */
typedef struct queue {
    int started, finished, commits;
} queue;

typedef struct lane {
    resume_point paused;
    enum { READY, AT_WARP_BARRIER, AT_BLOCK_BARRIER, AT_MBARRIER, DONE } state;
    int company;        /* the threads that its block barrier is for */
    uint64_t *mbarrier; /* that it waits at, until this turn ends */
    int turn;
    double offered;
    bool fenced; /* since the last block barrier */
    queue copying, multiplying;
    copy copies[QUEUE],
        store; /* a lane has one bulk store at most; its group is 1 once committed */
    product products[QUEUE];
    _Alignas(16) char stack[STACK_BYTES];
} lane;

typedef struct running_launch {
    void (*kernel)(const void *);
    const void *args;
    int block, threads;
    char *shared, *published; /* the second is what the async proxy sees of the first */
    size_t shared_bytes;
    long events; /* stands still in a deadlock */
    int arrival_count;
} running_launch;

extern running_launch launch;
extern lane *me; /* the lane that is running */

static inline void require(bool condition, const char *fault) {
    if (condition) return;
    fprintf(stderr, "stand-in: %s, in block %d\n", fault, launch.block);
    abort();
}

static inline int enqueue(queue *q) {
    require(q->started - q->finished < QUEUE / 2, "too much is in flight");
    return q->started++ % QUEUE;
}

#endif
