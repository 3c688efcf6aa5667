/* Each tiling is a kernel to compile, so tiles are chosen for a class of sizes, not for one.
 *
 * Audio and sequences come in every length, and over all of them a layer is held to four kernels:
 *
 *     one sample                  tiny, small, large, large with row stores
 *     a batch                     short and tiny, small, large, large with row stores
 *     a batch too wide for that   short and tiny, short and small, small, large
 *     a matmul                    small and large, each with and without row stores
 *
 * Images and volumes come in few sizes, and may have any combination. */
#include "core/arithmetic.h"
#include "tiling.h"

enum { SHORT_SAMPLE = 512 }; /* pixels */
enum level { TINY, SMALL, LARGE };

/* Work is counted in tiles of 128 by 128 for each multiprocessor. */
typedef struct scale {
    double small_from, large_from, typical[3][2];
} scale;

/* A deep sum is held up by reading from L2, which only large tiles relieve, so they pay sooner. */
static const scale *scale_of(const pt_problem *p) {
    enum { DEEP = 512 }; /* terms */
    static const scale shallow = {0.4, 8, {{0.03, 0.3}, {0.8, 5}, {32, 256}}},
                       deep = {0.4, 3, {{0.03, 0.3}, {0.7, 2.2}, {12, 96}}};
    double terms = (double)p->in_channels;
    for (int a = 0; a < 3; a++) terms *= (double)pt_most_taps(&p->axes[a]);
    return terms < DEEP ? &shallow : &deep;
}

static enum level level_of(const scale *s, double work) {
    return work < s->small_from ? TINY : work < s->large_from ? SMALL : LARGE;
}

static double work_per_pixel(const pt_gpu *gpu, const pt_problem *p, int64_t groups,
                             int64_t channels) {
    const int64_t phases = pt_axis_live_phases(&p->axes[0]) * pt_axis_live_phases(&p->axes[1]);
    const int64_t column_tiles = pt_ceil_div(channels * pt_axis_live_phases(&p->axes[2]), 128);
    return (double)phases * (double)groups * (double)column_tiles / (128.0 * gpu->multiprocessors);
}

pt_size_class pt_classify_size(const pt_gpu *gpu, const pt_problem *p) {
    const double pixels = (double)(p->axes[0].count * p->axes[1].count * p->axes[2].count);
    const double work = (double)p->samples * work_per_pixel(gpu, p, p->groups, p->out_channels);
    const bool batch = p->samples > 1 && p->weight.sample == 0;
    const scale *s = scale_of(p);
    enum level level = level_of(s, pixels * work);
    pt_size_class size = {.short_samples = batch && pixels < SHORT_SAMPLE,
                          .channels = p->out_channels,
                          .groups = p->groups};
    size.row_stores = !size.short_samples || p->rank > 1;
    if (p->rank == 0) { /* its rows and batches are as likely to vary as its columns */
        size.channels = p->out_channels <= 8 ? 8 : p->out_channels <= 64 ? 64 : 128;
        size.groups = p->out_channels <= 64 ? 1 : 16; /* many rows, most often a multiple of 128 */
        if (level == TINY) level = SMALL;
    } else if (p->rank == 1) {
        if (batch && level == (size.short_samples ? LARGE : TINY)) level = SMALL;
        size.row_stores = level == LARGE && (!batch || level_of(s, SHORT_SAMPLE * work) == TINY);
    }
    size.few_tiles = level == TINY;
    if (pt_first_axis(p) < 2) size.width = size.short_samples ? 12 : 96;
    else size.width = size.short_samples ? 128 : 8192;
    for (int i = 0; i < 2; i++)
        size.pixels[i] = s->typical[level][i] / work_per_pixel(gpu, p, size.groups, size.channels);
    return size;
}
