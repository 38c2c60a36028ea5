"""Starting Metal through pyobjc."""

from typing import Any

from tack.backends.gpu.forks import ForkGuard
from tack.runtime.system.locks import import_late

# pyobjc-framework-Metal 12.1 does not know that the caller of a `new` method owns the result. It
# retains the object again, so none is ever freed. Describing a method replaces its description,
# so each has the position of its error parameter too, if any.
OWNED_RESULTS = {
    b"newBufferWithLength:options:": None,
    b"newCommandQueueWithMaxCommandBufferCount:": None,
    b"newComputePipelineStateWithFunction:error:": 3,
    b"newFunctionWithName:": None,
    b"newLibraryWithSource:options:error:": 4,
    b"newTextureWithDescriptor:": None,
}

fork_guard = ForkGuard("Metal")


class Framework:
    """pyobjc's `Metal` and `objc` modules, and the system's GPU."""

    def __init__(self) -> None:
        fork_guard.check()
        try:
            self.metal, self.objc = import_late("Metal"), import_late("objc")
        except ImportError as error:
            raise RuntimeError(
                f"the metal back end cannot start: {error}. It needs macOS: "
                "there, install Tack's `metal` extra, which is pyobjc-framework-Metal"
            ) from error
        for selector, error_position in OWNED_RESULTS.items():
            description: dict[str, Any] = {"retval": {"already_retained": True}}
            if error_position is not None:
                description["arguments"] = {error_position: {"type_modifier": b"o"}}
            self.objc.registerMetaDataForSelector(b"NSObject", selector, description)

        fork_guard.start()
        with self.calls():
            self.device = self.metal.MTLCreateSystemDefaultDevice()
            if self.device is None:
                raise RuntimeError(
                    "Metal reports no GPU: a sandbox or a virtual machine may hide it"
                )
            self.model = str(self.device.name())
            # Before Metal 3, buffers have no addresses to put in an argument buffer.
            if not self.device.supportsFamily_(self.metal.MTLGPUFamilyMetal3):
                raise RuntimeError(
                    f"{self.model} has no Metal 3, which needs a recent GPU and macOS 13 or later"
                )

    def calls(self) -> Any:
        """A context for calls that make objects. Python has no run loop to release them."""
        fork_guard.check()
        return self.objc.autorelease_pool()
