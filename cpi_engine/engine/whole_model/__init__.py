"""The loop that scores a whole model's prediction, for `explain`."""
