/* Appending to a fixed buffer, which always ends in a NUL. */
#ifndef PT_TEXT_H
#define PT_TEXT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct pt_text {
    char *data;
    size_t capacity, length;
    bool cut; /* something did not fit */
} pt_text;

pt_text pt_text_over(char *buffer, size_t capacity);
void pt_append(pt_text *text, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* "2x3x4", for a message: pt_sizes(sizes, 3).text lasts to the end of the expression. */
typedef struct pt_sizes_text {
    char text[176];
} pt_sizes_text;
pt_sizes_text pt_sizes(const int64_t *sizes, int count);

#endif
