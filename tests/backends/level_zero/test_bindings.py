"""The ctypes declarations against `ze_api.h`. A C compiler is the judge."""

import ctypes
import re
import subprocess
from enum import IntEnum

import pytest
from support.devices.level_zero import HEADERS
from support.toolchains import require_file, require_program

from tack.backends.level_zero import structures
from tack.backends.level_zero.loader import SIGNATURES


def declared(base):
    found = [each for each in vars(structures).values() if isinstance(each, type)]
    return [
        each for each in found if issubclass(each, base) and each not in (base, structures.Tagged)
    ]


def words(declaration):
    return re.sub("(?<=.)([A-Z])", r"_\1", declaration.__name__).lower()


def c_name(structure):
    return f"ze_{words(structure)}_t"


def refuted(claims):
    """Those of the C expressions that the compiler does not find true."""
    require_file(HEADERS)
    lines = [f'_Static_assert({claim}, "");' for claim in claims]
    command = [
        require_program("gcc"),
        "-fsyntax-only",
        "-include",
        HEADERS / "ze_api.h",
        "-xc",
        "-",
    ]
    result = subprocess.run(command, input="\n".join(lines), text=True, capture_output=True)
    numbers = set(re.findall(r"^<stdin>:(\d+):\d+: error", result.stderr, re.MULTILINE))
    assert claims and bool(numbers) == bool(result.returncode), result.stderr
    return [claim for number, claim in enumerate(claims, 1) if str(number) in numbers]


def layout_claims(structure):
    name = c_name(structure)
    claims = [f"sizeof({name}) == {ctypes.sizeof(structure)}"]
    for base in structure.__mro__:
        for field, *_ in vars(base).get("_fields_", ()):
            place = getattr(structure, field)
            claims.append(f"offsetof({name}, {field}) == {place.offset}")
            claims.append(f"sizeof((({name}*)0)->{field}) == {place.size}")
    if issubclass(structure, structures.Tagged):
        claims.append(f"ZE_STRUCTURE_TYPE_{words(structure).upper()} == {structure().stype}")
    return claims


def signature_claims(name, parameters):
    header = re.sub("///.*", "", require_file(HEADERS / "ze_api.h").read_text())
    listed = re.search(rf"ze_result_t ZE_APICALL\n{name}\((.*?)\);", header, re.DOTALL)[1]
    types = [parameter.rsplit(None, 1)[0].strip() for parameter in listed.split(",")]
    claims = [f"{len(types)} == {len(parameters)} /* {name} */"]
    for type, ours in zip(types, parameters, strict=False):
        target = ours._type_  # A pointer's target, or a simple type's code.
        relation = "==" if target == "P" or not isinstance(target, str) else "!="
        facts = [
            f"sizeof({type}) == {ctypes.sizeof(ours)}",
            f"__builtin_classify_type(({type})0) {relation} __builtin_classify_type(NULL)",
        ]
        if not isinstance(target, str):
            facts.append(f"sizeof(*({type})0) == {ctypes.sizeof(target)}")
            if issubclass(target, ctypes.Structure):
                facts.append(f"__builtin_types_compatible_p(typeof(*({type})0), {c_name(target)})")
        claims += [f"{fact} /* {name} */" for fact in facts]
    return claims


def test_every_constant_has_the_headers_value():
    claims = [
        f"ZE_{words(kind).upper()}_{name.lstrip('_')} == {member.value}"
        for kind in declared(IntEnum)
        for name, member in kind.__members__.items()
    ]
    assert "ZE_IMAGE_TYPE_3D == 4" in claims
    assert refuted(claims) == []


def test_every_structure_has_the_headers_layout():
    assert refuted([c for each in declared(ctypes.Structure) for c in layout_claims(each)]) == []


def test_every_function_has_the_headers_parameters():
    assert refuted([c for item in SIGNATURES.items() for c in signature_claims(*item)]) == []


def test_swapped_fields_are_noticed():
    class EventPoolDesc(structures.Tagged):
        STRUCTURE_TYPE = 0x10
        _fields_ = (("count", ctypes.c_uint32), ("flags", ctypes.c_uint32))

    assert refuted(layout_claims(EventPoolDesc)) == [
        "offsetof(ze_event_pool_desc_t, count) == 16",
        "offsetof(ze_event_pool_desc_t, flags) == 20",
    ]


@pytest.mark.parametrize("timeout", [(), (ctypes.c_uint32,), (ctypes.c_void_p,)])
def test_a_wrong_parameter_is_noticed(timeout):
    assert (
        len(refuted(signature_claims("zeEventHostSynchronize", (ctypes.c_void_p, *timeout)))) == 1
    )
