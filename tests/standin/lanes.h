/* A GPU block on the host: a fibre for each lane.
 *
 * It is as unkind as the hardware is allowed to be. A lane runs for as long as it can, so a missing
 * barrier shows. An asynchronous copy or product happens only when it is waited for, and until then
 * a copy's destination is NaN, as is fresh shared memory. */
#ifndef LANES_H
#define LANES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(default)

enum operands { OF_TF32, OF_BFLOAT16, OF_FLOAT16 };

void lanes_launch(void (*kernel)(const void *), const void *args, unsigned blocks, unsigned threads,
                  size_t shared_bytes);

int lanes_thread(void);
int lanes_block(void);
char *lanes_shared(void);
void lanes_sync_threads(int count); /* the block's first so many */
void lanes_sync_warp(void);
double lanes_exchange(double v, int mask);

void lanes_start_copy(int bytes, void *to, const void *from, bool real);
void lanes_commit_copies(void);
void lanes_wait_for_copies(int pending);

void lanes_mbarrier_init(uint64_t *mbarrier, int count);
void lanes_mbarrier_arrive(uint64_t *mbarrier);
void lanes_mbarrier_arrive_after_copies(uint64_t *mbarrier);
void lanes_start_bulk_copy(int bytes, void *to, const void *from, uint64_t *mbarrier);
void lanes_mbarrier_wait(uint64_t *mbarrier, int turn);

void lanes_start_store(int bytes, void *to, const void *from);
void lanes_commit_stores(void);
void lanes_wait_for_stores(void);

void lanes_start_mma(enum operands type, int columns, float *d, const uint32_t *a,
                     const uint32_t *b, bool keep);

/* An `asynchronous` product may read only what bulk copies wrote, or what threads wrote before a
 * barrier that all of them reached after lanes_fence_async_proxy(). */
typedef struct shared_rows {
    int start, row, octet, next;
} shared_rows;
static inline int swizzled(int vector, int row) { return vector ^ (vector >> 3 & (row - 1)); }
void lanes_start_shared_mmas(enum operands type, int columns, int count, float *d, shared_rows a,
                             int b, bool asynchronous);
typedef struct shared_atoms {
    int start, row, atom, octet;
} shared_atoms;
void lanes_start_transposed_mma(enum operands type, int columns, float *d, shared_atoms a,
                                shared_atoms b);
void lanes_fence_async_proxy(void);
void lanes_commit_mmas(void);
void lanes_wait_for_mmas(int pending);

/* IEEE rounding to nearest even. */
uint32_t lanes_to_16_bits(enum operands type, float v);
float lanes_from_16_bits(enum operands type, uint32_t bits);

/* As tensor cores round their sums. */
float lanes_towards_zero(double sum);

#pragma GCC visibility pop

#endif
