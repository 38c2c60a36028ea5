"""An error on one rank, in a form that the others can raise."""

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
        return cls(kind, str(error) if type(error) is kind else f"{type(error).__name__}: {error}")

    def on(self, rank: int) -> Exception:
        return self.kind(f"rank {rank}: {self.text}")
