"""Metal source, as far as clang can check it: there is no MSL compiler outside macOS."""

from functools import partial

from support.devices.metal_stand_in.compiler import check_address_spaces, find_clang

from corpus.target import Target
from tack.backends.metal import BACKEND
from tack.codegen.c.emitter import emit_source
from tack.codegen.c.metal import METAL


def targets():
    find_clang()
    return [
        Target(
            name="msl-address-spaces",
            declares=BACKEND,
            has_textures=True,
            emit=partial(emit_source, dialect=METAL, is_disjoint=True),
            prelude=METAL.prelude,
            compile=check_address_spaces,
        )
    ]
