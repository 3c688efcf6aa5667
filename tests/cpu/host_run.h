/* Running a case on the CPU with the test's own data and number of threads. */
#ifndef HOST_RUN_H
#define HOST_RUN_H

#include "harness.h"

/* Gives each tensor that the case reads signed random data. */
void host_fill(test_case *test);
void host_free(test_case *test);

/* Returns the output, whose data the caller frees. Ends the test on any failure. */
polytap_tensor host_run(const test_case *test, int threads);

#endif
