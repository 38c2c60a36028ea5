"""Waiting for devices without blocking an asyncio event loop."""

from collections.abc import Callable
from typing import TypeVar

from tack.runtime.backend import Backend
from tack.runtime.devices import started_backends
from tack.runtime.recording import refuse_wait
from tack.runtime.system.locks import import_late

Result = TypeVar("Result")


async def _in_thread(function: Callable[[], Result]) -> Result:
    # Whoever awaits this has imported asyncio already; `import tack` should not have to.
    result: Result = await import_late("asyncio").to_thread(function)
    return result


async def sync_async() -> None:
    """As `tack.sync`, while the event loop runs on. Later launches are not waited for."""
    refuse_wait()
    markers = [backend.commands.marker() for backend in started_backends()]
    for marker in filter(None, markers):
        await _in_thread(marker)


async def read_async(backend: Backend, read: Callable[[], Result]) -> Result:
    refuse_wait()
    marker = backend.commands.marker()
    if marker is None:
        return read()
    # A transfer that waits in the queue would hold up other threads' launches, so wait first.
    await _in_thread(marker)
    return await _in_thread(read)
