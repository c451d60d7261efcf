"""What `help` shows of a public function."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


def plain_signature(function: Callable[..., Any]) -> inspect.Signature:
    """Without the types, which `help` would spell out over thousands of characters."""
    parameters = inspect.signature(function).parameters.values()
    return inspect.Signature([one.replace(annotation=one.empty) for one in parameters])
