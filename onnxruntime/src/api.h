/* ONNX Runtime's table of functions, and errors and logging in its terms. */
#ifndef EP_API_H
#define EP_API_H

#include "polytap.h"

#include <onnxruntime_c_api.h>

/* The oldest ONNX Runtime that loads the plugin, whichever headers it was built with. */
enum { EP_API_VERSION = 24 };

#define EP_NAME "PolytapExecutionProvider"
#define EP_COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

extern const OrtApi *ort; /* set when the library is registered */

#define EP_TRY(call)                                                                               \
    do {                                                                                           \
        OrtStatus *const failure_ = (call);                                                        \
        if (failure_) return failure_;                                                             \
    } while (0)

__attribute__((format(printf, 2, 3))) OrtStatus *ep_error(OrtErrorCode code, const char *format,
                                                          ...);
OrtStatus *ep_out_of_memory(void);

/* Null for POLYTAP_OK, and else the thread's message. */
OrtStatus *ep_check(polytap_status status);

bool ep_logs(const OrtLogger *logger, OrtLoggingLevel level);
__attribute__((format(printf, 3, 4))) void ep_log(const OrtLogger *logger, OrtLoggingLevel level,
                                                  const char *format, ...);

#endif
