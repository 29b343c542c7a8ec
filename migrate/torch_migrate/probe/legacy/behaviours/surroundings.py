"""Loading, and what Python and NumPy had in those days."""

import collections
import collections.abc
import sys
import time
from typing import Any

from torch.utils.data import dataloader

from ...patching import after_import
from ..dispatch import handles, show
from ..releases import until


@until(1, 13)
def loader_next() -> None:
    """A DataLoader's iterator had a `next` method."""
    show(dataloader._BaseDataLoaderIter, "next", lambda iterator: next(iterator))


@until(2, 6)
def load_any_pickle() -> None:
    """`torch.load` read any pickle, and so could run code from the file."""

    @handles("load")
    def load(function: Any, *args: Any, **kwargs: Any) -> Any:
        return function(*args, **{"weights_only": False, **kwargs})


@until(1, 13)
def removed_aliases() -> None:
    """`collections.Mapping`, `time.clock` and `np.float` and their like existed."""
    for name in vars(collections.abc)["__all__"]:
        show(collections, name, getattr(collections.abc, name))
    show(time, "clock", time.process_time)

    def restore_numpy() -> None:
        for kind in (int, float, complex, object, str):
            show(sys.modules["numpy"], kind.__name__, kind)

    after_import("numpy", restore_numpy)
