/* A job on the GPU is a program: a few launches, built by prepare and replayed by run.
 *
 * A kernel takes one struct, which its family declares. A launch keeps that struct as plain bytes,
 * with a list of the pointers in it, since those are known only when the program runs. */
#ifndef PT_PROGRAM_H
#define PT_PROGRAM_H

#include "core/backend.h"
#include "prelude.h"

/* The memory of a run that a pointer leads into; see pt_buffers. */
typedef enum pt_memory {
    PT_NOWHERE,
    PT_THE_INPUT,
    PT_THE_WEIGHT,
    PT_THE_BIAS,
    PT_THE_OUTPUT,
    PT_IN_WORKSPACE,
    PT_PACKED_WEIGHT, /* the start of the one packed ahead, or with none, in the workspace */
    PT_FIRST_OPERAND, /* and one more for each further operand */
    PT_MEMORIES = PT_FIRST_OPERAND + PT_MAX_OPERANDS
} pt_memory;

typedef struct pt_address {
    pt_memory memory;
    size_t offset; /* in bytes */
    int set;       /* which of the run's array of pt_buffers; a layer has only one */
} pt_address;

typedef struct pt_pointer {
    size_t field; /* its offset in the kernel's arguments */
    pt_address to;
} pt_pointer;

enum { PT_MAX_ARGUMENT_BYTES = 32764, PT_MAX_POINTERS = 512 };

typedef struct pt_launch {
    int64_t blocks;
    int threads, shared_bytes;

    void *args;
    size_t args_bytes;
    pt_pointer *pointers;
    int pointer_count;

    void *function; /* these two are set in a program's own copy */
    struct pt_launch *next;
} pt_launch;

/* A launch that is being described. It points into itself, so it cannot be copied. */
typedef struct pt_open_launch {
    pt_launch launch;
    pt_pointer pointers[PT_MAX_POINTERS];
} pt_open_launch;

/* Clears the `bytes` of arguments at `args`, which the caller then fills in. */
pt_launch *pt_start_launch(pt_open_launch *open, void *args, size_t bytes);

/* Says where `field`, a pointer among the launch's arguments, is to point in a run. A later call
 * for the same field wins. */
void pt_point(pt_launch *launch, const void *field, pt_address to);

/* Writes a launch's arguments for one run to `args`, which has room for args_bytes. */
void pt_fill_arguments(const pt_launch *launch, const pt_buffers *buffers, void *args);

enum { PT_EXPLANATION_WORDS = 128 };

typedef struct pt_program {
    const pt_gpu *gpu;
    pt_launch *launches;
    size_t workspace_size;
    pt_packed_form packing; /* of the first launch, if all it does is pack the weight */
    pt_draft explanation;
    int64_t explanation_words[PT_EXPLANATION_WORDS];
} pt_program;

polytap_status pt_create_program(const pt_gpu *gpu, pt_program **program);
void pt_free_program(pt_program *program);

enum { PT_RESERVE_ALIGNMENT = 256 };

/* Returns the offset of that many more bytes of workspace. */
size_t pt_reserve(pt_program *program, int64_t bytes);

/* Appends a copy of the launch, which runs the kernel of that source whose name is `entry`, a
 * literal. A source that has been met before costs a look-up; a new one is compiled, or read from
 * the cache. */
polytap_status pt_add_launch(pt_program *program, const pt_launch *launch, pt_prelude *source,
                             const char *entry);

/* The link to the launch that is added next. */
pt_launch **pt_next_launch(pt_program *program);

/* Lets one family run another's kernels on memory of its own choice. From `first` on, what led into
 * memory m then leads into to[m], unless that is PT_NOWHERE. */
void pt_redirect(pt_launch *first, const pt_address to[PT_MEMORIES]);

/* A run with a packed weight skips the launch that packs it. */
const pt_launch *pt_first_launch(const pt_program *program, const pt_buffers *buffers);

polytap_status pt_run_program(const pt_program *program, const pt_buffers *buffers, void *stream);
polytap_status pt_pack_ahead(const pt_program *program, const pt_buffers *buffers, void *stream);

#endif
