"""A second derivation of each site's destinations, on networkx, with rules of its own.

In the order of reading: `terms` and `rules` say what an instruction does to a value; `blocks` and
`procedures` give the control flow; `slices` builds the reaching-value graph, which `values`
evaluates; `destinations` repeats that until flow and values agree; `provenance` is for readers.
"""
