/* The words and numbers of layer text. Letter case and the locale never matter, and space may
 * stand between any two tokens. */
#ifndef PT_WORKLOAD_SCAN_H
#define PT_WORKLOAD_SCAN_H

#include "core/error.h"

#include <stdbool.h>

/* Far past any real size, and small enough that a sum of a few is exact in a double. */
#define PT_LARGEST_NUMBER INT64_C(1000000000000)

typedef struct pt_scanner {
    const char *line;
    const char *at; /* always at a token or at the end, never at a space */
} pt_scanner;

typedef struct pt_word {
    const char *at;
    char text[32]; /* in lower case; "" if there was no word */
} pt_word;

/* "8x3x224x224", or a single number. */
typedef struct pt_numbers {
    const char *at;
    int count;
    int64_t values[5];
} pt_numbers;

pt_scanner pt_scanner_over(const char *line);
bool pt_scan_is_done(const pt_scanner *scanner);

/* Takes the character if it is next. */
bool pt_scan_mark(pt_scanner *scanner, char mark);
pt_word pt_scan_word(pt_scanner *scanner);

/* Takes "name:" if the line starts with one. */
polytap_status pt_scan_name(pt_scanner *scanner, char *name, size_t capacity);

/* `what` names the value in a message. */
polytap_status pt_scan_numbers(pt_scanner *scanner, const char *what, int64_t least,
                               pt_numbers *numbers);
polytap_status pt_scan_real(pt_scanner *scanner, const char *what, double *value);

/* Counted in characters, from 1. */
int pt_scan_column(const pt_scanner *scanner, const char *at);

/* The text from `at` to the next space, quoted and made safe to print. */
typedef struct pt_quote {
    char text[176];
} pt_quote;
pt_quote pt_scan_quote(const char *at);

#define PT_EXPECT(scanner, at, condition, format, ...)                                             \
    PT_REQUIRE(condition, "column %d: " format, pt_scan_column(scanner, at), __VA_ARGS__)

#endif
