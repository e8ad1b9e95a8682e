"""Warnings from code that runs unasked, inside someone else's program."""

import sys

_given: set[str] = set()


def warn_once(message: str) -> None:
    """Gives a RuntimeWarning, but never raises, even under `-W error`."""
    import warnings

    if message in _given:
        return
    _given.add(message)
    try:
        warnings.warn_explicit(f"jitperf: {message}", RuntimeWarning, "<jitperf>", 0, module="jitperf")
    except RuntimeWarning as warning:
        if sys.stderr is not None:
            print(warning, file=sys.stderr)
