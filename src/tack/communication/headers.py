"""What neighbours tell each other before a plan's data, so that they never disagree in silence.

A header has a fixed size. It starts with a *subject*: the plan's number, and an error or the
arrays' names and types, which two equal subjects promise to be the same. Then it says what messages
follow.
"""

import hashlib
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from tack.communication.failures import KINDS, Failure
from tack.lang.elements import DType

# The names in ascending order, with their types. A lone array has the name None.
Signature: TypeAlias = tuple[tuple[str | None, DType], ...]

# The plan, a kind of error, is it a dict, names, types, and a text.
_SUBJECT = struct.Struct("<Qb?8s8s222s")
_PLAN_BYTES = 8
_HEADER = struct.Struct(f"<{_SUBJECT.size}sII")
_NO_ERROR = -1
SIZE = _HEADER.size


class Header(NamedTuple):
    subject: bytes
    messages: int
    longest: int  # In bytes.


def announcing(subject: bytes, pieces: Sequence[Any]) -> bytes:
    return _HEADER.pack(subject, len(pieces), max((x.nbytes for x in pieces), default=0))


def read(message: bytearray) -> Header:
    return Header(*_HEADER.unpack_from(message))


def plan_of(subject: bytes) -> bytes:
    """The start of a subject, which names the plan."""
    return subject[:_PLAN_BYTES]


def for_arrays(plan: int, signature: Signature) -> bytes:
    names, text = [name for name, _ in signature], describe(signature)
    is_dict = names != [None]
    digests = _digest(repr(names)), _digest(text)
    return _SUBJECT.pack(plan, _NO_ERROR, is_dict, *digests, text.encode())


def for_failure(plan: int, failure: Failure) -> bytes:
    text = failure.text.encode(errors="replace")
    return _SUBJECT.pack(plan, KINDS.index(failure.kind), False, b"", b"", text)


def describe(signature: Signature) -> str:
    if signature and signature[0][0] is None:
        return f"an array of {signature[0][1]!r}"
    return repr(dict(signature))


def disagreement(ours: bytes, theirs: bytes, we: str) -> Failure:
    """What is wrong with the subject `theirs`, which differs from `ours`."""
    plan, _, is_dict, names, _, text = _SUBJECT.unpack(ours)
    their_plan, kind, is_theirs_dict, their_names, _, their_text = _SUBJECT.unpack(theirs)
    text, their_text = (x.rstrip(b"\0").decode(errors="ignore") for x in (text, their_text))
    if plan != their_plan:
        return Failure(
            ValueError,
            f"every rank must run the same plan, but {we} runs plan {plan}, and this one plan "
            f"{their_plan}, counting from 1 in the order that they were made",
        )
    if kind != _NO_ERROR:
        return Failure(KINDS[kind], their_text)
    differ_in_names = is_dict == is_theirs_dict and names != their_names
    return Failure(
        ValueError if differ_in_names else TypeError,
        f"the blocks must have the same names and element types, but {we} has {text}, "
        f"and this one {their_text}",
    )


def _digest(text: str) -> bytes:
    return hashlib.blake2b(text.encode(), digest_size=8).digest()
