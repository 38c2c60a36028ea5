"""Working out, once, where a plan's elements go and by which buffers.

A *station* is the blocks of one rank that share a device's memory. It has three buffers: elements
that stay there, those that leave, and those that arrive. A *channel* is the stretch of the second
or third that it shares with one other station, and travels as one message.
"""

import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tack.communication.blocks import Blocks
from tack.communication.indices import Pairing
from tack.lang.internal import Device, HostArray
from tack.lang.ndarray import Array

Address: TypeAlias = tuple[int, int]  # Of a station: its rank, and its number there.
Link: TypeAlias = tuple[int, int]  # A source block and a destination block.


class Role(IntEnum):
    STAYING = 0
    LEAVING = 1
    ARRIVING = 2


class Move(NamedTuple):
    """Between a block's array and one of its station's buffers."""

    gid: int
    role: Role
    pairing: Pairing


@dataclass
class Station:
    device: Device
    sizes: list[int] = field(default_factory=lambda: [0] * len(Role))
    packing: list[Move] = field(default_factory=list)
    unpacking: list[Move] = field(default_factory=list)
    leaving: dict[Address, range] = field(default_factory=dict)
    arriving: dict[Address, range] = field(default_factory=dict)


class _Note(NamedTuple):
    """What a rank tells a neighbour of the links between them."""

    sends: dict[Link, int]
    receives: dict[Link, int]
    stations: dict[int, int]
    is_gpu_aware: bool


class Schedule:
    """Making one is collective."""

    def __init__(self, blocks: Blocks, sends: Any, receives: Any) -> None:
        self.blocks = blocks
        self.stations: list[Station] = []
        self.least_sizes: dict[int, int] = {}  # For the array of each block that takes part.
        self.receivers: set[int] = set()
        self._addresses: dict[int, Address] = {}
        self._reads: dict[Link, HostArray] = {}
        self._writes: dict[Link, HostArray] = {}
        notes = blocks.world._deal(lambda: self._announce(sends, receives))
        self._gpu_aware_ranks = {rank for rank, note in notes.items() if note.is_gpu_aware}
        roster = blocks.world._roster

        def lay_out() -> list[int]:
            self._lay_out(notes)
            return roster.held()

        held = blocks.world._gather(lay_out)
        self.number = roster.enrol(self, self.neighbours(), held)
        del self._addresses, self._reads, self._writes

    def _announce(self, sends: Any, receives: Any) -> dict[int, _Note]:
        blocks, is_aware = self.blocks, self.blocks.world._gpu_aware
        notes: defaultdict[int, _Note] = defaultdict(lambda: _Note({}, {}, {}, is_aware))
        numbers: dict[Hashable, int] = {}
        for role, lists in (("sends", sends), ("receives", receives)):
            for gid, by_peer in blocks._entries(lists, role, partial=True).items():
                device = blocks.device(gid)
                number = numbers.setdefault(device._backend.memory_domain, len(numbers))
                if number == len(self.stations):
                    self.stations.append(Station(device))
                for peer, given in blocks._by_peer(gid, by_peer, role).items():
                    indices = _as_indices(blocks, gid, given, f"{role}[{gid}][{peer}]")
                    if not indices.size:
                        continue
                    note = notes[blocks.rank_of(peer)]
                    note.stations[gid] = number
                    self._addresses[gid] = blocks.world.rank, number
                    if role == "sends":
                        self._reads[gid, peer], note.sends[gid, peer] = indices, indices.size
                    else:
                        self._writes[peer, gid], note.receives[peer, gid] = indices, indices.size
        return notes

    def _lay_out(self, notes: dict[int, _Note]) -> None:
        sent = {link: n for note in notes.values() for link, n in note.sends.items()}
        expected = {link: n for note in notes.values() for link, n in note.receives.items()}
        _check_lengths(self.blocks, sent, _sizes(self._writes))
        _check_lengths(self.blocks, _sizes(self._reads), expected)
        for rank, note in notes.items():
            self._addresses |= {gid: (rank, number) for gid, number in note.stations.items()}
        slots = self._assign_slots()
        for gid, links in itertools.groupby(sorted(self._reads), key=lambda link: link[0]):
            self._add_moves(gid, list(links), slots, is_packing=True)
        by_destination = sorted(self._writes, key=lambda link: link[::-1])
        for gid, links in itertools.groupby(by_destination, key=lambda link: link[1]):
            self._add_moves(gid, list(links), slots, is_packing=False)
            self.receivers.add(gid)

    def _assign_slots(self) -> dict[tuple[Link, bool], tuple[Role, int]]:
        """Each link's buffer and offset at its source (True) and at its destination (False)."""
        channels: defaultdict[tuple[Address, Address], list[Link]] = defaultdict(list)
        lengths = _sizes(self._reads | self._writes)
        for link in sorted(lengths):  # Both ends of a channel must arrive at the same order.
            channels[self._addresses[link[0]], self._addresses[link[1]]].append(link)
        slots = {}
        for (origin, target), links in sorted(channels.items()):
            offsets = [0, *itertools.accumulate(lengths[link] for link in links)]
            for (rank, number), is_source in ((origin, True), (target, False)):
                if rank != self.blocks.world.rank:
                    continue
                station = self.stations[number]
                if origin == target:
                    role, start = Role.STAYING, 0
                else:
                    role = Role.LEAVING if is_source else Role.ARRIVING
                    start = station.sizes[role]
                    stretches = station.leaving if is_source else station.arriving
                    stretches[target if is_source else origin] = range(start, start + offsets[-1])
                station.sizes[role] = start + offsets[-1]
                for link, offset in zip(links, offsets, strict=False):
                    slots[link, is_source] = role, start + offset
        return slots

    def _add_moves(
        self,
        gid: int,
        links: list[Link],
        slots: dict[tuple[Link, bool], tuple[Role, int]],
        *,
        is_packing: bool,
    ) -> None:
        """One launch for each buffer, however many neighbours the block has."""
        parts = [(self._reads if is_packing else self._writes)[link] for link in links]
        elements, lengths = np.concatenate(parts), np.array([part.size for part in parts])
        roles, starts = np.array([slots[link, is_packing] for link in links], np.int64).T
        places = np.arange(elements.size) + np.repeat(starts - lengths.cumsum() + lengths, lengths)
        is_used = np.ones(elements.size, bool) if is_packing else _is_last(elements)
        self.least_sizes[gid] = max(self.least_sizes.get(gid, 0), int(elements.max()) + 1)
        station = self.stations[self._addresses[gid][1]]
        moves = station.packing if is_packing else station.unpacking
        for role in map(Role, sorted(set(roles.tolist()))):
            chosen = is_used & np.repeat(roles == role, lengths)
            if chosen.any():
                ends = elements[chosen], places[chosen]
                pairing = Pairing.of(*ends, station.device, is_packing=is_packing)
                moves.append(Move(gid, role, pairing))

    def goes_by_host(self, neighbour: int) -> bool:
        """Whether both this rank and that one are sure to give MPI host memory."""
        return not (self.blocks.world._gpu_aware or neighbour in self._gpu_aware_ranks)

    def bystanders(self) -> list[int]:
        """The ranks that are this one's neighbours only in other plans."""
        return sorted(self.blocks.world._roster.partners.difference(self.neighbours()))

    def neighbours(self) -> list[int]:
        """The other ranks that this one sends to or receives from."""
        addresses: Iterable[Address] = (a for x in self.stations for a in x.leaving | x.arriving)
        return sorted({rank for rank, _ in addresses} - {self.blocks.world.rank})


def _as_indices(blocks: Blocks, gid: int, given: Any, role: str) -> HostArray:
    if isinstance(given, Array):
        given = blocks._array(gid, given, role).numpy()
    indices = np.asarray(given).reshape(-1)
    if indices.size and indices.dtype.kind not in "iu":
        raise TypeError(f"the indices in {role} must be integers, not {indices.dtype}")
    indices = indices.astype(np.int64)
    if indices.size and indices.min() < 0:
        raise ValueError(f"the indices in {role} must be from 0 to 2**63 - 1")
    return indices


def _sizes(indices: dict[Link, HostArray]) -> dict[Link, int]:
    return {link: each.size for link, each in indices.items()}


def _check_lengths(blocks: Blocks, sent: dict[Link, int], expected: dict[Link, int]) -> None:
    if sent != expected:
        link = min(k for k in sent | expected if sent.get(k) != expected.get(k))
        source, destination = (f"block {gid}{blocks._where(gid)}" for gid in link)
        raise ValueError(
            f"{source} sends {sent.get(link, 0)} elements to {destination}, "
            f"which receives {expected.get(link, 0)} from it"
        )


def _is_last(elements: HostArray) -> HostArray:
    """Of several writes to one element only the last is made, so that they cannot race."""
    is_last = np.zeros(elements.size, bool)
    is_last[elements.size - 1 - np.unique(elements[::-1], return_index=True)[1]] = True
    return is_last
