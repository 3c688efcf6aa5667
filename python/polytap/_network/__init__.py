"""From a graph of ATen's operations to a polytap_network, for polytap.trace and torch.compile.

translate.py reads the graph, with a function from operators/ for each operation, and writes plain
nodes into a graph.Graph. program.py runs that. Nothing here fuses: that is the library's work.
"""
