"""Whether PyTorch is tracking a call: for derivatives, in a dispatch mode, or to compile it.

A kernel reads and writes memory behind PyTorch's back, so such a call goes through `derivatives`.
That imports PyTorch, which a program with a tensor has done already.
"""

import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from subtile.base.errors import Unsupported
from subtile.runtime.linear.weights import Weight
from subtile.runtime.views import is_torch

Run = Callable[[tuple[Any, ...]], Any]


def is_tracked(values: tuple[Any, ...]) -> bool:
    """`values` are a call's arrays, with x first and w last."""
    torch: Any = sys.modules.get("torch")
    if not isinstance(values[0], getattr(torch, "Tensor", ())):
        return False
    if torch.compiler.is_compiling():
        return True
    state, w = torch._C, values[-1]
    if state.is_grad_enabled() and (
        state._any_requires_grad(*values) or (isinstance(w, Weight) and w.sources)
    ):
        return True
    return bool(is_transformed(torch) or state._len_torch_dispatch_stack() or state._is_tracing())


def is_transformed(torch: Any) -> bool:
    """Tell whether `torch.func` or forward mode is at work."""
    is_forward = torch.autograd.forward_ad._current_level >= 0 and torch._C._is_fwd_grad_enabled()
    return bool(is_forward or torch._C._are_functorch_transforms_active())


def refuse_tracing(torch: Any) -> None:
    """Raise if a trace is being made, which would replay a call as an uninitialised result."""
    if torch._C._is_tracing() or torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.PROXY):
        raise Unsupported("a trace cannot record a library's call; subtile.torch.accelerate gives operators")


def run_tracked(run: Run, arrays: dict[str, Any], *further: Any) -> Any:
    from subtile.runtime.linear.derivatives import library_call

    compiler = sys.modules["torch"].compiler
    call = compiler.disable(library_call) if compiler.is_compiling() else library_call
    return call(run, arrays, *further)


def run_without_derivatives(run: Callable[[], Sequence[Any]], inputs: tuple[Any, ...]) -> Sequence[Any]:
    """Make a tracked call whose new results have no derivatives."""

    def call() -> Sequence[Any]:
        note_written(results := run(), inputs)
        return results

    compiler = sys.modules["torch"].compiler
    results: Sequence[Any] = (compiler.disable(call) if compiler.is_compiling() else call)()
    return results


def note_written(outputs: Iterable[Any], inputs: Iterable[Any] = ()) -> None:
    """Tell PyTorch that a kernel has overwritten these tensors, and that it has no derivative for that."""
    for output in filter(is_torch, (each[-1] if isinstance(each, tuple) else each for each in outputs)):
        torch = sys.modules["torch"]
        refuse_tracing(torch)
        torch.autograd.graph.increment_version(output)
        if sources := [each for each in (output, *inputs) if is_torch(each) and _is_variable(torch, each)]:
            from subtile.runtime.linear.derivatives import refuse_derivatives

            refuse_derivatives(output, sources, "an array that a kernel wrote; use linear, without `out`")


def note_untracked_write(out: Any, x: Any) -> None:
    """Do as `note_written`, sooner. If x is a tensor, `is_tracked` has ruled out all but the version."""
    if is_torch(x) and is_torch(out):
        sys.modules["torch"].autograd.graph.increment_version(out)
    else:
        note_written([out])


def _is_variable(torch: Any, tensor: Any) -> bool:
    has_tangent = torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None
    return has_tangent or (tensor.requires_grad and torch.is_grad_enabled())
