/* Assertions that report and carry on. A test's main() ends with
 * `return expectations_result();`. */
#ifndef EXPECT_H
#define EXPECT_H

#include "polytap.h"

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

static int expectations_made, expectations_failed;

static inline bool expect_at(int line, bool holds, const char *what, const char *detail) {
    expectations_made++;
    expectations_failed += !holds;
    if (!holds) printf("line %d: expected %s%s%s\n", line, what, *detail ? "; got: " : "", detail);
    return holds;
}

static inline bool expect_status_at(int line, polytap_status got, polytap_status wanted,
                                    const char *words) {
    const char *message = got == POLYTAP_OK ? "success" : polytap_error_message();
    return expect_at(line, strstr(message, words), words, message) &&
           expect_at(line, got == wanted, "another status", message);
}

#define EXPECT(condition) expect_at(__LINE__, condition, #condition, "")
#define EXPECT_OK(call) expect_status_at(__LINE__, call, POLYTAP_OK, "success")

/* The call fails with this status, and with these words in its message. */
#define EXPECT_FAILURE(call, status, words) expect_status_at(__LINE__, call, status, words)

static inline int expectations_result(void) {
    printf("%d of %d expectations failed\n", expectations_failed, expectations_made);
    return expectations_failed > 0 || expectations_made == 0;
}

#endif
