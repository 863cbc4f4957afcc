"""Keeping a model and torch's global state whole when another thread, or Ctrl-C, cuts in."""

import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, TypeVar, cast

import torch
from torch import nn

from gaugelib.networks.snapshots import snapshot

Function = TypeVar("Function", bound=Callable[..., Any])
#: Modes, hooks and seeds are shared, so threads take turns with them.
EXCLUSIVE = threading.RLock()


def interruptible(function: Function) -> Function:
    """Guard a function of a model from Ctrl-C, which may land half-way into or out of a `with`."""

    @wraps(function)
    def guarded(model: Any, *args: Any, **kwargs: Any) -> Any:
        with EXCLUSIVE:
            restore = snapshot(model) if isinstance(model, nn.Module) else lambda: None
            has_grad, state = torch.is_grad_enabled(), torch.get_rng_state()
            modes = torch._C._len_torch_function_stack()
            try:
                with unmasking_interrupts():
                    return function(model, *args, **kwargs)
            except KeyboardInterrupt as interrupt:
                traceback.clear_frames(interrupt.__traceback__)  # this closes open generators
                while torch._C._len_torch_function_stack() > modes:
                    torch._C._pop_torch_function_stack()
                torch.set_grad_enabled(has_grad)
                torch.set_rng_state(state)
                restore()
                raise

    return cast(Function, guarded)


@contextmanager
def unmasking_interrupts() -> Iterator[None]:
    """Raise Ctrl-C itself, in place of an error from the clean-up that it disturbed."""
    earlier = sys.exc_info()[1]
    try:
        yield
    except Exception as error:
        cause = error.__context__
        while cause is not None and cause is not earlier:
            if isinstance(cause, KeyboardInterrupt):
                raise cause from None
            cause = cause.__context__
        raise
