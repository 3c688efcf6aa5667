/* The loops, tensors and steps of a pass that has a kernel of its own; see core/nest.h. Sizes,
 * strides and constants are arguments. The host defines the rest:
 *
 *   RANK, TENSORS                the loops and the tensors
 *   TYPES                        each tensor's
 *   ACCESS_0, ACCESS_1           each tensor's pt_access, for vectors along loop 0 and loop 1
 *   BEFORE_STEPS, THEN_STEPS     runs of STEP(name, its number, a's tensor, b's tensor)
 *   BEFORE_READS, THEN_READS     the tensors that those read, with a bit for each */
#ifndef PT_PASS_NEST_H
#define PT_PASS_NEST_H

#include "cuda/pass/kernels/vector.h"

typedef const pt_pass_args *arguments;

TABLE int types[TENSORS] = {TYPES};
TABLE int accesses[2][TENSORS] = {{ACCESS_0}, {ACCESS_1}};

#define EACH_TENSOR_IN(set, t)                                                                     \
    UNROLL                                                                                         \
    for (int t = 0; t < TENSORS; t++)                                                              \
        if ((set) >> t & 1)

/* A vector along no loop has one cell that matters. */
enum { NO_LOOP = -1 };

typedef struct position {
    index_t at[RANK];
} position;

DEVICE index_t size_of(arguments args, int loop) { return (index_t)args->loops[loop].size; }

/* Finds piece n of the loops from `first` to `end`. */
DEVICE void locate(arguments args, index_t n, int first, int end, position *p) {
    UNROLL
    for (int l = first; l < end; l++)
        p->at[l] = l == end - 1 ? n : peel(&n, &args->loops[l].pieces);
}

DEVICE int access_of(int tensor, int along) {
    return along == NO_LOOP ? (int)PT_BROADCAST : accesses[along][tensor];
}

DEVICE row row_of(arguments args, int tensor, const position *p, int along) {
    const pt_pass_tensor *t = &args->tensors[tensor];
    row r = {t->data, types[tensor], access_of(tensor, along), 0, 1, 0};
    UNROLL
    for (int l = 0; l < RANK; l++) {
        if (l != along) r.start += p->at[l] * (index_t)t->strides[l];
        else if (r.access == PT_SCATTERED) r.stride = (index_t)t->strides[l];
    }
    return r;
}

DEVICE void fetch_tensors(arguments args, unsigned set, const position *p, int along,
                          const cells *c, packed fetched[TENSORS]) {
    EACH_TENSOR_IN(set, t) fetched[t] = fetch(row_of(args, t, p, along), c);
}

DEVICE void unpack_tensors(unsigned set, int along, const packed fetched[TENSORS],
                           vector held[TENSORS]) {
    EACH_TENSOR_IN(set, t) held[t] = unpack(types[t], access_of(t, along), &fetched[t]);
}

DEVICE void load_tensors(arguments args, unsigned set, const position *p, int along, const cells *c,
                         vector held[TENSORS]) {
    packed fetched[TENSORS];
    fetch_tensors(args, set, p, along, c, fetched);
    unpack_tensors(set, along, fetched, held);
}

/* ---- Steps. `held` has the tensors that they read; tensor 0 stands for a constant. ---- */

#define PARAMETER(number, which, t) (t ? held[t].at[i] : args->constants[number][which])
#define STEP(name, number, a, b)                                                                   \
    EACH_CELL(i)                                                                                   \
    v.at[i] = pt_step_##name(v.at[i], PARAMETER(number, 0, a), PARAMETER(number, 1, b));

DEVICE vector before_steps(UNUSED arguments args, const vector held[TENSORS]) {
    vector v = held[INPUT];
    BEFORE_STEPS
    return v;
}

DEVICE vector then_steps(UNUSED arguments args, UNUSED const vector held[TENSORS], vector v) {
    THEN_STEPS
    return v;
}

#endif
