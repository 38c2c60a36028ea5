"""The private intrinsics behind the GPU's sort and histogram, and its reductions of many groups."""

from dataclasses import replace

import numpy as np
import pytest
from support.algorithms import around, assert_same, random_values
from support.engines import DEVICE

import tack
from tack.backends.cpu.backend import CpuBackend
from tack.backends.interpreter import InterpreterBackend
from tack.frontend.intrinsics import popcount
from tack.frontend.primitives import ballot, shared_add, shuffle
from tack.runtime.dispatch import backend_of


@tack.kernel
def exchange(x, votes, ones, moved):
    for i in range(len(x)):
        votes[i] = ballot(x[i] > 0)
        ones[i] = popcount(votes[i])
        moved[i] = shuffle(shuffle(x[i], 31 - tack.thread_id() % 32), x[i] & 31)


@tack.kernel
def take_tickets(x, tickets):
    for i in range(len(x)):
        taken = tack.shared(tack.i32, 256)
        taken[tack.thread_id()] = 0
        tack.barrier()
        tickets[i] = shared_add(taken, x[i], 1)


@pytest.fixture
def subgroups(engine):
    if not backend_of(None).supports_subgroups:
        pytest.skip(f"the {engine} engine has no subgroups")


def exchanged(host):
    outputs = [tack.zeros(len(host), type) for type in (tack.u32, tack.i32, tack.i32)]
    exchange(tack.array(host), *outputs)
    return outputs


def test_subgroups_vote_and_exchange(subgroups):
    host = random_values("int32", 512)
    votes, ones, moved = exchanged(host)
    rows = host.reshape(-1, 32)
    assert_same(votes, np.packbits(rows > 0, axis=1, bitorder="little").view("u4").repeat(32))
    assert_same(ones, (rows > 0).sum(axis=1, dtype="i4").repeat(32))
    assert_same(moved, np.take_along_axis(rows[:, ::-1], rows & 31, axis=1).ravel())


def test_a_shared_atomic_gives_each_old_value_once_in_each_workgroup(engine):
    host, tickets = np.arange(512, dtype=np.int32) % 2, tack.zeros(512, tack.i32)
    take_tickets(tack.array(host), tickets)
    assert (np.sort(tickets.numpy().reshape(2, 128, 2), axis=1) == np.arange(128)[:, None]).all()


def test_every_iteration_must_take_part(subgroups):
    @tack.kernel
    def some_vote(x):
        for i in range(len(x)):
            if x[i]:
                x[i] = ballot(1)

    with pytest.raises(ValueError, match="not uniform"):
        some_vote(tack.zeros(256, tack.u32))
    with pytest.raises(ValueError, match="multiple of 256"):
        exchanged(np.zeros(100, np.int32))


def test_a_device_that_does_not_declare_them_refuses_them():
    class Plain(InterpreterBackend):
        code_key = "plain"
        supports_subgroups = supports_shared_atomics = False

    with tack.Device(Plain()):
        with pytest.raises(RuntimeError, match="does not support subgroups"):
            exchanged(np.zeros(256, np.int32))
        with pytest.raises(RuntimeError, match="does not support atomics on shared arrays"):
            take_tickets(tack.zeros(256, tack.i32), tack.zeros(256, tack.i32))


@tack.kernel
def summarize(x, n, out):
    total, least = tack.i64(0), x[0]
    for i in range(n):
        total += x[i]
        least = min(least, x[i])
    out[0], out[1] = total, least


class GroupedAsOnAGpu(CpuBackend):
    target = replace(CpuBackend.target, reduction_group_size=256)

    def __init__(self):
        super().__init__()
        self.code_key = ("grouped", self.code_key)


def test_reductions_on_both_sides_of_a_second_stage():
    with tack.Device(GroupedAsOnAGpu()) if DEVICE == "cpu" else tack.device(DEVICE):
        host, out = random_values("int32", 10**6), tack.zeros(2, tack.i64)
        for n in (1, *around(64 * 256, 1024 * 256), 10**6) * 2:  # Until the native path takes over.
            summarize(tack.array(host), n, out)
            assert out.numpy().tolist() == [host[:n].sum(dtype=np.int64), host[:n].min()]
