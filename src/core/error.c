#include "error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char message[1024];

void pt_set_message(const char *format, ...) {
    char next[sizeof message];
    va_list values;
    va_start(values, format);
    vsnprintf(next, sizeof next, format, values);
    va_end(values);
    memcpy(message, next, strlen(next) + 1);
}

const char *polytap_error_message(void) { return message; }
