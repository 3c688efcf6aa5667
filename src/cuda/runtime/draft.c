/* A draft is a list of records. One is a format and then a word for each of its values. The other
 * is 0, a printer and its value. */
#include "draft.h"

#include <inttypes.h>
#include <string.h>

void pt_write_later(pt_draft *draft, pt_printer *print, int value) {
    pt_write_words(draft, (int64_t[]){0, (intptr_t)print, value}, 3);
}

/* The letter that ends the conversion at `percent`. */
static const char *conversion_at(const char *percent) {
    while (*++percent == 'l') continue;
    return percent;
}

/* Returns the word after the format's last value. */
static const int64_t *print_format(const char *format, const int64_t *word, pt_text *text) {
    for (const char *percent; (percent = strchr(format, '%')); format++) {
        pt_append(text, "%.*s", (int)(percent - format), format);
        format = conversion_at(percent);
        if (*format == '%') pt_append(text, "%%");
        else if (*format == 's') pt_append(text, "%s", (const char *)(intptr_t)*word++);
        else if (*format == 'c') pt_append(text, "%c", (int)*word++);
        else pt_append(text, "%" PRId64, *word++);
    }
    pt_append(text, "%s", format);
    return word;
}

void pt_print_draft(const pt_draft *draft, pt_text *text) {
    for (const int64_t *word = draft->words; word < draft->words + draft->length;) {
        if (word[0] != 0) {
            word = print_format((const char *)(intptr_t)word[0], word + 1, text);
        } else {
            ((pt_printer *)(intptr_t)word[1])(text, (int)word[2]);
            word += 3;
        }
    }
    text->cut |= draft->cut;
}
