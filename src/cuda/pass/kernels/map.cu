/* A map or a pool whose tensors lie in one order: each thread makes one vector of the output. */
#include "cuda/pass/kernels/map.h"

DEVICE void pass_map(arguments args) {
    const index_t n = (index_t)block_index() * THREADS + thread_index();
    if (n >= (index_t)args->pieces) return;
    position p;
    locate(args, n, 0, RANK, &p);

    const row output = row_of(args, OUTPUT, &p, 0);
    const int early = (int)((uint64_t)address_of(&output, 0) / BYTES_OF(output.type)) & args->skew;
    const cells c = cells_from(p.at[0] * VECTOR - early, 1, size_of(args, 0));
    vector held[TENSORS];
    write_output(args, &p, &c, held);
}

KERNEL(pass_map, pt_pass_args, THREADS, 4)
