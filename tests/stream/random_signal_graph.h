#ifndef RANDOM_SIGNAL_GRAPH_H
#define RANDOM_SIGNAL_GRAPH_H

#include "test_graph.h"

enum { SIGNALS = 3 };

/* A graph that can stream along axis 2. Its input is value 0, and has a row for each signal. */
void random_signal_graph(uint64_t seed, int operations, test_graph *graph);

#endif
