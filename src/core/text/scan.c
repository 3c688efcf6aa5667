#include "scan.h"

#include "core/arithmetic.h"
#include "core/text.h"

#include <float.h>
#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"
#define NO_BREAK_SPACE "\xC2\xA0"
#define TIMES_SIGN "\xC3\x97"

static bool is_digit(char c) { return c >= '0' && c <= '9'; }
static bool is_capital(char c) { return c >= 'A' && c <= 'Z'; }
static bool is_letter(char c) { return is_capital(c) || (c >= 'a' && c <= 'z') || c == '_'; }
static bool is_control(char c) { return (unsigned char)c < ' ' || c == 0x7F; }
static bool continues_character(char c) { return ((unsigned char)c & 0xC0) == 0x80; }

/* The length of `prefix` if the text starts with it, else 0. */
static size_t match(const char *at, const char *prefix) {
    return strncmp(at, prefix, strlen(prefix)) == 0 ? strlen(prefix) : 0;
}

static size_t space_at(const char *at) {
    return *at == ' ' || *at == '\t' ? 1 : match(at, NO_BREAK_SPACE);
}

static const char *past_space(const char *at) {
    while (space_at(at)) at += space_at(at);
    return at;
}

static const char *past_digits(const char *at) { return at + strspn(at, "0123456789"); }
static const char *past_sign(const char *at) { return at + (*at == '-' || *at == '+'); }
static bool ends_number(const char *at) { return space_at(at) || strchr(",)#\r\n", *at); }

pt_scanner pt_scanner_over(const char *line) {
    line += match(line, BYTE_ORDER_MARK);
    return (pt_scanner){line, past_space(line)};
}

bool pt_scan_is_done(const pt_scanner *scanner) { return strchr("#\r\n", *scanner->at) != NULL; }

bool pt_scan_mark(pt_scanner *scanner, char mark) {
    if (*scanner->at != mark) return false;
    scanner->at = past_space(scanner->at + 1);
    return true;
}

pt_word pt_scan_word(pt_scanner *scanner) {
    pt_word word = {.at = scanner->at};
    size_t length = 0;
    for (char c; c = word.at[length], is_letter(c) || is_digit(c); length++)
        if (length + 1 < sizeof word.text) word.text[length] = (char)(is_capital(c) ? c + 32 : c);
    scanner->at = past_space(word.at + length);
    return word;
}

polytap_status pt_scan_name(pt_scanner *scanner, char *name, size_t capacity) {
    const char *start = scanner->at, *colon = start + strcspn(start, ":=#\r\n"), *end = start;
    if (*colon != ':') return POLYTAP_OK;
    for (const char *at = start; at < colon; at = past_space(end)) {
        PT_EXPECT(scanner, at, !is_control(*at), "the name holds the control character 0x%02X",
                  (unsigned)*at);
        end = at + 1;
    }
    const size_t length = (size_t)(end - start);
    PT_EXPECT(scanner, start, length < capacity, "the name has %zu bytes; the limit is %zu", length,
              capacity - 1);
    memcpy(name, start, length);
    name[length] = '\0';
    scanner->at = past_space(colon + 1);
    return POLYTAP_OK;
}

polytap_status pt_scan_numbers(pt_scanner *scanner, const char *what, int64_t least,
                               pt_numbers *numbers) {
    const char *start = scanner->at;
    *numbers = (pt_numbers){.at = start};
    for (const char *at = start;;) {
        const char *digits = past_sign(at), *end = past_digits(digits), *next = past_space(end);
        const size_t times = *next == 'x' || *next == 'X' ? 1 : match(next, TIMES_SIGN);
        PT_EXPECT(scanner, start, end > digits && (times || ends_number(end)),
                  "%s must be a whole number or sizes such as 3x3, not %s", what,
                  pt_scan_quote(start).text);
        PT_EXPECT(scanner, start, numbers->count < PT_COUNT(numbers->values),
                  "%s has too many sizes: %s", what, pt_scan_quote(start).text);
        int64_t value = 0;
        for (; digits < end; digits++) {
            value = value * 10 + (*digits - '0');
            PT_EXPECT(scanner, at, value <= PT_LARGEST_NUMBER,
                      "%s is too large: %s; the limit is %" PRId64, what, pt_scan_quote(at).text,
                      PT_LARGEST_NUMBER);
        }
        if (*at == '-') value = -value;
        PT_EXPECT(scanner, at, value >= least, "%s is %" PRId64 ", but must be at least %" PRId64,
                  what, value, least);
        numbers->values[numbers->count++] = value;
        at = scanner->at = past_space(next + times);
        if (!times) return POLYTAP_OK;
    }
}

polytap_status pt_scan_real(pt_scanner *scanner, const char *what, double *value) {
    const char *start = scanner->at, *digits = past_sign(start);
    const locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain) return pt_out_of_memory("the C locale");
    char *end = NULL;
    *value = strtod_l(start, &end, plain);
    freelocale(plain);
    PT_EXPECT(scanner, start, end > start && ends_number(end) && !isnan(*value),
              "%s needs a number, not %s", what, pt_scan_quote(start).text);
    PT_EXPECT(scanner, start, fabs(*value) <= FLT_MAX || is_letter(*digits),
              "%s's %s is past float32's range; write inf for infinity", what,
              pt_scan_quote(start).text);
    scanner->at = past_space(end);
    return POLYTAP_OK;
}

int pt_scan_column(const pt_scanner *scanner, const char *at) {
    int column = 1;
    for (const char *c = scanner->line; c < at; c++) column += !continues_character(*c);
    return column;
}

pt_quote pt_scan_quote(const char *at) {
    enum { LONGEST = 40 };
    if (strchr("#\r\n", *at)) return (pt_quote){"the end of the line"};
    pt_quote quote;
    pt_text text = pt_text_over(quote.text, sizeof quote.text);
    pt_append(&text, "\"");
    int length = 0;
    for (; length < LONGEST && !space_at(at) && !strchr("\r\n", *at); length++) {
        /* Other bytes are spelled out: a character that only looks right is the likely fault. */
        const size_t times = match(at, TIMES_SIGN);
        if (times) pt_append(&text, TIMES_SIGN);
        else if (is_control(*at) || (*at & 0x80)) pt_append(&text, "\\x%02X", (unsigned char)*at);
        else pt_append(&text, "%c", *at);
        at += times ? times : 1;
    }
    pt_append(&text, "%s\"", length == LONGEST ? "..." : "");
    return quote;
}
