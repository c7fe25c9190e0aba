"""cpi-engine inside other tools.

Each host imports its plugins at once, so the modules that the entry points name import nothing else until used.
"""
