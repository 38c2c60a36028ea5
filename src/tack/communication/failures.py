"""An error on one rank, in a form that the others can raise, and whom to blame for one."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

# Only these cross between ranks: a user's own class may not unpickle, or take a message.
KINDS: tuple[type[Exception], ...] = (
    NotImplementedError,
    ValueError,
    TypeError,
    KeyError,
    IndexError,
    MemoryError,
    OSError,
    RuntimeError,
)


class Failure(NamedTuple):
    kind: type[Exception]
    text: str

    @classmethod
    def of(cls, error: Exception) -> "Failure":
        kind = next((each for each in KINDS if isinstance(error, each)), RuntimeError)
        # str() puts a KeyError's message in quotes, and the error made from it would add more.
        text = str(error.args[0] if kind is KeyError and len(error.args) == 1 else error)
        return cls(kind, text if type(error) is kind else f"{type(error).__name__}: {text}")

    def on(self, rank: int) -> Exception:
        return self.kind(f"rank {rank}: {self.text}")


def odd_one_out(values: Mapping[int, object]) -> tuple[int, int] | None:
    """If the values differ, the keys of two that do. The first has the rarer, or the later, one."""
    every = list(values.values())
    other = next((key for key, value in values.items() if value != every[0]), None)
    if other is None:
        return None
    first = next(iter(values))
    return (first, other) if every.count(every[0]) < every.count(values[other]) else (other, first)


def check_ranks_agree(role: str, by_rank: Sequence[object]) -> None:
    if pair := odd_one_out(dict(enumerate(by_rank))):
        odd, usual = pair
        raise ValueError(
            f"rank {odd}: {role} is {by_rank[odd]!r}, but {by_rank[usual]!r} on rank {usual}"
        )
