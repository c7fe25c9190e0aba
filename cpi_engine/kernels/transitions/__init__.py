"""Which leaves rows reach when a unit's columns change.

A transition is a unit, a row, a leaf other than the row's own, and the probability that the row gets there. The kernels
write the first three to the rows of `moves`, and the last to `probabilities`. One row can reach every leaf, so those
that are exact stop when these are full, and return how many they wrote and where to resume.
"""

UNIT, ROW, LEAF = range(3)
