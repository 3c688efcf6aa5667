/* Ten times the nodes take about ten times as long to describe, finish and prepare. */
#include "chain.h"
#include "expect.h"
#include "limits/usage.h"

#include <malloc.h>

static double least_seconds(int units) {
    double least = INFINITY;
    for (int turn = 0; turn < 7; turn++) {
        const double start = seconds_used();
        polytap_network *net;
        polytap_network_job *job;
        chain_call call;
        describe_call(&call, 1, 1000);
        EXPECT_OK(polytap_network_create(NULL, &net));
        EXPECT_OK(describe_chain(net, units));
        EXPECT_OK(polytap_network_prepare(net, &call.args, &job));
        least = fmin(least, seconds_used() - start);
        polytap_network_job_destroy(job);
        polytap_network_destroy(net);
    }
    return least;
}

int main(void) {
    /* Both sizes keep their pages between turns; else only the larger would pay for page faults. */
    mallopt(M_MMAP_MAX, 0);
    mallopt(M_TRIM_THRESHOLD, INT32_MAX);
    const double few = least_seconds(4000), many = least_seconds(40000);
    printf("20,000 nodes: %.3f s; 200,000 nodes: %.3f s\n", few, many);
    EXPECT(many <= 12 * few);
    return expectations_result();
}
