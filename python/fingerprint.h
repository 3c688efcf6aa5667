/* Reads tensors through DLPack's C interface, in a fifth of the time that their attributes take. */
#ifndef POLYTAP_PYTHON_FINGERPRINT_H
#define POLYTAP_PYTHON_FINGERPRINT_H

#include "convert.h"

#include <stdbool.h>

typedef struct tensor_reader {
    PyObject *dlpack_exchange, *plain_types, *is_negated;
} tensor_reader;

/* Its alignment, its device, rank and type, and its sizes and strides. */
enum { MOST_BYTES_A_TENSOR = 1 + 16 + sizeof(int64_t[2][POLYTAP_MAX_RANK]) };

typedef struct fingerprint {
    int gpu; /* the input's, or -1 */
    void *addresses[MAX_TENSORS];
    Py_ssize_t length;
    char bytes[MAX_TENSORS * MOST_BYTES_A_TENSOR]; /* all that a job depends on */
} fingerprint;

/* Of the tuple (input, weight, bias, *operands). Fails, with no exception, unless there is an input
 * and each of the rest is None or a plain tensor whose memory holds its values. */
bool take_fingerprint(const tensor_reader *reader, PyObject *tensors, fingerprint *to);

/* One such tensor, of a type that polytap takes. It fails in the same way. */
bool read_plain_tensor(const tensor_reader *reader, PyObject *tensor, polytap_tensor *to);

#endif
