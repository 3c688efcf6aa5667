/* Failing with a message:  return pt_fail(POLYTAP_INVALID, "stride is %d", stride); */
#ifndef PT_ERROR_H
#define PT_ERROR_H

#include "polytap.h"

/* Its arguments may include the current message. */
void pt_set_message(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* A macro, so that the compiler and the analyser see which status is returned. */
#define pt_fail(status, ...) (pt_set_message(__VA_ARGS__), (status))

#define PT_TRY(call)                                                                               \
    do {                                                                                           \
        const polytap_status status_ = (call);                                                     \
        if (status_ != POLYTAP_OK) return status_;                                                 \
    } while (0)

#define PT_REQUIRE(condition, ...)                                                                 \
    do {                                                                                           \
        if (!(condition)) return pt_fail(POLYTAP_INVALID, __VA_ARGS__);                            \
    } while (0)

#define pt_out_of_memory(what) pt_fail(POLYTAP_OUT_OF_MEMORY, "out of host memory for %s", what)

#endif
