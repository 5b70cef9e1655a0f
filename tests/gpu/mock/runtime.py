"""CUDA's runtime: one card, whose memory is the host's. All work is done at once, in order."""

import ctypes

import numpy as np
from cupy_backends.cuda.api import runtime

from gpu.mock import record
from gpu.mock.hooks import always, replace

NAME, MEMORY, CUDA_VERSION = "Mock GPU", 2**33, 13000
_ALIGNMENT = 512
_ATTRIBUTES = {
    1: 1024,  # Threads in a block.
    8: 48 * 1024,  # Shared memory in a block.
    10: 32,  # Threads in a warp.
    16: 40,  # Multiprocessors.
    75: 7,  # The compute capability is 7.5, the oldest that CUDA 13 takes.
    76: 5,
}


class _Memory(dict):
    """Live blocks, by address."""

    def allocate(self, size, flags=0):
        block = np.empty(size + _ALIGNMENT, np.uint8)
        skipped = -block.ctypes.data % _ALIGNMENT
        self[block.ctypes.data + skipped] = block[skipped : skipped + size]
        return block.ctypes.data + skipped

    def free(self, address):
        self.pop(address, None)

    def holds(self, address, size=1):
        return any(at <= address <= at + len(block) - size for at, block in self.items())


on_device, _pinned = _Memory(), _Memory()


def install():
    waits = ["deviceSynchronize", "streamSynchronize", "eventSynchronize"]
    replace(
        runtime,
        **dict.fromkeys(waits, lambda *_: record.stall("a synchronisation")),
        **dict.fromkeys(["_ensure_context", "setDevice", "eventRecord", "eventDestroy"], always()),
        **dict.fromkeys(["getDevice", "streamIsCapturing", "eventQuery"], always(0)),
        **dict.fromkeys(["getDeviceCount", "eventCreate", "eventCreateWithFlags"], always(1)),
        **dict.fromkeys(["driverGetVersion", "runtimeGetVersion"], always(CUDA_VERSION)),
        deviceGetAttribute=lambda attribute, device: _ATTRIBUTES.get(attribute, 0),
        deviceGetPCIBusId=always("0000:00:01.0"),
        getDeviceProperties=always({"name": NAME.encode(), "warpSize": 32}),
        memGetInfo=lambda: (MEMORY - sum(map(len, on_device.values())), MEMORY),
        pointerGetMemoryType=_memory_type,
        malloc=on_device.allocate,
        free=on_device.free,
        hostAlloc=_pinned.allocate,
        freeHost=_pinned.free,
        memcpy=lambda target, source, size, kind: _copy(target, source, size, blocking=True),
        memcpyAsync=lambda target, source, size, kind, stream: _copy(target, source, size),
        memset=_fill,
        memsetAsync=_fill,
    )


def poison_new_arrays():
    """A float that is read before it is written is then NaN, whatever the pool last held there."""
    import cupy

    def allocate(size):
        memory = cupy.get_default_memory_pool().malloc(size)
        ctypes.memset(memory.ptr, 0xFF, size)
        return memory

    cupy.cuda.set_allocator(allocate)


def _memory_type(address):
    if on_device.holds(address):
        return runtime.memoryTypeDevice
    return runtime.memoryTypeHost if _pinned.holds(address) else runtime.memoryTypeUnregistered


def _copy(target, source, size, blocking=False):
    if not on_device.holds(target, size):
        record.stall("a copy to the host")
    elif on_device.holds(source, size):
        record.kernel("copy")
    else:
        record.upload()
        if blocking or not _pinned.holds(source, size):
            record.stall("an upload that blocks, or is not from pinned memory")
    ctypes.memmove(target, source, size)


def _fill(target, value, size, stream=0):
    record.kernel("fill")
    ctypes.memset(target, value, size)
