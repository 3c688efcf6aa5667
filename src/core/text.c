#include "text.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

pt_text pt_text_over(char *buffer, size_t capacity) {
    if (capacity > 0) buffer[0] = '\0';
    return (pt_text){.data = buffer, .capacity = capacity};
}

void pt_append(pt_text *text, const char *format, ...) {
    const size_t room = text->capacity - text->length;
    if (room == 0) {
        text->cut = true;
        return;
    }
    va_list values;
    va_start(values, format);
    const size_t wanted = (size_t)vsnprintf(text->data + text->length, room, format, values);
    va_end(values);
    text->cut |= wanted >= room;
    text->length += wanted < room ? wanted : room - 1;
}

pt_sizes_text pt_sizes(const int64_t *sizes, int count) {
    pt_sizes_text result;
    pt_text text = pt_text_over(result.text, sizeof result.text);
    for (int i = 0; i < count; i++) pt_append(&text, "%s%" PRId64, i ? "x" : "", sizes[i]);
    return result;
}
