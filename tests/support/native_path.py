"""Making a kernel's calls take one path or the other."""

from unittest import mock

from tack.runtime.calls import running


def in_python(kernel):
    """The kernel, on the Python path."""
    return lambda *args, **kwargs: kernel._run(args, kwargs, None)


def go_native(kernel, *args, **kwargs):
    """Give calls like this one a native form. Gives the kernel, made to fail in Python."""
    kernel._run(args, kwargs, None)
    kernel._go_native(args, kwargs)

    def call(*args, **kwargs):
        with mock.patch.object(running, "run", side_effect=AssertionError("it ran in Python")):
            return kernel(*args, **kwargs)

    return call
