"""Adding up the ranks' arrays on their GPUs: by NCCL where it serves, and else through the host."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any

from zoo.console import warn
from zoo.device import to_host
from zoo.ranks import Ranks


class GPUSums:
    def __init__(self, ranks: Ranks, device: Any, machine: str) -> None:
        self._device, self._nccl, self._group = device, _library(), None
        cards = ranks.gathered((machine, _card(device)))
        if not all(ranks.gathered(self._nccl is not None)):
            warn("CuPy finds no NCCL, so gradients go through the host. See docs/mpi.md.")
        elif len(set(cards)) < len(cards):
            warn("Some ranks share a GPU, which NCCL forbids, so gradients go through the host.")
        else:
            with device.device:
                name = ranks.on_first(self._nccl.get_unique_id)
                self._group = self._nccl.NcclCommunicator(ranks.size, name, ranks.rank)

    def summed(self, flat: Any, on_host: Callable[[Any], Any]) -> Any:
        """``flat`` is contiguous float32."""
        if self._group is None:
            return self._device.send(on_host(to_host(flat)))
        nccl, place, stream = self._nccl, flat.data.ptr, self._device.xp.cuda.get_current_stream()
        self._group.allReduce(place, place, flat.size, nccl.NCCL_FLOAT32, nccl.NCCL_SUM, stream.ptr)
        return flat


def _card(device: Any) -> Any:
    return device.device.pci_bus_id


def _library() -> Any:
    try:
        nccl = importlib.import_module("cupy.cuda.nccl")
    except ImportError:
        return None
    return nccl if nccl.available else None
