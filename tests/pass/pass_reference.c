/* A pass in float64, one output at a time, from PyTorch's definitions. It shares nothing with the
 * library's lowering. */
#include "pass_case.h"

#include <float.h>

static double element(const polytap_tensor *tensor, int rank, const position *where) {
    return load_element(tensor->data, tensor->dtype, offset_of(tensor, rank, where));
}

static estimate apply(const pt_pass *pass, const polytap_step *steps, int count,
                      const position *where, estimate v) {
    for (const polytap_step *step = steps; step < steps + count; step++) {
        double parameters[2] = {step->values[0], step->values[1]};
        for (int i = 0; i < 2 && i < step->operand_count; i++)
            parameters[i] = element(&pass->operands[step->operands[i]], pass->input.rank, where);
        v = reference_step(step->kind, v, parameters[0], parameters[1]);
        if (fabs(v.value) > FLT_MAX) v.value *= INFINITY;
        v.scale = fmax(v.scale, fabs(v.value));
    }
    return v;
}

static estimate input_at(const pt_pass *pass, const position *where) {
    const double v = element(&pass->input, pass->input.rank, where);
    return apply(pass, pass->before, pass->before_count, where, (estimate){v, fabs(v)});
}

/* ---- Maps ---- */

static int64_t unpadded(polytap_padding_mode mode, int64_t i, int64_t size) {
    if (i >= 0 && i < size) return i;
    if (mode == POLYTAP_PAD_REFLECT) return i < 0 ? -i : 2 * size - 2 - i;
    if (mode == POLYTAP_PAD_REPLICATE) return i < 0 ? 0 : size - 1;
    return mode == POLYTAP_PAD_CIRCULAR ? (i + size) % size : -1;
}

/* `where` is a place in the input on the axes before `a`, and in the output on the rest. */
static estimate upsampled(const pt_pass *pass, int a, position where) {
    if (a == pass->input.rank) return input_at(pass, &where);
    const pt_pass_axis *axis = &pass->axes[a];
    const int64_t o = where.at[a], last = pass->input.sizes[a] - 1;
    if (axis->map != PT_AXIS_UPSAMPLED) return upsampled(pass, a + 1, where);
    if (axis->interpolation <= POLYTAP_NEAREST_EXACT) {
        const float centre = axis->interpolation == POLYTAP_NEAREST ? 0 : 0.5F;
        where.at[a] = (int64_t)fminf(floorf(((float)o + centre) * axis->scale), (float)last);
        return upsampled(pass, a + 1, where);
    }
    if (pass->output.sizes[a] == last + 1) return upsampled(pass, a + 1, where);
    const double centre = axis->interpolation == POLYTAP_LINEAR ? 0.5 : 0;
    const double at = (float)fmax(((double)o + centre) * axis->scale - centre, 0);
    where.at[a] = (int64_t)fmin(at, (double)last);
    const double beyond = at - (double)where.at[a];
    const estimate low = upsampled(pass, a + 1, where);
    where.at[a] += where.at[a] < last;
    const estimate high = upsampled(pass, a + 1, where);
    return (estimate){low.value * (1 - beyond) + high.value * beyond, fmax(low.scale, high.scale)};
}

static estimate mapped(const pt_pass *pass, position where) {
    for (int a = 0; a < pass->input.rank; a++) {
        const pt_pass_axis *axis = &pass->axes[a];
        if (axis->map != PT_AXIS_PADDED) continue;
        where.at[a] =
            unpadded(axis->padding_mode, where.at[a] - axis->padding, pass->input.sizes[a]);
        if (where.at[a] < 0) return (estimate){pass->fill, fabsf(pass->fill)};
    }
    return upsampled(pass, 0, where);
}

/* ---- Pools and reductions ---- */

static shape terms_of(const pt_pass *pass) {
    shape terms = shape_of(&pass->input);
    for (int a = 0; a < terms.rank; a++)
        if (pass->kind >= PT_PASS_SUM) terms.sizes[a] /= pass->output.sizes[a];
        else terms.sizes[a] = a < 2 || pass->kind == PT_PASS_MAP ? 1 : pass->axes[a].window;
    return terms;
}

int64_t terms_in_an_output(const pt_pass *pass) { return shape_volume(terms_of(pass)); }

static estimate pooled(const pt_pass *pass, position where) {
    const shape window = terms_of(pass);
    double most = -INFINITY, sum = 0, scale = 0, divisor = 0;
    for (int64_t i = 0; i < shape_volume(window); i++) {
        position cell = position_of(window, i);
        bool inside = true, in_padding = true;
        for (int a = 0; a < window.rank; a++) {
            const pt_pass_axis *axis = &pass->axes[a];
            cell.at[a] =
                a < 2 ? where.at[a]
                      : where.at[a] * axis->stride - axis->padding + cell.at[a] * axis->dilation;
            inside &= cell.at[a] >= 0 && cell.at[a] < pass->input.sizes[a];
            in_padding &= cell.at[a] < pass->input.sizes[a] + axis->padding_end;
        }
        divisor += pass->padding_counts ? in_padding : inside;
        if (!inside) continue;
        const estimate v = input_at(pass, &cell);
        if (isnan(v.value) || v.value > most) most = v.value;
        sum += v.value;
        scale = fmax(scale, v.scale);
    }
    return (estimate){pass->kind == PT_PASS_MAX_POOL ? most : sum / fmax(divisor, 1), scale};
}

/* The mean of the distances from `centre`, and of their squares. */
static estimate mean_about(const pt_pass *pass, position where, double centre, double *squares) {
    const shape terms = terms_of(pass);
    const int64_t count = shape_volume(terms);
    estimate mean = {0, 0};
    position cell = where;
    *squares = 0;
    for (int64_t i = 0; i < count; i++) {
        const estimate v = input_at(pass, &cell);
        mean.value += (v.value - centre) / (double)count;
        mean.scale += v.scale / (double)count;
        *squares += (v.value - centre) * (v.value - centre) / (double)count;
        for (int a = terms.rank - 1; a >= 0 && ++cell.at[a] == where.at[a] + terms.sizes[a]; a--)
            cell.at[a] = where.at[a];
    }
    return mean;
}

static void moments(const pt_pass *pass, position where, estimate results[2]) {
    double variance = 0;
    const estimate mean = mean_about(pass, where, 0, &variance);
    mean_about(pass, where, mean.value, &variance);
    const double gain = 1 / sqrt(variance + pass->epsilon);
    /* Only steps round the terms. Without them a large mean is no excuse for a large error. */
    const double rounded = pass->before_count > 0 ? mean.scale : 0;
    results[0] = (estimate){isfinite(mean.value) ? mean.value : NAN,
                            rounded + sqrt(variance) + fabs(mean.value) / 16};
    results[1] = (estimate){gain, gain * (1 + rounded * gain)};
}

void reference_pass(const pt_pass *pass, position where, estimate results[2]) {
    if (pass->kind == PT_PASS_MOMENTS) {
        moments(pass, where, results);
        return;
    }
    double unused = 0;
    estimate v = pass->kind == PT_PASS_MAP  ? mapped(pass, where)
                 : pass->kind < PT_PASS_SUM ? pooled(pass, where)
                                            : mean_about(pass, where, 0, &unused);
    const double times = pass->kind == PT_PASS_SUM ? (double)terms_in_an_output(pass) : 1;
    v = (estimate){v.value * times, v.scale * times};
    results[0] = apply(pass, pass->then, pass->then_count, &where, v);
}
