"""Remember a method's answers for as long as its object lives."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., object])


class Remembering:
    """The base of compiled classes that have `memoised` methods. Not being compiled, it gives them a `__dict__`."""

    def forget(self) -> None:
        """Free what it holds. It is of no use afterwards."""
        getattr(self, "__dict__", {}).clear()  # A compiled class has none until something is put in.


class _Memoised:
    def __init__(self, method: Any) -> None:
        self._method = method

    def __get__(self, instance: object, _: type) -> object:
        if instance is None:
            return self
        found = cache(self._method.__get__(instance))
        setattr(instance, self._method.__name__, found)
        return found


def memoised(method: F) -> F:
    """Unlike `functools.cache` on a method, this keeps no object alive and shares nothing between objects."""
    return cast(F, _Memoised(method))
