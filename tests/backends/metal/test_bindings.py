"""The back end's use of pyobjc, against that package's metadata."""

import ast
import sys
from pathlib import Path

import numpy as np
import pytest
from support.devices.metal_stand_in.metadata import (
    CLASSES,
    CURRENT,
    LEAKING,
    UNDESCRIBED,
    description,
    metadata,
)

import tack
from tack.backends import metal
from tack.backends.metal import BACKEND, framework

_NOT_SELECTORS = {"registerMetaDataForSelector"}  # A function of pyobjc's own.
ATTRIBUTES = {
    node.attr
    for path in Path(metal.__file__).parent.glob("*.py")
    for node in ast.walk(ast.parse(path.read_text()))
    if isinstance(node, ast.Attribute)
}
# Those of one lowercase word look like Python. The stand-in checks every call as it is made.
SELECTORS = {
    name.replace("_", ":")
    for name in ATTRIBUTES - _NOT_SELECTORS
    if name[0].islower() and not name.islower()
}


@pytest.mark.parametrize("version", [LEAKING, CURRENT])
def test_every_selector_and_constant_exists(version):
    known = metadata(version)
    described = {selector for _, selector in known.selectors}
    assert "dispatchThreadgroups:threadsPerThreadgroup:" in SELECTORS
    assert SELECTORS - described - UNDESCRIBED == set()
    names = {name for name in ATTRIBUTES if name.startswith("MTL")}
    assert names - known.constants.keys() - known.functions == CLASSES


def test_what_is_registered_is_what_a_correct_release_says():
    assert set(map(bytes.decode, framework.OWNED_RESULTS)) == {
        selector for selector in SELECTORS if selector.startswith("new")
    }
    for selector, error_position in framework.OWNED_RESULTS.items():
        correct = description(metadata().selectors, "NSObject", selector.decode())
        modifiers = {k: a["type_modifier"] for k, a in correct["arguments"].items() if len(a) > 1}
        assert correct["retval"]["already_retained"]
        assert modifiers == ({error_position: b"o"} if error_position else {})


@pytest.mark.parametrize("is_registered", [True, False])
def test_nothing_leaks_under_a_pyobjc_that_retains_new_objects(install, monkeypatch, is_registered):
    if not is_registered:
        monkeypatch.setattr(framework, "OWNED_RESULTS", {})
    bridge = install(LEAKING)
    with tack.Device(BACKEND()) as device:
        texture = tack.texture3d(tack.ones((2, 2, 2)))
        del texture
        device.synchronize()
        device._backend.release_memory()
    assert (bridge.gpu.used == 0) == (not bridge.leaked) == is_registered


@pytest.mark.parametrize(
    "call",
    [
        lambda gpu: gpu.newBufferWithLength_options_(8),
        lambda gpu: gpu.newBufferWithLength_options_(-8, 0),
        lambda gpu: gpu.newBufferWithLength_options_(np.float32(8), 0),
        lambda gpu: gpu.has_metal_3(),
    ],
)
def test_the_stand_in_refuses_what_pyobjc_would(bridge, call):
    with pytest.raises(AssertionError):
        call(bridge.modules["Metal"].MTLCreateSystemDefaultDevice())


def test_a_missing_pyobjc_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "Metal", None)
    with pytest.raises(RuntimeError, match=r"needs macOS.*`metal` extra.*pyobjc-framework-Metal"):
        BACKEND()
    assert tack.device_count("metal") == 0


def test_a_mac_needs_a_gpu_with_metal_3(install):
    install()
    assert tack.device_count("metal") == 1
    install(has_metal_3=False)
    with pytest.raises(RuntimeError, match=r"no Metal 3.*macOS 13"):
        BACKEND()
    install().gpu = None
    with pytest.raises(RuntimeError, match="no GPU"):
        BACKEND()
    assert tack.device_count("metal") == 0
