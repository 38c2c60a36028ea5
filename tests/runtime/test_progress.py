"""The note that a terminal shows during a long compilation."""

import io
import os
import sys
import threading

import numpy as np
import pytest

import tack
from tack.runtime.calls import planner
from tack.runtime.system import progress


class Screen(io.StringIO):
    def __init__(self, is_terminal):
        super().__init__()
        self.isatty, self.has_text = lambda: is_terminal, threading.Event()

    def flush(self):
        self.has_text.set()


@pytest.fixture
def clock(monkeypatch):
    """Its one item is the time."""
    now = [100.0]
    monkeypatch.setattr(progress, "monotonic", lambda: now[0])
    monkeypatch.setattr(progress, "_run", progress._Run())
    monkeypatch.setenv("TERM", "xterm")
    return now


def test_a_run_of_compilations_shows_a_note_and_erases_it(clock, monkeypatch):
    monkeypatch.setattr(sys, "stderr", screen := Screen(is_terminal=True))
    for name in ("first", "second"):
        with progress.shown(name):
            clock[0] += 1.5
    assert not screen.getvalue()

    def slowly(*arguments, make_plan=planner.make_plan, **options):
        assert screen.has_text.wait(60)
        return make_plan(*arguments, **options)

    @tack.kernel
    def third(x):
        for i in range(len(x)):
            x[i] = i

    monkeypatch.setattr(planner, "make_plan", slowly)
    third(np.zeros(3))
    text = screen.getvalue()
    assert "compiling third (3 s so far)" in text and text.endswith("\x1b[K")
    assert "\n" not in text and "\r" not in text

    clock[0] += 60  # That run is over.
    with progress.shown("fourth"):
        pass
    assert screen.getvalue() == text


def test_a_job_in_the_shells_background_shows_nothing(clock, monkeypatch):
    monkeypatch.setattr(sys, "stderr", screen := Screen(is_terminal=True))
    screen.fileno, has_asked = lambda: 2, threading.Event()
    monkeypatch.setattr(os, "tcgetpgrp", lambda _: has_asked.set() or os.getpgrp() + 1)
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    with progress.shown("kernel"):
        assert has_asked.wait(60)
    assert not screen.getvalue()


@pytest.mark.parametrize("stream", [Screen(is_terminal=False), None])
def test_nothing_is_shown_without_a_terminal(clock, monkeypatch, stream):
    monkeypatch.setattr(sys, "stderr", stream)
    before = threading.active_count()
    for _ in range(3):
        with progress.shown("kernel"):
            clock[0] += 5
            assert threading.active_count() <= before
    assert stream is None or not stream.getvalue()
