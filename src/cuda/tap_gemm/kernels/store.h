/* What a walk needs of a store. store_direct.h, store_staged.h and the two kinds of bulk store each
 * define these. Every consumer calls them alike, so they may use sync_block(). */
#ifndef PT_STORE_H
#define PT_STORE_H

#include "cuda/tap_gemm/kernels/epilogue.h"

typedef struct writer writer;

DEVICE writer open_writer(arguments args, const block *b);

/* Applies the bias and the steps, and stores. The strip's tiles must come in order, and each after
 * a take_stage(): store_staged.h counts on the cooperative ring's barrier there. */
DEVICE void store_tile(arguments args, const block *b, writer *w, int tile, results *r);

/* Waits until shared memory has been read, since a block must not end before that. */
DEVICE void close_writer(void);

#endif
