"""The two kinds of entry: a kernel's plan with its IR, and the machine code for that IR.

Machine code is keyed by the IR alone, so an edit that only moves lines around reuses it.
"""

import functools
import json
from collections.abc import Callable, Mapping, Sequence

from tack.runtime.backend import Backend, Executable
from tack.runtime.disk import files, serialize, store
from tack.runtime.disk.fingerprint import Fingerprint
from tack.runtime.disk.settings import settings
from tack.runtime.plan import Plan
from tack.runtime.system import progress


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
    plan.digest, plan.encoded = files.digest(graph), (graph, positions)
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
    return Plan(serialize.decode(*parts[:2]), load_program, files.digest(parts[2]), parts[2:])


def programs_among(entries: Mapping[str, Sequence[bytes]]) -> list[Sequence[bytes]]:
    """Encoded, from entries by their file names."""
    return [parts[2:] for name, parts in entries.items() if name.startswith("ir-") and parts[2:]]


def cached_rows(make: Callable[..., list[list[int]]], *arguments: object) -> list[list[int]]:
    """A library's table, which follows from Tack's source and the `repr` of the arguments alone."""
    key = store.Key.of("runtime", f"{make.__module__} {make.__qualname__}", repr(arguments))
    if (parts := store.read(key)) is None:
        parts = [json.dumps(make(*arguments)).encode()]
        store.write(key, parts)
    rows: list[list[int]] = json.loads(parts[0])
    return rows


def code_key(digest: str | None, target: str | None, is_disjoint: bool) -> store.Key | None:
    """For the code of a plan with that digest, on a back end with that `cache_target`."""
    if digest is None:
        return None
    return store.Key.of("variant", f"{digest} {is_disjoint}", str(target))


def cached_executable(
    plan: Plan, backend: Backend, *, is_disjoint: bool, may_be_draft: bool
) -> Executable:
    """A draft has the same key as the tuned code, which so replaces it."""
    key = code_key(plan.digest, backend.cache_target(), is_disjoint) if store.is_enabled() else None
    artifact = None if key is None else store.read(key)
    if artifact is not None:
        try:
            executable = backend.load(plan, artifact)
        except RuntimeError:  # The driver no longer takes it.
            store.counts["bad"] += 1
        else:
            if may_be_draft or not backend.is_draft(executable):
                store.counts["variant_hit"] += 1
                return executable
    store.counts["variant_miss"] += key is not None
    with progress.shown(plan.outline.name):
        artifact = backend.build_draft(plan, is_disjoint=is_disjoint) if may_be_draft else None
        if artifact is None and key is None:
            return backend.compile(plan, is_disjoint=is_disjoint)
        artifact = artifact or backend.build(plan, is_disjoint=is_disjoint)
    executable = backend.load(plan, artifact)
    store.counts["variant_write"] += key is not None and store.write(key, artifact)
    return executable
