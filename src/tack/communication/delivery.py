"""Carrying messages of arrays to their blocks, when nobody knows beforehand what will come."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tack.communication.wire import DATA_TAG, Port, port_of, wait_for
from tack.communication.world import World
from tack.lang.internal import Device
from tack.lang.ndarray import Array, allocate

# Inside Tack a name is any small value, and a NumPy array arrives as a NumPy array.
Message: TypeAlias = dict[Any, Any]


class Letter(NamedTuple):
    source: int
    destination: int
    message: Message


def deliver(
    world: World,
    write: Callable[[], Iterable[tuple[int, Letter]]],
    device_of: Callable[[int], Device],
) -> list[Letter]:
    """The letters for this rank, by ascending rank of origin, and then in the order written.

    `write` gives each letter with the rank that it is for. If it raises, every rank does.
    """
    kept: list[Letter] = []
    sent: list[tuple[int, Port]] = []
    received: list[tuple[int, Port]] = []

    def announce() -> dict[int, list[Letter]]:
        notes: defaultdict[int, list[Letter]] = defaultdict(list, {world.rank: []})
        for rank, letter in write():
            if rank == world.rank:
                kept.append(_moved(letter, device_of(letter.destination)))
                continue
            forms = {name: (each.shape, each.dtype) for name, each in letter.message.items()}
            notes[rank].append(letter._replace(message=forms))
            sent.extend(ports(rank, letter))
        for _, port in sent:
            port.flush()
        return notes

    def make_room() -> list[Letter]:
        letters = []
        for rank, announced in notes.items():
            letters += kept if rank == world.rank else []
            for each in announced:
                letters.append(_allocated(each, device_of(each.destination)))
                received.extend(ports(rank, letters[-1]))
        for _, port in received:
            port.reserve()
        return letters

    def ports(rank: int, letter: Letter) -> list[tuple[int, Port]]:
        arrays = letter.message.values()
        return [(rank, port_of(each, gpu_aware=world._gpu_aware)) for each in arrays]

    notes = world._deal(announce)
    letters = world._agree(make_room)
    incoming = [(piece, rank) for rank, port in received for piece in port.pieces()]
    outgoing = [(piece, rank) for rank, port in sent for piece in port.pieces()]
    requests = [world._comm.Irecv(piece, rank, DATA_TAG) for piece, rank in incoming]
    requests += [world._comm.Isend(piece, rank, DATA_TAG) for piece, rank in outgoing]
    wait_for(requests)
    for _, port in received:
        port.commit()
    return letters


def _moved(letter: Letter, device: Device) -> Letter:
    message = {
        name: each.to_device(device) if isinstance(each, Array) else each
        for name, each in letter.message.items()
    }
    return Letter(letter.source, letter.destination, message)


def _allocated(announced: Letter, device: Device) -> Letter:
    message = {
        name: np.empty(shape, dtype)
        if isinstance(dtype, np.dtype)
        else allocate(shape, dtype, device, "aos")
        for name, (shape, dtype) in announced.message.items()
    }
    return announced._replace(message=message)
