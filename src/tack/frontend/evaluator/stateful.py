"""The rules for objects that kernel code makes and changes, such as a random generator.

Their state is in IR locals. So it lives in registers, and in SIMD code each lane has its own.
"""

from tack.frontend.errors import IN_ORDER, mistyped, unsupported
from tack.frontend.evaluator.context import Context
from tack.frontend.values.kinds import Number, ObjectRef, Stateful, Tensor, Value
from tack.frontend.values.requiring import describe
from tack.frontend.values.tensors import vector


def with_state(cx: Context, model: ObjectRef, state: Tensor) -> Stateful:
    locals = tuple(cx.builder.declare("state", cx.scalars.typed(item)) for item in state.items)
    return Stateful(model.cls, {}, locals, cx.flow.iteration)


def get_state(cx: Context, owner: Value) -> Value:
    if not isinstance(owner, Stateful):
        raise mistyped(f"{describe(owner)} has no state", "call the method on its own object")
    if owner.iteration is not cx.flow.iteration:
        raise unsupported(
            f"this {owner.cls.__name__} is made outside the parallel loop, "
            "so every iteration would start from the same state",
            f"make it inside the loop, from the loop's index; or {IN_ORDER}",
        )
    return vector([Number(cx.builder.read(local)) for local in owner.state])


def set_state(cx: Context, owner: Stateful, state: Tensor) -> None:
    for local, item in zip(owner.state, state.items, strict=True):
        cx.builder.assign(local, cx.scalars.convert(item, local.type))
