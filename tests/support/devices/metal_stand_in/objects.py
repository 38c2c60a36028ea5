"""Metal's side of the stand-in. Where Metal's validation would abort, an assertion fails.

The GPU is as lazy as it may be: it runs a command buffer only once someone waits for it, so a
missing wait gives wrong values. Its addresses are not the CPU's, and new memory is not zero.
"""

import ctypes
import itertools
import struct
import threading
import weakref
from collections import deque
from dataclasses import dataclass, field
from types import SimpleNamespace

import numpy as np

from support.devices.metal_stand_in import compiler
from support.devices.metal_stand_in.metadata import metadata

_core = threading.Lock()  # The dispatcher and the kernels have static variables.


def _constant(name):
    return metadata().constants[name]


class Fault(Exception):
    """What fails a command buffer."""


class NSObject:
    @classmethod
    def alloc(cls):
        return cls()

    def init(self):
        return self


@dataclass
class NSError(NSObject):
    text: str

    def localizedDescription(self):
        return self.text


class _Settings(NSObject):
    def __getattr__(self, name):
        if not name.startswith("set"):
            raise AttributeError(name)
        return lambda value: setattr(self, name.removeprefix("set").rstrip("_"), value)


class MTLCompileOptions(_Settings):
    FastMathEnabled, LanguageVersion = True, 0


class MTLTextureDescriptor(_Settings):
    pass


@dataclass(eq=False)
class MTLDevice(NSObject):
    has_metal_3: bool = True
    filters_f32: bool = True
    flushes_denormals: bool = False
    capacity: int = 2**34
    largest_buffer: int = 2**33
    most_threads: int = 1024
    sources: list = field(default_factory=list)  # All that it has compiled.
    resources: weakref.WeakSet = field(default_factory=weakref.WeakSet)
    queues: weakref.WeakSet = field(default_factory=weakref.WeakSet)
    before_running: object = lambda: None  # Called for each command buffer. It may raise `Fault`.

    def __post_init__(self):
        self.addresses = itertools.count(2**60, 2**36)

    @property
    def used(self):
        return sum(resource.memory.nbytes for resource in list(self.resources))

    @property
    def backlog(self):
        return sum(len(queue.committed) for queue in self.queues)

    def name(self):
        return "Stand-in for an Apple GPU"

    def registryID(self):
        return id(self)

    def supportsFamily_(self, family):
        return self.has_metal_3 and family == _constant("MTLGPUFamilyMetal3")

    def supports32BitFloatFiltering(self):
        return self.filters_f32

    def maxBufferLength(self):
        return self.largest_buffer

    def recommendedMaxWorkingSetSize(self):
        return self.capacity

    def newCommandQueueWithMaxCommandBufferCount_(self, count):
        return MTLCommandQueue(self, count)

    def newBufferWithLength_options_(self, length, options):
        assert 0 < length <= self.largest_buffer
        if self.used + length > self.capacity:
            return None
        memory = np.empty(length, np.uint8)
        memory[: 2**16] = 0xA5
        return MTLBuffer(self, memory, next(self.addresses), storage_mode=options >> 4 & 15)

    def newTextureWithDescriptor_(self, layout):
        assert layout.TextureType == _constant("MTLTextureType3D")
        assert layout.PixelFormat == _constant("MTLPixelFormatR32Float") and self.filters_f32
        assert layout.Usage & _constant("MTLTextureUsageShaderRead")
        extents = layout.Width, layout.Height, layout.Depth
        assert all(1 <= extent <= 2048 for extent in extents)
        return (
            None if self.used + 4 * np.prod(extents) > self.capacity else MTLTexture(self, extents)
        )

    def newLibraryWithSource_options_error_(self, source, options, error):
        assert not options.FastMathEnabled
        assert options.LanguageVersion >= _constant("MTLLanguageVersion3_0")
        self.sources.append(source)
        try:
            return MTLLibrary(compiler.build(source)), NSError("warning: unused function")
        except compiler.CompileError as refusal:
            return None, NSError(str(refusal))

    def newComputePipelineStateWithFunction_error_(self, function, error):
        if function.kernel.shared_bytes > 32768:
            return None, NSError("too much threadgroup memory")
        return MTLComputePipelineState(function.kernel, self.most_threads), None


class MTLBuffer(NSObject):
    def __init__(self, gpu, memory, address, storage_mode=0):
        self.gpu, self.memory, self.address, self.storage_mode = gpu, memory, address, storage_mode
        gpu.resources.add(self)

    def from_byte(self, start):
        """Another buffer over the same memory, as a heap's aliases are."""
        return MTLBuffer(self.gpu, self.memory[start:], self.address + start)

    def device(self):
        return self.gpu

    def gpuAddress(self):
        return self.address

    def length(self):
        return self.memory.nbytes

    def storageMode(self):
        return self.storage_mode

    def contents(self):
        assert self.storage_mode == _constant("MTLStorageModeShared")
        start = self.memory.ctypes.data  # The result does not keep the memory alive.
        return SimpleNamespace(as_buffer=lambda count: (ctypes.c_uint8 * count).from_address(start))


class MTLTexture(NSObject):
    def __init__(self, gpu, extents):
        self.extents, self.memory = extents, np.full(extents[::-1], np.nan, np.float32)
        self.image = np.array([*extents, self.memory.ctypes.data], np.int64)
        gpu.resources.add(self)

    def gpuResourceID(self):
        return SimpleNamespace(_impl=self.image.ctypes.data)


@dataclass
class MTLLibrary(NSObject):
    kernels: dict

    def newFunctionWithName_(self, name):
        return MTLFunction(self.kernels[name]) if name in self.kernels else None


@dataclass
class MTLFunction(NSObject):
    kernel: compiler.Kernel


@dataclass
class MTLComputePipelineState(NSObject):
    kernel: compiler.Kernel
    most_threads: int

    def maxTotalThreadsPerThreadgroup(self):
        return self.most_threads


class MTLCommandQueue(NSObject):
    def __init__(self, gpu, most_in_flight):
        self.gpu, self._most_in_flight = gpu, most_in_flight
        self.committed, self._running = deque(), threading.Lock()
        gpu.queues.add(self)

    def commandBuffer(self):
        if len(self.committed) >= self._most_in_flight:
            self.run_until(self.committed[0])
        return MTLCommandBuffer(self)

    def run_until(self, last):
        with self._running:
            while last.state == "Committed":
                self.committed[0].run()
                self.committed.popleft()


class MTLCommandBuffer(NSObject):
    is_autoreleased = True

    def __init__(self, queue):
        self.queue, self.commands = queue, []
        self.state, self.is_encoding, self._error = "NotEnqueued", False, None

    def _encoder(self, kind):
        assert self.state == "NotEnqueued" and not self.is_encoding
        self.is_encoding = True
        return kind(self)

    def computeCommandEncoder(self):
        return self._encoder(MTLComputeCommandEncoder)

    def blitCommandEncoder(self):
        return self._encoder(MTLBlitCommandEncoder)

    def commit(self):
        assert self.state == "NotEnqueued" and not self.is_encoding
        self.state = "Committed"
        self.queue.committed.append(self)

    def waitUntilCompleted(self):
        assert self.state != "NotEnqueued", "this would wait for ever"
        self.queue.run_until(self)

    def run(self):
        try:
            self.queue.gpu.before_running()
            for command in self.commands:
                command()
        except Fault as fault:
            self._error = NSError(str(fault))
        self.commands, self.state = [], "Error" if self._error else "Completed"

    def status(self):
        return _constant(f"MTLCommandBufferStatus{self.state}")

    def error(self):
        return self._error


class _Encoder(NSObject):
    is_autoreleased = True

    def __init__(self, owner):
        self._owner = owner

    def _add(self, command):
        assert self._owner.is_encoding
        self._owner.commands.append(command)

    def endEncoding(self):
        assert self._owner.is_encoding
        self._owner.is_encoding = False


def _words(buffer, start, size):
    assert size and start % 4 == size % 4 == 0 and start + size <= buffer.length()
    return buffer.memory[start : start + size]


class MTLBlitCommandEncoder(_Encoder):
    def fillBuffer_range_value_(self, buffer, part, value):
        assert value >= 0, "Metal takes an unsigned char"
        target = _words(buffer, *part)
        self._add(lambda: target.fill(value))

    def copyFromBuffer_sourceOffset_toBuffer_destinationOffset_size_(self, a, start, b, to, size):
        source, target = _words(a, start, size), _words(b, to, size)
        self._add(lambda: np.copyto(target, source))

    def _copy_to_texture(self, buffer, start, row, image, extents, texture, part, level, origin):
        assert (part, level, origin, extents) == (0, 0, (0, 0, 0), texture.extents)
        assert row >= 4 * extents[0] and image >= row * extents[1]
        source = np.ndarray(extents[::-1], np.float32, buffer.memory, start, (image, row, 4))
        self._add(lambda: np.copyto(texture.memory, source))

    copyFromBuffer_sourceOffset_sourceBytesPerRow_sourceBytesPerImage_sourceSize_toTexture_destinationSlice_destinationLevel_destinationOrigin_ = _copy_to_texture  # noqa: E501


class MTLComputeCommandEncoder(_Encoder):
    def __init__(self, owner):
        super().__init__(owner)
        self._usages, self._pipeline, self._arguments = [], None, None

    def useResource_usage_(self, resource, usage):
        self._usages.append((weakref.ref(resource), usage))  # It is not retained.

    def setComputePipelineState_(self, pipeline):
        self._pipeline = pipeline

    def setBytes_length_atIndex_(self, data, length, index):
        assert 0 < length == len(data) <= 4096 and index == 0
        self._arguments = data

    def setBuffer_offset_atIndex_(self, buffer, start, index):
        assert index == 0
        self._arguments = buffer.memory[start:]

    def dispatchThreadgroups_threadsPerThreadgroup_(self, groups, threads):
        assert groups[1:] == threads[1:] == (1, 1)
        assert 0 < groups[0] < 2**32 and 0 < threads[0] <= self._pipeline.most_threads
        kernel, arguments, usages = self._pipeline.kernel, self._arguments, self._usages[:]
        assert len(arguments) >= kernel.argument_bytes
        flushes = self._owner.queue.gpu.flushes_denormals

        def run():
            resident = [(reference(), usage) for reference, usage in usages]
            if any(resource is None for resource, _ in resident):
                raise Fault("a resource was freed while in use")
            words = _for_the_cpu(kernel, bytes(arguments), resident)
            with _core:
                if not compiler.dispatcher()(kernel.address, words, groups[0], threads[0], flushes):
                    raise Fault("some threads missed a barrier")

        self._add(run)


def _for_the_cpu(kernel, arguments, resident):
    """The argument buffer with host addresses. All that it refers to must have been declared."""
    words = list(struct.unpack(f"={len(arguments) // 8}Q", arguments))
    read, write = _constant("MTLResourceUsageRead"), _constant("MTLResourceUsageWrite")
    for position, member in enumerate(kernel.members):
        word = words[position]
        if "texture3d" in member:
            if not any(
                isinstance(r, MTLTexture) and r.gpuResourceID()._impl == word for r, _ in resident
            ):
                raise Fault(f"{member.strip()} is not resident")
        elif "*" in member:
            needs = read if "const " in member else read | write
            holders = [
                buffer
                for buffer, usage in resident
                if isinstance(buffer, MTLBuffer) and usage & needs == needs
                if 0 <= word - buffer.address < buffer.length()
            ]
            if not holders:
                raise Fault(f"{member.strip()} is not resident for this use")
            words[position] += holders[0].memory.ctypes.data - holders[0].address
    return struct.pack(f"={len(words)}Q", *words)
