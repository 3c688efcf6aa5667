/* Compiled once for each instruction set, which PT_ISA names. */
#include "depthwise.h"
#include "dots.h"
#include "fourier.h"
#include "panel_multiply.h"
#include "panel_weights.h"
#include "point_multiply.h"
#include "winograd.h"

#define TABLE_OF(isa) pt_panel_kernels_##isa
#define TABLE(isa) TABLE_OF(isa)

const pt_panel_kernels TABLE(PT_ISA) = {
    .width = PANEL,
    .rows = PANEL_ROWS,
    .multiply = multiply_panel,
    .multiply_point = multiply_point,
    .multiply_depthwise = multiply_depthwise,
    .slide_lines = slide_lines,
#ifdef X86_FMA
    .multiply_half = multiply_half,
#endif
#if LANES != 8
    .multiply_pairs = multiply_pairs,
#endif
    .dots = dots,
    .place_rows = place_rows,
    .mix_taps = {mix_taps, mix_taps_2d, mix_taps, mix_taps},
    .forward = {winograd_forward, winograd_forward_2d, fourier_forward_16, fourier_forward_32},
    .inverse = {winograd_inverse, winograd_inverse_2d, fourier_inverse_16, fourier_inverse_32},
};
