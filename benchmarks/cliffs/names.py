"""A small call that reads outer names, one of them rebound each time, against passing them."""

from functools import partial

from benchmarks.cliffs import Prepared, Row

_SIZE = 16
values, time, settings = None, 0.0, {"gravity": (0.0, -9.8)}


def with_globals():
    import tack

    global values, time
    values, time = tack.zeros(_SIZE), 0.0

    @tack.kernel
    def fall():
        for i in range(len(values)):
            values[i] = settings["gravity"].y * time

    def step():
        global time
        time += 0.125
        fall()

    return Prepared(step, values.numpy)


def with_a_closure():
    import tack

    values, time, gravity = tack.zeros(_SIZE), 0.0, -9.8

    @tack.kernel
    def fall():
        for i in range(len(values)):
            values[i] = gravity * time

    def step():
        nonlocal time
        time += 0.125
        fall()

    return Prepared(step, values.numpy)


def with_arguments(gravity):
    import tack

    tack.set_default_device("cpu")
    values, time = tack.zeros(_SIZE), 0.0

    @tack.kernel
    def fall(values, gravity, time):
        for i in range(len(values)):
            values[i] = tack.vec2(gravity).y * time

    def step():
        nonlocal time
        time += 0.125
        fall(values, gravity, time)

    return Prepared(step, values.numpy)


_WAYS = {
    "globals, one in a dict": with_globals,
    "a closure": with_a_closure,
    "a tuple as a vector": partial(with_arguments, (0.0, -9.8)),
}
# The same call with plain arguments. A peer goes by a package, and "tack" itself is taken.
_PEERS = {"tack.lang": partial(with_arguments, -9.8)}

ROWS = [Row(f"a small call with {label}", "cpu", 0.7, way, _PEERS) for label, way in _WAYS.items()]
