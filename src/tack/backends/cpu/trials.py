"""Finding which version of a launch is fastest, from the times of the program's own calls.

A tall array may suit one version and a wide one another, so each size has its own winner. A *size*
is the number of threads, the launch's count and its integer arguments. Times are compared only
between sizes within a tenth of each other, and a winner serves those within a factor of two.
"""

import math
from collections.abc import Sequence

from tack.backends.cpu.machine_code import Winners

# A version drops out if, after so many calls each, it is slower than the best by this factor. Noise
# only ever adds time, so each counts with its best call, and none is judged by one.
_TOO_SLOW = {2: 2.0, 3: 1.5, 4: 1.2, 5: 1.0}
_HEAD_START = 0.95  # For version 0, which the cost model prefers.
_MOST_WINNERS = 64
_MOST_CONTESTS = 64


class Contest:
    """Among calls of about one size."""

    def __init__(self, versions: int) -> None:
        self._times: dict[int, list[float]] = {version: [] for version in range(versions)}

    @property
    def next_version(self) -> int:
        """They take turns, so a drift in the machine's speed affects them alike."""
        times = self._times
        return min(times, key=lambda version: len(times[version]))

    @property
    def leader(self) -> tuple[float, int]:
        """The best time per unit so far, and whose it is."""
        return min((min(times, default=math.inf), k) for k, times in self._times.items())

    def record(self, version: int, seconds_per_unit: float) -> int | None:
        """Gives the winner, once there is one."""
        times = self._times
        times.get(version, []).append(seconds_per_unit * (_HEAD_START if version == 0 else 1))
        rounds = min(*map(len, times.values()), max(_TOO_SLOW))
        if rounds not in _TOO_SLOW:
            return None
        best, leader = self.leader
        limit = best * _TOO_SLOW[rounds]
        self._times = times = {k: v for k, v in times.items() if k == leader or min(v) < limit}
        return leader if len(times) == 1 else None


class Trials:
    """Of one launch."""

    def __init__(self, versions: int, winners: Winners) -> None:
        self._versions, self._winners = versions, winners
        self._contests: dict[tuple[int, ...], Contest] = {}

    def winner(self, size: Sequence[int]) -> int | None:
        is_full = len(self._winners) >= _MOST_WINNERS
        return self._winners.get(_roughly(size), 0 if is_full else None)

    def contest(self, size: Sequence[int]) -> Contest:
        if len(self._contests) >= _MOST_CONTESTS:
            self._contests = {}
        key = tuple([round(8 * math.log2(abs(number) + 1)) for number in size])
        return self._contests.setdefault(key, Contest(self._versions))

    def record(self, size: Sequence[int], version: int, seconds_per_unit: float) -> bool:
        """Whether that has settled a winner."""
        if (winner := self.contest(size).record(version, seconds_per_unit)) is not None:
            self._winners[_roughly(size)] = winner
        return winner is not None


def _roughly(size: Sequence[int]) -> tuple[int, ...]:
    return tuple(map(int.bit_length, size))
