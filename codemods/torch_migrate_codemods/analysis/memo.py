"""Remember a method's answers for as long as its object lives."""

from collections.abc import Callable
from functools import cache, cached_property
from typing import TypeVar, cast

F = TypeVar("F", bound=Callable[..., object])


def memoised(method: F) -> F:
    """Unlike `functools.cache` on a method, this keeps no object alive and shares nothing between objects."""
    return cast(F, cached_property(lambda self: cache(method.__get__(self))))
