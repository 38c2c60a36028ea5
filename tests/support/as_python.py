"""Running one source text as a kernel and as plain Python, which is then the oracle."""

import math
import textwrap
from types import SimpleNamespace

import numpy as np

import tack

PRELUDE = "import math\nimport numpy as np\nimport tack\n"


def _unchanged(function=None, **options):
    return function or _unchanged


_PLAIN = SimpleNamespace(kernel=_unchanged, func=_unchanged, ndindex=np.ndindex, sqrt=math.sqrt)


def assert_as_python(load, source, *arguments, rtol=0):
    """`main` must leave the same values in its arrays, and give the same result."""
    names = {"tack": _PLAIN, "np": np, "math": math}
    exec(textwrap.dedent(source), names)
    expected = [each.copy() if isinstance(each, np.ndarray) else each for each in arguments]
    with np.errstate(all="ignore"):
        result = names["main"](*expected)
    given = [tack.array(each) if isinstance(each, np.ndarray) else each for each in arguments]
    assert load(source, prelude=PRELUDE).main(*given) == result
    for ours, theirs in zip(given, expected, strict=True):
        if isinstance(theirs, np.ndarray):
            np.testing.assert_allclose(ours.numpy(), theirs, rtol=rtol)
