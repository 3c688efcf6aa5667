#include "api.h"

#include <stdarg.h>
#include <stdio.h>

const OrtApi *ort;

OrtStatus *ep_error(OrtErrorCode code, const char *format, ...) {
    char message[1024] = "polytap: ";
    const size_t start = strlen(message);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message + start, sizeof message - start, format, arguments);
    va_end(arguments);
    return ort->CreateStatus(code, message);
}

OrtStatus *ep_out_of_memory(void) { return ep_error(ORT_FAIL, "out of host memory"); }

OrtStatus *ep_check(polytap_status status) {
    if (status == POLYTAP_OK) return NULL;
    const OrtErrorCode code = status == POLYTAP_INVALID       ? ORT_INVALID_ARGUMENT
                              : status == POLYTAP_UNSUPPORTED ? ORT_NOT_IMPLEMENTED
                                                              : ORT_FAIL;
    return ep_error(code, "%s", polytap_error_message());
}

bool ep_logs(const OrtLogger *logger, OrtLoggingLevel level) {
    OrtLoggingLevel least = ORT_LOGGING_LEVEL_WARNING;
    ort->ReleaseStatus(ort->Logger_GetLoggingSeverityLevel(logger, &least));
    return level >= least;
}

void ep_log(const OrtLogger *logger, OrtLoggingLevel level, const char *format, ...) {
    char *message;
    va_list arguments;
    va_start(arguments, format);
    const int length = vasprintf(&message, format, arguments);
    va_end(arguments);
    if (length < 0) return;
    ort->ReleaseStatus(ort->Logger_LogMessage(logger, level, message, "polytap", 0, EP_NAME));
    free(message);
}
