/* The one argument that every kernel takes. Shared by the host and the GPU. */
#ifndef PT_ARGUMENTS_H
#define PT_ARGUMENTS_H

/* n / value is (mulhi(n, magic) + n) >> shift, for n below 2^31. */
typedef struct pt_divisor {
    int64_t value;
    uint32_t magic, shift;
} pt_divisor;

typedef struct pt_view {
    void *data;
    pt_strides strides;
} pt_view;

/* A step's parameter is one or the other. */
typedef struct pt_kernel_parameter {
    pt_view operand;
    float constant;
} pt_kernel_parameter;

/* Of some of one channel's values; `spread` is the sum of their squared distances from the mean. */
typedef struct pt_moments {
    float count, mean, spread;
} pt_moments;

/* GroupNorm takes a channel's v to (v - centre) * gain. */
typedef struct pt_normaliser {
    float centre, gain;
} pt_normaliser;

/* Each grid lists the factors of an index, the fastest first. */
typedef struct pt_direct_grid {
    int64_t threads;
    pt_divisor lanes, height, depth, channel_tiles, groups; /* of a thread; then the sample */
} pt_direct_grid;

typedef struct pt_tile_grid {
    pt_divisor channel_tiles, strips, groups; /* of a block; then the sample */
    int32_t strip_tiles, longer_strips;       /* the first strips have one tile more */
    int32_t samples;                          /* that the tiles span: 1, or all */
    int32_t load_bytes;   /* the widest vector that the input's alignment allows */
    int32_t evict_output; /* from L2, before the input */
    int32_t band_rows;
    int32_t sum_size[3]; /* out_size before any pool */

    pt_divisor pitch, rows, planes; /* of a pixel; then the sample */
    pt_divisor in_pitch;            /* `pitch` in input elements */

    /* Pixels of row (sample, plane, row) start at stream position first_position + the dot product
     * with position_strides. The stream's rows are `width` long, and it has `positions` in all. */
    int32_t first_position, position_strides[3], positions;
    pt_divisor width, stream_rows, stream_planes;
} pt_tile_grid;

#define PT_REALIGNED_WORDS 4 /* to a thread */

typedef struct pt_copy_grid {
    int32_t words;
    pt_divisor row_words, height, depth, channels, groups; /* of a word; then the sample */
} pt_copy_grid;

typedef struct pt_band_grid {
    pt_divisor bands;        /* of a block; then its planes, band_planes at a time */
    pt_divisor groups;       /* of a plane; then the sample */
    pt_divisor patches[3];   /* of a band's patch, from the last; then the plane */
    pt_divisor plane_inputs; /* of a band's input element; then the plane */
    int32_t planes, band_planes, plane_patches;
    int32_t input_offset; /* into shared memory, where the output comes first */
} pt_band_grid;

#define PT_MOST_SKEW 16 /* pixels; see finish.cu */

typedef struct pt_plane_grid {
    int64_t warps, pixels;
    pt_divisor runs, channels, groups;  /* of a warp; then the sample */
    pt_divisor width, height;           /* of a pixel; then the depth */
    int64_t norm_groups, norm_channels; /* GroupNorm's, over all the samples; and in one */
    int32_t norm_team;                  /* the threads that merge one group's moments */
    float epsilon;
} pt_plane_grid;

/* A kernel declares only the parameters that it has, and the driver copies no more. */
#ifndef PARAMETERS
#define PARAMETERS (3 * POLYTAP_MAX_STEPS * PT_STEP_PARAMETERS)
#endif

typedef struct pt_kernel_args {
    pt_view input, weight, bias, output;
    int64_t weight_in_channel;
    int64_t groups, out_channels, in_size[3], out_size[3];

    uint32_t *packed_weights;
    float *partial_sums;
    pt_moments *moments; /* [sample][channel][moment_parts] */
    int64_t moment_parts;
    pt_normaliser *normalisers; /* [sample][channel] */

    union {
        pt_direct_grid direct;
        pt_tile_grid tiles;
        pt_copy_grid copy;
        pt_band_grid bands;
        pt_plane_grid planes;
    } grid;
    pt_kernel_parameter parameters[PARAMETERS];
} pt_kernel_args;

#endif
