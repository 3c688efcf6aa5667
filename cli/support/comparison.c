#include "comparison.h"

#include <inttypes.h>
#include <stdio.h>

/* The promised bounds are on a norm, which is an average: it says little about a few values, and
 * lets one wrong value hide among many. So the norm is judged where there are enough values, and
 * every value is also held, alone, to a multiple of the bound that chance never reaches. */
enum { ENOUGH_OUTPUTS = 256, ENOUGH_OPERANDS = 64, LONE_VALUE_FACTOR = 16 };

static double promised_bound(const polytap_layer *layer, polytap_dtype dtype) {
    if (dtype == POLYTAP_FLOAT32) return layer->math == POLYTAP_MATH_TF32 ? 5e-4 : 2e-6;
    /* A 16-bit multiply takes the result of `before` steps rounded to the type. */
    return layer->before_count ? spacing_at(dtype, 1) / 2 : 2e-6;
}

comparison comparison_start(const polytap_layer *layer, const polytap_args *args) {
    return (comparison){
        .dtype = args->input.dtype,
        .bound = promised_bound(layer, args->input.dtype),
        .has_steps = layer->before_count + layer->then_count > 0,
        .has_many_operands =
            shape_volume(shape_of(&args->input)) >= ENOUGH_OPERANDS &&
            shape_volume(shape_of(is_gradient(layer) ? &args->output : &args->weight)) >=
                ENOUGH_OPERANDS,
    };
}

static bool add_finite(comparison *outputs, double got, estimate wanted) {
    const double error = fabs(got - wanted.value);
    const double rounding =
        outputs->dtype == POLYTAP_FLOAT32 ? 0 : spacing_at(outputs->dtype, wanted.value) / 2;
    const double excess = fmax(error - rounding, 0);
    outputs->inexact += excess > 0;
    outputs->errors += error * error;
    outputs->excesses += excess * excess;
    outputs->values += wanted.value * wanted.value;
    outputs->scales += wanted.scale * wanted.scale;
    if (outputs->bound == 0) return got == round_to(outputs->dtype, wanted.value);
    return isfinite(got) && excess <= LONE_VALUE_FACTOR * outputs->bound * wanted.scale;
}

void comparison_add(comparison *outputs, position where, double got, estimate wanted) {
    /* An infinity may come out as NaN. */
    const bool finite = isfinite(round_to(outputs->dtype, wanted.value));
    const bool right = finite ? add_finite(outputs, got, wanted) : !isfinite(got);
    outputs->count++;
    if (right || outputs->wrong++ > 0) return;
    outputs->first_wrong = where;
    outputs->first_got = got;
    outputs->first_wanted = wanted.value;
}

double comparison_error(const comparison *outputs) {
    return outputs->errors == 0 ? 0 : sqrt(outputs->errors / outputs->values);
}

bool comparison_passes(const comparison *outputs, int rank, char *why, size_t capacity) {
    if (outputs->wrong > 0) {
        sizes_text where = format_sizes(outputs->first_wrong.at, rank);
        for (char *c = where.text; (c = strchr(c, 'x'));) *c = ',';
        snprintf(why, capacity,
                 "%" PRId64 " of %" PRId64 " outputs are wrong; the first, [%s], is %.9g, not %.9g",
                 outputs->wrong, outputs->count, where.text, outputs->first_got,
                 outputs->first_wanted);
        return false;
    }
    if (outputs->bound == 0 || outputs->inexact < ENOUGH_OUTPUTS || !outputs->has_many_operands)
        return true;
    /* Steps can make most of a sum cancel, and leave its error: then its terms are the measure. */
    const double error =
        sqrt(outputs->excesses / (outputs->has_steps ? outputs->scales : outputs->values));
    if (error <= outputs->bound) return true;
    snprintf(why, capacity, "the relative error is %.2e, past the bound of %.1e", error,
             outputs->bound);
    return false;
}
