"""Work just outside what a kernel compiler is usually tuned for. Each module is a topic.

A topic lists its `ROWS`. One whose figures are not the time of a repeated call has a function
`run(device, options)`, as a suite does. A contender imports its library inside its own function.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple


class Prepared(NamedTuple):
    call: Callable[[], object]
    result: Callable[[], object]  # Gives a NumPy array after the first call.
    synchronize: Callable[[], object] = lambda: None


class Row(NamedTuple):
    label: str
    device: str
    least_speed: float  # Over that of the first peer.
    tack: Callable[[], Prepared]  # It runs with `device` as the default one.
    peers: Mapping[str, Callable[[], Prepared]]  # By the package that each needs.
    tolerance: float = 1e-4
    has_one_thread: bool = False
