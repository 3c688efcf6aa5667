/* A kernel's source is a prelude of macros, which make its work constant, and one #include. */
#ifndef PT_PRELUDE_H
#define PT_PRELUDE_H

#include "draft.h"
#include "driver.h"

enum { PT_PRELUDE_WORDS = 3072 };

typedef struct pt_prelude {
    pt_draft text; /* pt_write() adds anything that is not a number or a list */

    /* Set at its end, once for all the kernels in it. Preludes with the same `identity` are the
     * same. It is null if the text was cut, or memory ran out. */
    uint64_t hash;
    const void *identity;

    int64_t words[PT_PRELUDE_WORDS];
} pt_prelude;

/* Defines what device/hardware.h needs: THREADS, and the GPU's abilities. */
void pt_begin_prelude(pt_prelude *prelude, const pt_gpu *gpu, int threads);

/* Each name is a literal. */
#define pt_define(prelude, name, value)                                                            \
    pt_write_number(&(prelude)->text, "#define " name " %d\n", value)
#define pt_define_list(prelude, name, values, count)                                               \
    pt_write_list(prelude, "#define " name " %d", values, count)
void pt_write_list(pt_prelude *prelude, const char *first_format, const int *values, int count);

/* Defines what device/mma.h and device/wgmma.h need for instructions that are so wide. */
void pt_define_mma(pt_prelude *prelude, const pt_gpu *gpu, int columns);

/* `path` is the kernel's from src/, as a literal. Nothing may be written after this. */
#define pt_end_prelude(prelude, path) pt_close_prelude(prelude, "#include \"" path "\"\n")
void pt_close_prelude(pt_prelude *prelude, const char *last_line);

#endif
