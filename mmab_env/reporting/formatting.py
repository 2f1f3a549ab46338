"""Number formats for tables, titles and file names."""

import math


def format_number(value: float) -> str:
    """Format `value` with three significant digits, or as an integer from 100. NaN and infinity give a dash."""
    if not math.isfinite(value):
        return "-"
    if abs(value) >= 100 or value == 0:
        return f"{value:,.0f}"
    return f"{value:.1f}" if abs(value) >= 10 else f"{value:.3g}"


def format_ratio(value: float) -> str:
    """Format a ratio, with two decimals from 0.1 to 10."""
    return f"{value:.2f}" if 0.1 <= value < 10 else format_number(value)


def format_compact(count: int) -> str:
    """Format 500000 as 5e5, and leave 200 and 12345 unchanged."""
    digits = str(count).rstrip("0")
    zero_count = len(str(count)) - len(digits)
    return f"{digits}e{zero_count}" if zero_count >= 3 and len(digits) == 1 else str(count)


def format_count(count: int, noun: str) -> str:
    """Format a count with its noun, as in "1 run" and "1,000 runs"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"
