"""Handing an array's memory to another library, GPU API or process."""

from typing import TYPE_CHECKING, Any

from tack.lang.array_bases.description import ArrayDescription
from tack.lang.elements import DType
from tack.runtime.devices import Device, resolve_device
from tack.runtime.recording import refuse_wait
from tack.runtime.system.locks import LateModule

if TYPE_CHECKING:
    from tack.runtime.dlpack import exporting
    from tack.runtime.exported import ExportedMemory
else:
    exporting = LateModule("tack.runtime.dlpack.exporting")


class ArraySharing(ArrayDescription):
    __slots__ = ()

    if TYPE_CHECKING:

        def _converted(self, dtype: DType, device: Device, layout: str) -> "ArraySharing": ...

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """A DLPack capsule over this memory, with an element's components as the last axes.

        It waits for the device, as later launches on the memory do, so any `stream` is safe. A
        read-only array needs a `max_version` of (1, 0) or more. With `copy=True` the capsule holds
        a writable copy, which `dl_device` may ask to have on the host.
        """
        refuse_wait()
        place = self.__dlpack_device__() if dl_device is None else tuple(dl_device)
        source = self
        if copy:
            host = resolve_device("cpu")
            device = host if place == host._backend.dlpack_device else self._device
            source = self._converted(self.dtype, device, "aos")
        if place != source.__dlpack_device__():
            raise BufferError(
                f"an array on {self._device} cannot be exported to DLPack device {dl_device}: "
                "move it with .to_device() first"
            )
        return exporting.to_capsule(
            source._window(),
            self._spec.element_shape,
            place,
            is_writable=source._writable[0],
            is_copy=bool(copy),
            is_versioned=max_version is not None and max_version[0] >= 1,
        )

    def __dlpack_device__(self) -> tuple[int, int]:
        """DLPack's device type and device number for this memory."""
        return self._device._backend.dlpack_device

    def export_memory(self) -> "ExportedMemory":
        """A handle by which another GPU API or process can import this array's memory.

        An array not made with `exportable=True` first moves to such memory, with its views. One
        that is wrapped, imported or exported by DLPack cannot move: its handle is to a copy, which
        each call brings up to date. A slice or a transpose has no handle of its own.
        """
        refuse_wait()
        if self._is_view:
            raise BufferError("a view has no memory of its own: export its parent, or its .copy()")
        return self._device._backend.export_memory(self._only_buffer())
