"""Compiled loops on plain arrays. They check no bounds: the schema has done that.

Row numbers and bins are unsigned, which spares numba its test for a negative index. Matrices are indexed and not
iterated over, since a loop within such an iteration is not vectorized.
"""
