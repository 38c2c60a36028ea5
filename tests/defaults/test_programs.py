"""Each of the newcomers' programs, run by CPython and by Tack."""

import copy
import math
from types import SimpleNamespace

import numpy as np
import pytest
from numpy import zeros
from support.newcomer_programs import PROGRAMS

import tack


def unchanged(function=None, **_):
    return function or unchanged


PLAIN_TACK = SimpleNamespace(
    kernel=unchanged,
    func=unchanged,
    ndindex=np.ndindex,
    local_array=lambda dtype, size: zeros(size, dtype),
    f64=np.float64,
)


def run_in_python(text, each):
    """The result, and then the arguments as the call leaves them."""
    exec(text, names := {"math": math, "np": np, "tack": PLAIN_TACK})
    arguments = copy.deepcopy(each.arguments)
    return names[each.name](*arguments), *arguments


def run_in_tack(text, each, load):
    kernel = getattr(load(f"import numpy as np\n{text}"), each.name)
    # An array that is passed twice stays one array.
    arrays = {id(x): tack.array(x) for x in each.arguments if isinstance(x, np.ndarray)}
    result = kernel(*[arrays.get(id(x), x) for x in each.arguments])
    return result, *[arrays[id(x)].numpy() if id(x) in arrays else x for x in each.arguments]


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_first_attempt_gives_pythons_answer_or_a_hint_that_leads_to_it(name, device, load):
    each = PROGRAMS[name]
    if each.error:
        kind, message = each.error
        with pytest.raises(kind, match=f"(?s){message}"):
            run_in_tack(each.text, each, load)
    try:
        expected = run_in_python(each.text, each)
    except (IndexError, TypeError, UnboundLocalError):
        expected = run_in_python(each.mended(), each)  # Python finds the mistake too.

    actual = run_in_tack(each.mended(), each, load)

    for got, wanted in zip(actual, expected, strict=True):
        if np.asarray(wanted).dtype.kind == "f":  # Sums may be fused, or added in another order.
            np.testing.assert_allclose(got, wanted, rtol=1e-10, atol=1e-13)
        else:
            np.testing.assert_array_equal(got, wanted)
