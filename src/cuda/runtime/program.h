/* A job on the GPU is a program: a few launches, built by prepare and replayed by run. */
#ifndef PT_PROGRAM_H
#define PT_PROGRAM_H

#include "core/backend.h"
#include "cuda/device/arguments.h"
#include "driver.h"

/* A tensor that a kernel reads or writes. */
typedef struct pt_buffer {
    enum { PT_THE_INPUT, PT_THE_OUTPUT, PT_IN_WORKSPACE, PT_NOWHERE } where;
    size_t offset; /* into the workspace */
    polytap_dtype dtype;
    pt_strides strides;
    int64_t size[3];
} pt_buffer;

typedef struct pt_launch {
    struct pt_launch *next;
    void *function;
    int64_t blocks;
    int threads, shared_bytes;
    pt_buffer input, output;
    bool late; /* it takes what an earlier launch wrote for READ_ONLY, so may not overlap that */
    size_t packed_weights, partial_sums, moments, normalisers; /* offsets into the workspace */
    int parameter_count;
    int8_t operands[PARAMETERS]; /* of each parameter, or -1 */
    pt_kernel_args args;         /* without its pointers. Last, since it is stored cut short. */
} pt_launch;

typedef struct pt_program {
    const pt_gpu *gpu;
    pt_problem *problem; /* a copy, only while the program is built */
    pt_launch *launches;
    size_t workspace_size;
    pt_packed_form packing;      /* of the first launch, if all it does is pack the weight */
    size_t moments, normalisers; /* where GroupNorm's kernels hand these on */
    int64_t moment_parts;
    pt_text explanation;
    char explanation_buffer[1024];
} pt_program;

/* Returns the offset of that many more bytes of workspace. */
size_t pt_reserve(pt_program *program, int64_t bytes);
void pt_reserve_moments(pt_program *program, int64_t parts);

/* Fills in all that the problem and the two buffers decide. */
void pt_start_launch(const pt_program *program, const pt_buffer *input, const pt_buffer *output,
                     pt_launch *launch);

/* Loads the kernel and appends a copy of the launch. */
polytap_status pt_add_launch(pt_program *program, const pt_launch *launch, const pt_text *source,
                             const char *entry);

polytap_status pt_run_program(const pt_program *program, const pt_buffers *buffers, void *stream);
polytap_status pt_pack_ahead(const pt_program *program, const pt_buffers *buffers, void *stream);
void pt_free_program(pt_program *program);

pt_divisor pt_divisor_of(int64_t value);

/* Whether one channel's pixels follow each other in memory. */
bool pt_pixels_adjoin(const pt_buffer *buffer);

/* Indices below this leave room in 32 bits for the sums that kernels make of them. */
#define PT_NARROW_LIMIT (INT64_C(1) << 30)

#endif
