/* check_networks DEVICE FIRST_SEED COUNT OPERATIONS: random graphs against the reference. */
#include "test_graph.h"

#include <stdlib.h>

int main(int argc, char **argv) {
    const int kind = argc == 5 ? find_name(device_names, argv[1]) : -1;
    if (kind < 0) {
        fprintf(stderr, "usage: check_networks cpu|cuda FIRST_SEED COUNT OPERATIONS\n");
        return 2;
    }
    const polytap_device device = {(polytap_device_kind)kind, 0};
    if (polytap_device_name(device, NULL, 0) != POLYTAP_OK) {
        printf("skipped: %s\n", polytap_error_message());
        return EXIT_SKIPPED;
    }
    static test_graph graph;
    static graph_result result;
    const uint64_t first = strtoull(argv[2], NULL, 10), count = strtoull(argv[3], NULL, 10);
    int failures = 0, jobs = 0;
    for (uint64_t seed = first; seed < first + count; seed++) {
        random_graph(seed, (int)strtol(argv[4], NULL, 10), &graph);
        const bool passed = check_graph(&graph, device, 2, &result);
        jobs += result.jobs;
        if (passed) continue;
        printf("seed %llu, after %d jobs: %s\n", (unsigned long long)seed, result.jobs, result.why);
        if (failures++ > 0) continue;
        print_graph(stdout, &graph);
        printf("%s", result.explanation);
    }
    printf("%d of %llu graphs failed, in %d jobs\n", failures, (unsigned long long)count, jobs);
    return failures > 0 || jobs == 0;
}
