/* Text that is formatted only if somebody reads it.
 *
 * A draft records the address of each format and its values, which takes a few nanoseconds. A
 * kernel's source is a draft, so a kernel that is already loaded is found by comparing a few
 * hundred words, with no printing. So is a job's explanation, which is seldom asked for. */
#ifndef PT_DRAFT_H
#define PT_DRAFT_H

#include "core/text.h"

#include <stdio.h>

typedef struct pt_draft {
    int64_t *words;
    int capacity, length;
    bool cut; /* something did not fit */
} pt_draft;

static inline pt_draft pt_draft_over(int64_t *words, int capacity) {
    return (pt_draft){.words = words, .capacity = capacity};
}

static inline void pt_write_words(pt_draft *draft, const int64_t *words, int count) {
    if (count > draft->capacity - draft->length) {
        draft->capacity = draft->length; /* so that nothing shorter follows the gap */
        draft->cut = true;
        return;
    }
    for (int i = 0; i < count; i++) draft->words[draft->length + i] = words[i];
    draft->length += count;
}

/* Like printf, with up to 11 of %d, PRId64, %c and %s, and with %%. Only the addresses of the
 * format and the strings are kept, so they must never change or be freed. */
#define pt_write(draft, ...)                                                                       \
    do {                                                                                           \
        enum { count_ = PT_THIRTEENTH(__VA_ARGS__, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0) };    \
        const int64_t words_[] = {                                                                 \
            PT_TWELVE_WORDS("" __VA_ARGS__, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0)};                  \
        if (false) printf(__VA_ARGS__); /* which has the compiler check the format */              \
        pt_write_words(draft, words_, count_);                                                     \
    } while (false)
#define PT_THIRTEENTH(a, b, c, d, e, f, g, h, i, j, k, l, m, ...) m
#define PT_FOUR_WORDS(a, b, c, d) (int64_t)(a), (int64_t)(b), (int64_t)(c), (int64_t)(d)
#define PT_TWELVE_WORDS(a, b, c, d, e, f, g, h, i, j, k, l, ...)                                   \
    PT_FOUR_WORDS(a, b, c, d), PT_FOUR_WORDS(e, f, g, h), PT_FOUR_WORDS(i, j, k, l)

static inline void pt_write_word(pt_draft *draft, int64_t word) { pt_write_words(draft, &word, 1); }

/* For a format whose only conversion is a %d. It takes a number of any type. */
static inline void pt_write_number(pt_draft *draft, const char *format, int64_t value) {
    pt_write_words(draft, (int64_t[]){(intptr_t)format, value}, 2);
}

/* For long text that follows from one number: print() is called when the draft is printed. */
typedef void pt_printer(pt_text *text, int value);
void pt_write_later(pt_draft *draft, pt_printer *print, int value);

/* Appends the draft to the text, which counts as cut if the draft was. */
void pt_print_draft(const pt_draft *draft, pt_text *text);

#endif
