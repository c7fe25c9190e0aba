"""Numbers as R writes them in code and in labels."""

import numpy as np


def number_text(number: float) -> str:
    """Write up to 15 digits, with an exponent only where that is shorter: 1e+05, but 123456."""
    if not np.isfinite(number):
        return "NA" if np.isnan(number) else "Inf" if number > 0 else "-Inf"
    rounded = float(f"{number:.15g}")
    fixed = np.format_float_positional(rounded, trim="-")
    return min(fixed, np.format_float_scientific(rounded, trim="-", exp_digits=2), key=len)
