/* The transforms, and what they do to a kernel's taps. kernels/winograd.h and kernels/fourier.h
 * have the inputs' side and the outputs'. */
#include "panels.h"

const pt_transform pt_transforms[PT_TRANSFORMS] = {
    {"Winograd", PT_WINOGRAD, 1, 6, 6, PT_POINT_GROUP, 2, 3, 18},
    {"Winograd in two axes", PT_WINOGRAD_2D, 2, 5, 25, PT_POINT_ROW, 2, 3, 125},
    {"overlap-save of 16 pixels", PT_FOURIER_16, 1, 16, 23, PT_POINT_GROUP, 4, 11, 140},
    {"overlap-save of 32 pixels", PT_FOURIER_32, 1, 32, 47, PT_POINT_GROUP, 4,
     PT_MOST_TRANSFORMED_TAPS, 340},
};

/* A finite point evaluates the kernel as a polynomial, over the product of its distances from the
 * other points. Infinity takes the last tap. */
static double winograd_factor(int64_t points, int64_t point, int64_t tap, int64_t taps) {
    const double a = PT_WINOGRAD_NEAR(points), b = PT_WINOGRAD_FAR(points);
    const double at[] = {a, -a, b, -b, INFINITY, 0};
    if (isinf(at[point])) return tap == taps - 1;
    double power = 1, distances = 1;
    for (int64_t i = 0; i < tap; i++) power *= at[point];
    for (int i = 0; i < points; i++)
        distances *= i == point || isinf(at[i]) ? 1 : at[point] - at[i];
    return power / distances;
}

/* With a + ib for a bin of the input, and c + id for the conjugate of the kernel's, the products
 * are (a + b) c, a (d - c) and b (c + d). The inverse transform's scale is here too. */
static double fourier_factor(int64_t point, int64_t tap, int64_t n, const double *cosines) {
    if (point < 2) return (point == 1 && tap % 2 ? -1 : 1) / (double)n;
    const int64_t angle = (point + 1) / 3 * tap, which = (point + 1) % 3;
    const double c = cosines[angle & (n - 1)], d = cosines[(angle + n / 4) & (n - 1)];
    return (which == 0 ? c : which == 1 ? d - c : c + d) * 2 / (double)n;
}

static void list_factors_2d(int64_t taps, float *factors) {
    for (int64_t row = 0; row < PT_POINT_ROW; row++) {
        float *to = factors + row * PT_POINT_ROW * taps * taps;
        for (int64_t tap = 0; tap < taps; tap++)
            *to++ = (float)winograd_factor(PT_POINT_ROW, row, tap, taps);
        for (int64_t tap = 0; tap < taps; tap++)
            for (int64_t point = 0; point < PT_POINT_ROW; point++)
                *to++ = (float)winograd_factor(PT_POINT_ROW, point, tap, taps);
    }
}

void pt_list_factors(const pt_transformed *transformed, float *factors) {
    const pt_transform *transform = transformed->transform;
    const int64_t n = transform->inputs, taps = transformed->taps[2];
    if (transform->kind == PT_WINOGRAD_2D) {
        list_factors_2d(taps, factors);
        return;
    }
    double cosines[32] = {0};
    for (int64_t i = 0; i < n; i++) cosines[i] = cos(2 * M_PI * (double)i / (double)n);

    for (int64_t first = 0; first < transform->points; first += PT_POINT_GROUP) {
        for (int64_t tap = 0; tap < transformed->mixed_taps; tap++) {
            for (int64_t point = first; point < first + PT_POINT_GROUP; point++) {
                *factors++ = (float)(transform->kind == PT_WINOGRAD
                                         ? winograd_factor(n, point, tap, taps)
                                         : fourier_factor(point, tap, n, cosines));
            }
        }
    }
}
