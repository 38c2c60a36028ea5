"""The forms that one kernel has been called in often enough to be worth a table."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tack.runtime.calls.variants import Variants
from tack.runtime.native.argument_guards import Unguardable
from tack.runtime.native.builtin import dispatcher
from tack.runtime.native.call_forms import NativeForm
from tack.runtime.system.locks import compiling

MAX_FORMS = 16


def prepare() -> bool:
    """Gives whether there is a native call path. It takes a moment once, under `compiling()`."""
    return dispatcher() is not None


def with_form(
    forms: list[NativeForm],
    variants: Variants,
    signature: inspect.Signature,
    call: tuple[Sequence[Any], Mapping[str, Any]],
    fallback: Callable[..., Any],
) -> Callable[..., Any] | None:
    """Add the form of `call` to `forms`, and give a builtin for them all. None if it has none."""
    with compiling():
        native = dispatcher()
        if native is None:
            return None
        try:
            form = NativeForm(variants, signature, *call)
        except Unguardable:
            return None
        forms[:] = [form, *(each for each in forms if not each.is_void)][:MAX_FORMS]
        return native.builtin(forms, fallback)
