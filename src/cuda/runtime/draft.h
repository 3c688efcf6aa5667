/* Text that is formatted only if somebody reads it.
 *
 * A draft records the address of each format and its values, which takes a few nanoseconds. A
 * kernel's source is a draft, so a kernel that is already loaded is found by comparing a few
 * hundred words, with no printing. So is a job's explanation, which is seldom asked for. */
#ifndef PT_DRAFT_H
#define PT_DRAFT_H

#include "core/text.h"

typedef struct pt_draft {
    int64_t *words;
    int capacity, length;
    bool cut; /* something did not fit */
} pt_draft;

static inline pt_draft pt_draft_over(int64_t *words, int capacity) {
    return (pt_draft){.words = words, .capacity = capacity};
}

/* Like printf, with %d, PRId64, %c, %s and %% alone. The format must be a literal, since only its
 * address is kept; a string is copied. */
#define pt_write(draft, ...) pt_write_format(draft, "" __VA_ARGS__)
void pt_write_format(pt_draft *draft, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

static inline void pt_write_word(pt_draft *draft, int64_t word) {
    if (draft->length < draft->capacity) draft->words[draft->length++] = word;
    else draft->cut = true;
}

/* A quicker pt_write(), for a literal format whose only conversion is a %d. */
static inline void pt_write_number(pt_draft *draft, const char *format, int64_t value) {
    pt_write_word(draft, (intptr_t)format);
    pt_write_word(draft, value);
}

/* For long text that follows from one number: print() is called when the draft is printed. */
typedef void pt_printer(pt_text *text, int value);
void pt_write_later(pt_draft *draft, pt_printer *print, int value);

/* Appends the draft to the text, which counts as cut if the draft was. */
void pt_print_draft(const pt_draft *draft, pt_text *text);

#endif
