"""The two kinds of entry: a kernel's plan with its IR, and the machine code for that IR.

Machine code is keyed by the IR alone, so an edit that only moves lines around reuses it.
"""

import functools
from collections.abc import Callable, Sequence

from tack.runtime.backend import Backend, Executable
from tack.runtime.disk import files, serialize, store
from tack.runtime.disk.fingerprint import Fingerprint
from tack.runtime.disk.settings import settings
from tack.runtime.plan import Plan


def cached_plan(
    fingerprint: Fingerprint, options: str, scalars: Sequence[int | float], make: Callable[[], Plan]
) -> Plan:
    """`options` has all else that the plan depends on."""
    key = _plan_key(fingerprint, options)
    plan = _read_plan(key)
    if plan is not None:
        # Extents may be compiled in. The first plan has the plain key, and others add theirs to it.
        pinned = {slot: scalars[slot] for slot in plan.outline.pinned}
        if pinned != plan.outline.pinned:
            key = _plan_key(fingerprint, f"{options}{pinned}")
            plan = _read_plan(key)
    if plan is not None:
        store.counts["ir_hit"] += 1
        return plan

    plan = make()
    store.counts["ir_miss"] += 1
    store.counts["ir_stale"] += store.has_other_content(key)
    graph, positions = serialize.encode(plan.program)
    plan.digest = files.digest(graph)
    store.counts["ir_write"] += store.write(
        key, [*serialize.encode(plan.outline), graph, positions]
    )
    return plan


def is_bundled(fingerprint: Fingerprint, options: str) -> bool:
    """Whether the cache is only a bundle, and has this plan."""
    return settings()[1] == "bundle" and store.read(_plan_key(fingerprint, options)) is not None


def _plan_key(fingerprint: Fingerprint, options: str) -> store.Key:
    return store.Key.of("ir", fingerprint.identity + options, fingerprint.content)


def _read_plan(key: store.Key) -> Plan | None:
    parts = store.read(key)
    if parts is None:
        return None
    load_program = functools.partial(serialize.decode, *parts[2:])
    return Plan(serialize.decode(*parts[:2]), load_program, files.digest(parts[2]))


def cached_executable(plan: Plan, backend: Backend, *, is_disjoint: bool) -> Executable:
    if plan.digest is None or not store.is_enabled():
        return backend.compile(plan, is_disjoint=is_disjoint)
    key = store.Key.of("variant", f"{plan.digest} {is_disjoint}", str(backend.cache_target()))
    if (artifact := store.read(key)) is not None:
        try:
            executable = backend.load(plan, artifact)
        except RuntimeError:  # The driver no longer takes it.
            store.counts["bad"] += 1
        else:
            store.counts["variant_hit"] += 1
            return executable
    store.counts["variant_miss"] += 1
    artifact = backend.build(plan, is_disjoint=is_disjoint)
    executable = backend.load(plan, artifact)
    store.counts["variant_write"] += store.write(key, artifact)
    return executable
