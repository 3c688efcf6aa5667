/* Compiled once for each instruction set, which PT_ISA names. */
#include "cpu/panel/kernels.h"
#include "copy.h"
#include "cpu/pass/kernels.h"
#include "multiply.h"
#include "steps.h"

#define DEFINE_KERNELS(isa, suffix, has_pairs)                                                     \
    const pt_kernels pt_kernels_##isa##suffix = {                                                  \
        .name = #isa #suffix,                                                                      \
        .pairs = (has_pairs),                                                                      \
        .narrows = NARROWS,                                                                        \
        .lanes = LANES,                                                                            \
        .rows = BEST_ROWS,                                                                         \
        .strips = {0, EIGHT_LANES(STRIP_OF, 0, 1)},                                                \
        .multiply = multiply,                                                                      \
        .multiply_groups = multiply_groups,                                                        \
        .copy = copy_strided,                                                                      \
        .step = step,                                                                              \
        .step_rows = step_rows,                                                                    \
        .panel = &pt_panel_kernels_##isa,                                                          \
        .keep = keep,                                                                              \
        .measure = measure,                                                                        \
        .normalise = normalise,                                                                    \
        .pass = &pt_pass_kernels_##isa,                                                            \
        .pool = pool_volume,                                                                       \
    }
#define STRIP_OF(rows, unused) STRIP(rows)
#define DEFINE_NAMED_KERNELS(...) DEFINE_KERNELS(__VA_ARGS__)

DEFINE_NAMED_KERNELS(PT_ISA, , false);
#if LANES != 8
DEFINE_NAMED_KERNELS(PT_ISA, _bf16, true);
#endif
