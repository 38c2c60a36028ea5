"""Put barriers where paths that may hold a barrier meet again.

PoCL 3.0 copies the code that follows a barrier under a condition, and then may send a whole
workgroup down the first thread's side of a branch in it. With a barrier on both sides of each
such meeting point, there is nothing to copy. `check_barriers` has made sure that every iteration
reaches these points together.
"""

from dataclasses import replace

from tack.ir import nodes as ir
from tack.ir.analysis.workgroups import has_barrier


def fence_joins(program: ir.Program) -> ir.Program:
    launches = [
        replace(launch, loop=replace(launch.loop, body=_closed(launch.loop.body)))
        for launch in program.launches
    ]
    return replace(program, launches=tuple(launches))


def _closed(body: ir.Body) -> ir.Body:
    """A body with a barrier also ends with one."""
    if not has_barrier(body):
        return body
    exit = body[-1:] if isinstance(body[-1], ir.Exit) else ()
    *_, last = fenced = _fenced(body[: len(body) - len(exit)])
    return (*fenced, *([] if isinstance(last, ir.Barrier) else [ir.Barrier(last.span)]), *exit)


def _fenced(body: ir.Body) -> ir.Body:
    statements: list[ir.Statement] = []
    for node in body:
        if isinstance(node, (ir.If, ir.For, ir.Loop, ir.Block)) and has_barrier((node,)):
            statements += [_compound(node), ir.Barrier(node.span)]
        else:
            statements.append(node)
    return tuple(statements)


def _compound(node: ir.If | ir.For | ir.Loop | ir.Block) -> ir.Statement:
    if isinstance(node, ir.If):
        return replace(node, then=_closed(node.then), otherwise=_closed(node.otherwise))
    if isinstance(node, ir.Block):  # After its last barrier, some iterations may leave it early.
        return replace(node, body=_fenced(node.body))
    return replace(node, body=_closed(node.body))
