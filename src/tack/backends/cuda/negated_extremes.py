"""A remedy for ptxas before 13.5, which can drop the negation from `min(min(a, -b), c)`.

From compute capability 9.0 on, it joins two 32-bit `min` or `max` into one instruction of three
operands, which cannot negate. It leaves a comparison with a selection alone if an operand is
negated. NVVM turns such a pair back into `min`, however the source spells it, so the PTX is edited.
"""

import re

_NEGATION = re.compile(
    rb"\bneg\.s32\s+(%r\d+)|\bsub\.s32\s+(%r\d+), 0,|\bmul\.lo\.s32\s+(%r\d+), %r\d+, -1;"
)
_MOVE = re.compile(rb"\bmov\.[bsu]32\s+(%r\d+), (%r\d+);")
# An atomic's name, such as `atom.global.min.s32`, only ends like one of these.
_EXTREME = re.compile(rb"(?<=\s)(min|max)\.s32\s+(\S+), (\S+), (\S+);")


def is_at_risk(ptx: bytes) -> bool:
    """Whether a negated register reaches a `min` or a `max`."""
    for function in re.split(rb"\.entry|\.func", ptx):  # Each numbers its own registers.
        negated, count = {b"".join(found) for found in _NEGATION.findall(function)}, 0
        while count < (count := len(negated)):
            negated.update([to for to, source in _MOVE.findall(function) if source in negated])
        if negated and any(negated.intersection(x[2:]) for x in _EXTREME.findall(function)):
            return True
    return False


def with_selections(ptx: bytes) -> bytes:
    def selection(found: re.Match[bytes]) -> bytes:
        op, result, a, b = found.groups()
        test = b"setp.%s.s32 wins, %s, %s;" % (b"lt" if op == b"min" else b"gt", a, b)
        return b"{ .reg .pred wins; %s selp.b32 %s, %s, %s, wins; }" % (test, result, a, b)

    # Every CUDA 13 driver takes version 9.0, also one that is older than this NVRTC.
    return re.sub(rb"\.version 9\.[1-4]\b", b".version 9.0", _EXTREME.sub(selection, ptx))
