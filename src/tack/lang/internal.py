"""All that Tack's own libraries may use of the compiler and the runtime.

They import it from here, so the layers below can change without them. `make lint` checks that.
"""

from tack.frontend import intrinsics, primitives
from tack.frontend.intrinsics import *
from tack.frontend.limits import MAX_MATRIX_SIDE
from tack.frontend.primitives import *
from tack.frontend.source.outer import DEVICE_CLASS_MARK
from tack.ir.arithmetic import convert
from tack.ir.diagnostics import Span, missing_member, render
from tack.ir.nodes import SUBGROUP_SIZE, WORKGROUP_SIZE
from tack.ir.types import (
    ARRAY_TYPES,
    SCALAR_TYPES,
    UNSIGNED,
    ScalarType,
    f32,
    f64,
    i8,
    i32,
    i64,
    integer_type_for,
    u8,
    u32,
    u64,
)
from tack.runtime.backend import HOST_MEMORY, Backend
from tack.runtime.buffers import DeviceBuffer, HostArray, HostBuffer
from tack.runtime.calls.unpacking import Arguments
from tack.runtime.devices import Device, device, get_backend, resolve_device
from tack.runtime.disk.entries import cached_rows
from tack.runtime.dlpack.device_types import DeviceType
from tack.runtime.recording import refuse_wait
from tack.runtime.system.locks import import_once
