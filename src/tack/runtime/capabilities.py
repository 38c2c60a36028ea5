"""Refusing a kernel that needs something its device does not declare."""

from tack.ir import nodes as ir
from tack.ir.diagnostics import Diagnostic
from tack.ir.types import boolean
from tack.runtime.backend import Backend
from tack.runtime.plan import Plan


def check_capabilities(plan: Plan, backend: Backend) -> None:
    span = plan.lowered.workgroup_use
    if span is not None and not backend.supports_workgroups:
        raise Diagnostic(
            NotImplementedError,
            span,
            f"the {backend.label} back end does not support workgroup execution",
            "shared arrays, barriers, thread_id and block reductions need a GPU",
        )
    for atomic in plan.atomics.values():
        if atomic.type not in backend.supported_atomic_dtypes:
            names = ", ".join(sorted(type.name for type in backend.supported_atomic_dtypes))
            problem = f"{backend.label} has no atomics on {atomic.type.name}"
            raise Diagnostic(TypeError, atomic.span, problem, f"use an array of {names}")
    supported = backend.supported_dtypes | {boolean}
    for launch in plan.program.launches:
        for node in ir.walk(launch.body):
            for value in ir.operands_of(node):
                if value.type not in supported:
                    problem = f"{backend.label} has no {value.type.name}"
                    raise Diagnostic(TypeError, node.span, problem, "compute in f32")
