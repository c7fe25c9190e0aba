"""The loop that scores each tree alone, for `importance`."""
