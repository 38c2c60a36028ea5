"""pyobjc's side of the stand-in: every call is checked against the real metadata."""

import threading
from contextlib import contextmanager
from types import ModuleType

from support.devices.metal_stand_in import objects
from support.devices.metal_stand_in.metadata import (
    CLASSES,
    CURRENT,
    UNDESCRIBED,
    description,
    metadata,
)

_RANGES = {"Q": range(2**64), "q": range(-(2**63), 2**63), "z": range(-128, 128), "Z": range(2)}


class Bridge:
    """`modules` stand for pyobjc's. `leaked` has the objects that it would never release."""

    def __init__(self, version=CURRENT, **properties):
        self._metadata, self._registered = metadata(version), {}
        self._thread = threading.local()
        self.leaked = []
        self.gpu = objects.MTLDevice(**properties)
        metal, objc = ModuleType("Metal"), ModuleType("objc")
        vars(metal).update(self._metadata.constants)
        vars(metal).update({name: Proxy(self, getattr(objects, name)) for name in CLASSES})
        metal.MTLCreateSystemDefaultDevice = lambda: self.gpu and Proxy(self, self.gpu)
        objc.autorelease_pool = self._autorelease_pool
        objc.registerMetaDataForSelector = self._register
        objc.pyobjc_id = lambda proxy: id(proxy.target)
        self.modules = {"Metal": metal, "objc": objc}

    def _register(self, owner, selector, replacement):
        self._registered[owner.decode(), selector.decode()] = replacement

    @contextmanager
    def _autorelease_pool(self):
        outer, self._thread.pool = getattr(self._thread, "pool", self.leaked), []
        try:
            yield
        finally:
            self._thread.pool = outer

    def send(self, target, name, *arguments):
        selector, owner = name.replace("_", ":"), type(target).__name__
        signature = description(self._metadata.selectors, owner, selector)
        assert signature or selector in UNDESCRIBED, f"pyobjc knows no {selector}"
        assert len(arguments) == selector.count(":"), f"{selector} got {len(arguments)} arguments"
        annotations = description(self._registered, owner, selector) or signature or {}
        converted = []
        for position, argument in enumerate(arguments, 2):
            code = (signature or {}).get("arguments", {}).get(position, {"type": "Q"})["type"]
            modifier = annotations.get("arguments", {}).get(position, {}).get("type_modifier")
            code = code.decode() if isinstance(code, bytes) else code
            assert _fits(argument, code, modifier), f"{selector} cannot take {argument!r} as {code}"
            converted.append(argument.target if isinstance(argument, Proxy) else argument)

        result = getattr(target, name)(*converted)
        first = result[0] if isinstance(result, tuple) else result
        if name.startswith("new") and not annotations["retval"].get("already_retained"):
            self.leaked.append(first)
        elif getattr(first, "is_autoreleased", False):
            getattr(self._thread, "pool", self.leaked).append(first)
        return tuple(map(self._wrap, result)) if isinstance(result, tuple) else self._wrap(result)

    def _wrap(self, value):
        return Proxy(self, value) if isinstance(value, objects.NSObject) else value


def _fits(argument, code, modifier):
    if code == "@":
        return isinstance(argument, (Proxy, str))
    if code == "^@":
        return argument is None and modifier == b"o"
    if code == "^v":
        return isinstance(argument, bytes) and modifier == b"n"
    if code.startswith("{"):
        fields = code[code.index("=") + 1 : -1]
        return len(argument) == len(fields) and all(map(_fits, argument, fields, fields))
    return isinstance(argument, int) and int(argument) in _RANGES[code]


class Proxy:
    def __init__(self, bridge, target):
        self._bridge, self.target = bridge, target

    def __getattr__(self, name):
        getattr(self.target, name)
        return lambda *arguments: self._bridge.send(self.target, name, *arguments)
