/* A draft is a list of records. One is a format and then its values: a word for a number, and for a
 * string its bytes, padded with NULs to whole words. The other is 0, a printer and its value. */
#include "draft.h"

#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

enum { WORD = sizeof(int64_t) };

static int words_in(const char *string) { return (int)(strlen(string) / WORD + 1); }

static void write_string(pt_draft *draft, const char *string) {
    const int count = words_in(string);
    if (count > draft->capacity - draft->length) {
        draft->cut = true;
        return;
    }
    draft->words[draft->length + count - 1] = 0;
    memcpy(draft->words + draft->length, string, strlen(string) + 1);
    draft->length += count;
}

/* The letter that ends the conversion at `percent`. */
static const char *conversion_at(const char *percent) {
    while (*++percent == 'l') continue;
    return percent;
}

void pt_write_format(pt_draft *draft, const char *format, ...) {
    if (draft->cut) return;
    const int start = draft->length;
    va_list values;
    va_start(values, format);
    pt_write_word(draft, (intptr_t)format);
    for (const char *at = format; (at = strchr(at, '%')); at++) {
        const bool wide = at[1] == 'l';
        at = conversion_at(at);
        if (*at == 's') write_string(draft, va_arg(values, const char *));
        else if (wide) pt_write_word(draft, va_arg(values, int64_t));
        else if (*at != '%') pt_write_word(draft, va_arg(values, int));
    }
    va_end(values);
    if (draft->cut) draft->capacity = draft->length = start;
}

void pt_write_later(pt_draft *draft, pt_printer *print, int value) {
    pt_write_word(draft, 0);
    pt_write_word(draft, (intptr_t)print);
    pt_write_word(draft, value);
}

/* Returns the word after the format's last value, or null if the draft ends before that. */
static const int64_t *print_format(const char *format, const int64_t *word, const int64_t *end,
                                   pt_text *text) {
    for (const char *percent; (percent = strchr(format, '%')); format++) {
        pt_append(text, "%.*s", (int)(percent - format), format);
        format = conversion_at(percent);
        if (*format == '%') {
            pt_append(text, "%%");
        } else if (word == end) {
            return NULL;
        } else if (*format == 's') {
            pt_append(text, "%s", (const char *)word);
            word += words_in((const char *)word);
        } else if (*format == 'c') {
            pt_append(text, "%c", (int)*word++);
        } else {
            pt_append(text, "%" PRId64, *word++);
        }
    }
    pt_append(text, "%s", format);
    return word;
}

void pt_print_draft(const pt_draft *draft, pt_text *text) {
    const int64_t *word = draft->words, *const end = word + draft->length;
    while (word && word < end) {
        if (word[0] != 0) {
            word = print_format((const char *)(intptr_t)word[0], word + 1, end, text);
        } else if (end - word >= 3) {
            ((pt_printer *)(intptr_t)word[1])(text, (int)word[2]);
            word += 3;
        } else {
            break;
        }
    }
    text->cut |= draft->cut;
}
