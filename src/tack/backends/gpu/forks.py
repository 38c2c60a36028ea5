"""Keeping a forked child away from a driver that its parent started."""

import os


class ForkGuard:
    """A driver's threads do not survive a fork, so a child that called it could hang."""

    def __init__(self, label: str) -> None:
        self._label = label
        self._started_in: int | None = None

    def start(self) -> None:
        self.check()
        self._started_in = os.getpid()

    @property
    def is_usable(self) -> bool:
        return self._started_in in (None, os.getpid())

    def check(self) -> None:
        if not self.is_usable:
            raise RuntimeError(
                f"{self._label} cannot be used in a child that was forked after it started: "
                "use multiprocessing's 'spawn' start method"
            )
