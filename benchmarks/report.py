"""Tables and verdicts. A figure of None belongs to a peer that is not installed."""

_FIRST_WIDTH, _WIDTH = 46, 15


def heading(title, *columns):
    print(f"\n{title}")
    row("", *columns)


def row(label, *cells, note=""):
    line = f"  {label:<{_FIRST_WIDTH}}" + "".join(f"{cell:>{_WIDTH}}" for cell in cells)
    print(f"{line}   {note}".rstrip(), flush=True)


def duration(seconds):
    if seconds is None:
        return "missing"
    for unit, size in (("s", 1), ("ms", 1e-3), ("us", 1e-6)):
        if seconds >= size:
            return f"{seconds / size:.2f} {unit}"
    return f"{seconds * 1e9:.0f} ns"


def ratio(numerator, denominator):
    return "-" if None in (numerator, denominator) else f"{numerator / denominator:.2f}"


def verdict(target, is_met):
    return f"target {target}: {'met' if is_met else 'MISSED'}"


def bounded_ratio(label, seconds, baseline, at_most):
    """A row of two times and their ratio, which should be `at_most`."""
    note = "" if baseline is None else verdict(f"<= {at_most}", seconds <= at_most * baseline)
    row(label, duration(seconds), duration(baseline), ratio(seconds, baseline), note=note)
