"""A very long kernel is cut into functions for LLVM. With small limits, any kernel is."""

import pytest
from fuzz.compare import compare
from fuzz.seeds import GENERATORS

from tack.codegen.llvm import text


@pytest.mark.parametrize("generator", ["general", "indices"])
def test_kernels_in_pieces_do_what_the_oracle_does(generator, monkeypatch):
    pieces, cut = [], text.Cutter.cut

    def counted(*arguments):
        lines, definitions = cut(*arguments)
        pieces.extend(definitions)
        return lines, definitions

    monkeypatch.setenv("TACK_CACHE", "off")
    monkeypatch.setattr(text.Cutter, "cut", counted)
    for name, limit in (("LONGEST_WHOLE", 0), ("LONGEST_PIECE", 12), ("SHORTEST_PIECE", 3)):
        monkeypatch.setattr(text, name, limit)

    for seed in range(4):
        case, expected = GENERATORS[generator](seed)
        assert compare(case, expected, ["scalar", "simd8"]) is None, f"seed {seed}\n{case}"
    assert len(pieces) > 20
