/* A layer for each way in which the CPU back end can run one. */
#ifndef PATHS_H
#define PATHS_H

#include "harness.h"

#include <stdlib.h>

typedef struct path {
    const char *text;
    const char *explanation; /* words that show that the path was taken, on one thread */
} path;

static const path paths[] = {
    /* Straight to the output, ending in part of a vector; as one run of rows; in groups. */
    {"matmul batch=2 m=21 k=5 n=1003", "passes: 1"},
    {"conv input=1x3x20x23 out=9 kernel=3x1 padding=1x0 bias", "passes: 1"},
    {"conv input=2x6x777 out=6 kernel=4 padding=3 groups=6 bias", "1 channel by"},

    /* Straight from the input: in one sum, in groups and with steps, and in several blocks. */
    {"matmul batch=3 m=4 k=19 n=1008", "unpacked"},
    {"conv input=2x6x16x23 out=9 kernel=1 groups=3 bias then=group_norm(3),residual", "unpacked"},
    {"conv input=1x9000x48 out=2 kernel=1 bias", "unpacked"},

    /* Several chunks, several blocks of input channels, and one channel with many sums' taps. */
    {"conv input=2x300x5x6 out=10 kernel=3x3 padding=1 bias", "passes: 1"},
    {"conv_transpose input=1x20000x9 out=2 kernel=4 stride=2 padding=1 bias", "(of 20000)"},
    {"conv input=1x2x40x33 out=3 kernel=31x29 bias", "passes: 1"},
    {"conv input=1x7100x1 out=8 kernel=63 padding=31", "for each tile"},

    /* Columns of taps, with lines left over. */
    {"conv input=2x5x27x37 out=5 kernel=7x3 padding=3x1 groups=5 bias", "1 channel by 8 lines"},
    {"conv input=1x70x3x17x16 out=1 kernel=2x2x1 bias", "1 channel by 8 lines"},
    {"conv_transpose input=1x3x16x30 out=1 kernel=11x4 stride=2x3 bias", "1 channel by 8 lines"},

    /* Vectors across groups. */
    {"conv input=2x37x19x9 out=37 kernel=5x3 padding=2x1 groups=37 bias layout=channels_last "
     "then=max_pool(1)",
     "groups by 8 lines"},
    {"conv input=3x41x9x9 out=41 kernel=3 stride=2 padding=1 padding_mode=reflect groups=41 "
     "then=relu",
     "groups by 8 pixels"},
    {"conv_transpose input=5x50x1 out=50 kernel=4 stride=2 groups=50 bias", "groups by 8 pixels"},

    /* Each way of interleaving phases, with holes and ragged ends. */
    {"conv_transpose input=1x4x5x45 out=5 kernel=3x5 stride=2x3 dilation=2x1 bias", "passes: 1"},
    {"conv_transpose input=1x4x70 out=9 kernel=8 stride=4 padding=3", "passes: 1"},
    {"conv_transpose input=1x4x70 out=9 kernel=16 stride=8 padding=4", "passes: 1"},
    {"conv_transpose input=1x2x37 out=3 kernel=30 stride=21 bias", "passes: 1"},
    {"conv_transpose input=9x20x1x1 out=11 kernel=4x5 padding=0x1 bias", "passes: 1"},
    {"conv_transpose input=1x18x6x21 out=11 kernel=2 stride=2 layout=channels_last", "passes: 1"},

    {"matmul batch=2 m=301 k=19 n=2 then=relu", "2 channels by"},
    {"conv input=1x3x9000 out=2 kernel=3 dilation=4000 padding=4000 padding_mode=circular "
     "before=leaky_relu(0.25),add(1)",
     "passes: 1"},

    /* Panels: read in place, in runs of taps, in phases with holes, and in several shares. */
    {"conv input=2x40x9x21 out=44 kernel=1 bias layout=channels_last", "by a panel"},
    {"conv input=1x3x40x24 out=32 kernel=8 stride=8 layout=channels_last then=relu", "by a panel"},
    {"conv input=3x18x9x8 out=32 kernel=3x2 stride=2 dilation=2x1 padding=2 groups=2 bias "
     "padding_mode=reflect layout=channels_last before=snake then=scale,residual",
     "by a panel"},
    {"conv_transpose input=1x17x5x7 out=24 kernel=2x5 stride=3x2 padding=1 layout=channels_last "
     "bias",
     "by a panel"},
    {"conv input=1x1024x1x7 out=416 kernel=1 layout=channels_last", "by a panel"},

    /* Half a panel, two terms at a time: in several chunks, and ragged. With odd channels, one at a
     * time, since boxes join their taps into stretches differently. */
    {"conv input=1x46x9x13 out=39 kernel=3 padding=1 bias layout=channels_last", "by a panel"},
    {"conv input=1x3x20x37 out=40 kernel=2x3 layout=channels_last", "by a panel"},

    /* Panels of groups: read in place; copied, with spare lanes and steps; and in phases. */
    {"conv input=2x48x19x9 out=48 kernel=5x3 groups=48 bias layout=channels_last", "a panel of"},
    {"conv input=1x277x7x9 out=277 kernel=3 stride=2 padding=1 groups=277 layout=channels_last "
     "before=snake then=scale,residual",
     "groups\nboxes"},
    {"conv_transpose input=1x20x2x30 out=20 kernel=1x12 stride=1x2 groups=20 layout=channels_last "
     "bias",
     "groups\nboxes"},

    /* Panels of groups: an interior in place between its borders, on three axes; lines of each
     * tile's length, with taps left over; a strided row that slides; and pixels that collide. */
    {"conv input=2x32x4x5x21 out=32 kernel=3 padding=1 groups=32 bias layout=channels_last",
     "groups\nboxes"},
    {"conv input=1x48x9x43 out=48 kernel=3x7 padding=1x6 padding_mode=reflect groups=48 "
     "layout=channels_last",
     "groups\nboxes"},
    {"conv input=3x19x3x13 out=19 kernel=2x5 padding=2 groups=19 bias layout=channels_last",
     "groups\nboxes"},
    {"conv input=1x16x5x37 out=16 kernel=3 stride=2 dilation=2 padding=2 groups=16 "
     "layout=channels_last then=residual",
     "groups\nboxes"},
    {"conv input=1x128x3x6 out=128 kernel=3 padding=1 groups=128 bias layout=channels_last",
     "groups\nboxes"},

    /* Panels of groups, in place although they read padding: in several boxes; deeper than a tile's
     * first pixel, strided and dilated; transposed; and with 64 runs of taps. Then those that must
     * be copied: with one more run, and with outputs that see only padding. */
    {"conv input=1x48x23x41 out=48 kernel=3 padding=1 groups=48 bias layout=channels_last",
     "groups\nboxes"},
    {"conv input=2x16x7x19 out=16 kernel=4x7 stride=3x2 dilation=2 padding=5x11 groups=16 "
     "layout=channels_last then=relu",
     "groups\nboxes"},
    {"conv_transpose input=1x32x4x9 out=32 kernel=2x5 padding=0x1 groups=32 layout=channels_last",
     "groups\nboxes"},
    {"conv input=1x16x3x4x6 out=16 kernel=8x8x2 padding=4x4x1 groups=16 layout=channels_last",
     "groups\nboxes"},
    {"conv input=1x16x3x4x6 out=16 kernel=5x13x1 padding=2x6x0 groups=16 layout=channels_last",
     "groups\nboxes"},
    {"conv input=1x16x5x21 out=16 kernel=3 padding=4 groups=16 bias layout=channels_last",
     "groups\nboxes"},

    /* Panels: on few row-major pixels, a weight for each sample, and among holes. */
    {"conv input=2x34x7x7 out=48 kernel=3 padding=1 bias", "by a panel"},
    {"matmul batch=3 m=300 k=32 n=16 then=relu", "by a panel"},
    {"conv_transpose input=2x3x4x9 out=5 kernel=2x3 stride=9x7 dilation=2x1 padding=1x4 "
     "output_padding=3x0 bias then=scale,tanh",
     "filling the holes"},

    /* Holes in long runs, of zeros and of a bias; and sums that go straight to the output. */
    {"conv_transpose input=1x2x3x3 out=2 kernel=2 stride=40", "filling the holes"},
    {"conv_transpose input=1x2x3x3 out=2 kernel=2 stride=40 bias", "filling the holes"},
    {"conv input=2x20x5x9 out=80 kernel=1 bias layout=channels_last", "by a panel"},

    /* So many holes that small boxes would not stay in cache either. */
    {"conv_transpose input=1x2x2x14 out=5 kernel=2 stride=90 bias", "holes\nboxes: 1 of"},

    /* Dot products: of a convolution's taps, in a long sum, in a batch, and with the sides swapped.
     */
    {"conv input=2x22x4 out=70 kernel=3 stride=2 padding=2 padding_mode=reflect groups=2 bias "
     "before=elu(1)",
     "with 6 columns"},
    {"conv input=1x2500x1x1 out=9 kernel=1 bias then=sigmoid", "with 1 column"},
    {"matmul m=700 k=100 n=2", "with 2 columns"},
    {"matmul batch=3 m=7 k=45 n=2 then=residual", "with 2 columns"},
    {"matmul batch=2 m=601 k=50 n=4 then=residual", "with 4 columns"},

    /* Batches of small products, and of tiny ones. */
    {"matmul batch=2500 m=3 k=3 n=3", "tiny products"},
    {"matmul batch=211 m=4 k=5 n=1 then=residual", "tiny products"},
    {"matmul batch=37 m=13 k=2 n=4 before=relu", "tiny products"},
    {"matmul batch=1100 m=3 k=3 n=9", "small products"},
    {"matmul batch=9 m=17 k=20 n=41 before=relu then=residual", "small products"},

    /* Wide windows. */
    {"conv input=1x1x3000 out=2 kernel=1 then=max_pool(300,1)", "passes: 1"},
    {"conv input=1x1x9x200 out=2 kernel=1 then=avg_pool(2x37,1x3)", "passes: 1"},

    /* Every division of the steps into passes. */
    {"conv input=2x2x45x70 out=6 kernel=3 bias then=group_norm(2),scale,max_pool(4x4),clamp(0,1)",
     "passes: 2, pooling in the first"},
    {"conv input=1x1x90x70 out=4 kernel=1 then=group_norm(2),max_pool(3,2)", "passes: 2, pooling"},
    {"conv input=1x1x90x70 out=4 kernel=2 then=avg_pool(3,2),group_norm(1)", "passes: 2, pooling"},
    {"conv input=1x1x90x70 out=4 kernel=2 then=group_norm(4),relu,avg_pool(2)", "passes: 2\n"},
    {"conv input=1x1x150x70 out=4 kernel=1 then=avg_pool(70x66),group_norm(1)", "passes: 3"},
};

/* The same, for layers whose weight is packed. */
static const path packed_paths[] = {
    {"conv_transpose input=2x70x2 out=48 kernel=16 stride=8 bias", "by a panel"},
    {"matmul m=80 k=300 n=40 then=relu", "by a panel"},

    /* Each transform, with the weights shared; in groups, dilated, in phases and in slices. */
    {"conv input=1x64x601 out=64 kernel=3 padding=1 groups=2 bias", "share the weights"},
    {"conv input=1x16x3200 out=16 kernel=11 padding=15 dilation=3 bias before=leaky_relu(0.1) "
     "then=residual",
     "share the weights"},
    {"conv input=2x24x21x18 out=16 kernel=3 padding=1 padding_mode=replicate layout=channels_last",
     "25 points for 9"},
    {"conv_transpose input=1x130x124 out=32 kernel=8 stride=4 padding=3 bias", "6 points for 5"},
    {"conv_transpose input=1x64x14x19 out=32 kernel=4 stride=2 padding=1 then=silu",
     "25 points for 16"},
    {"conv input=1x32x5x12x16 out=16 kernel=3 stride=2x1x1 dilation=1x1x2 padding=1",
     "25 points for 9"},
    {"conv input=1x16x9x60 out=16 kernel=5x7 stride=2x1 padding=2 bias", "overlap-save"},

    /* Two axes: whole chunks and panels, then a part of each; and tiles left over. */
    {"conv input=1x90x19x23 out=44 kernel=3 padding=1 bias layout=channels_last",
     "25 points for 9"},

    /* No transform, since some outputs see nothing but padding. */
    {"conv input=1x32x400 out=16 kernel=7 padding=8", "by a panel"},

    /* With the inputs shared, in several chunks and loads. */
    {"conv input=1x270x143 out=44 kernel=5 padding=4 dilation=2 before=snake", "23 points for 12"},
    {"conv_transpose input=2x24x200 out=24 kernel=17 padding=2", "share the inputs"},
};

/* Ends the test if POLYTAP_CPU_ISA names kernels that this processor cannot run. */
static inline void skip_without_kernels(void) {
    char name[64];
    if (polytap_device_name((polytap_device){POLYTAP_CPU, 0}, name, sizeof name) == POLYTAP_OK)
        return;
    printf("skipped: %s\n", polytap_error_message());
    exit(EXIT_SKIPPED);
}

#endif
