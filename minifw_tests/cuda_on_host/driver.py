"""Replaces the CUDA runtime and driver under CuPy with host memory, and counts what it does."""

import ctypes
import dataclasses
import itertools
import threading
from contextlib import contextmanager

from cupy_backends.cuda.api import driver, runtime

DEVICE_COUNT = 2
TOTAL_MEMORY = 8 << 30
# By `cudaDeviceAttr`: the most threads in a block, a warp's size, the major compute capability.
ATTRIBUTES = {1: 1024, 10: 32, 75: 9}


@dataclasses.dataclass
class Activity:
    """What the simulated GPUs did."""

    launches: list = dataclasses.field(default_factory=list)  # the names of kernels and GEMMs
    copies_to_host: int = 0
    copies_to_device: int = 0


_watchers = []
# Each launch takes a millisecond by the clock that events read.
_clock, _marks, _event_handles = [0], {}, itertools.count(1)


@contextmanager
def watch():
    """Gives the `Activity` of a block."""
    _watchers.append(Activity())
    try:
        yield _watchers[-1]
    finally:
        _watchers.pop()


def note_launch(name):
    _clock[0] += 1
    for activity in _watchers:
        activity.launches.append(name)


_libc = ctypes.CDLL(None)
_libc.aligned_alloc.restype = ctypes.c_void_p
_libc.aligned_alloc.argtypes = [ctypes.c_size_t, ctypes.c_size_t]
_libc.free.argtypes = [ctypes.c_void_p]
_current = threading.local()
_allocations = {}  # address: (size, device)

libraries = [None]  # the compiled modules; CuPy's handle for one is its position
_kernels = [None]
_launching = threading.Lock()  # there is one set of fibers


def _allocate(size, *_):
    address = _libc.aligned_alloc(512, (size // 512 + 1) * 512)
    ctypes.memset(address, 0xFF, size)  # NaN, so that reading uninitialised memory shows
    _allocations[address] = size, _get_device()
    return address


def _free(address, *_, allocations=_allocations, free=_libc.free):
    # It is also called while the interpreter shuts down, when this module's globals are gone.
    allocations.pop(address, None)
    free(address)


def _copy(target, source, size, kind, *_):
    for activity in _watchers:
        activity.copies_to_host += kind == runtime.memcpyDeviceToHost
        activity.copies_to_device += kind == runtime.memcpyHostToDevice
    ctypes.memmove(target, source, size)


def _copy_between(target, _target_device, source, _source_device, size, *_):
    ctypes.memmove(target, source, size)


def _fill(address, value, size, *_):
    ctypes.memset(address, value, size)


def _get_device(*_):
    return getattr(_current, "device", 0)


def _set_device(device, *_):
    _current.device = device


def _pointer_attributes(address, *_):
    owners = (d for start, (size, d) in _allocations.items() if start <= address <= start + size)
    return runtime.PointerAttributes(next(owners, -1), address, 0, runtime.memoryTypeDevice)


def _memory_info(*_):
    used = sum(size for size, device in _allocations.values() if device == _get_device())
    return TOTAL_MEMORY - used, TOTAL_MEMORY


def _get_function(module, name, *_):
    _kernels.append((name, getattr(libraries[module], f"launch_{name}")))
    return len(_kernels) - 1


def _launch(kernel, *arguments):
    name, function = _kernels[kernel]
    note_launch(name)
    with _launching:
        function((ctypes.c_uint * 6)(*arguments[:6]), ctypes.c_void_p(arguments[8]))


def _returning(value):
    return lambda *_: value


_WITHOUT_EFFECT = """_ensure_context deviceSynchronize eventDestroy eventSynchronize
    streamDestroy streamSynchronize streamWaitEvent""".split()  # noqa: SIM905
_RUNTIME = dict.fromkeys(_WITHOUT_EFFECT, _returning(None)) | {
    "deviceCanAccessPeer": _returning(0),
    "deviceGetPCIBusId": lambda device, *_: f"0000:0{device}:00.0",
    "deviceGetAttribute": lambda attribute, *_: ATTRIBUTES.get(attribute, 0),
    "driverGetVersion": _returning(13000),
    "eventCreateWithFlags": lambda *_: next(_event_handles),
    "eventElapsedTime": lambda start, end, *_: float(_marks[end] - _marks[start]),
    "eventRecord": lambda event, *_: _marks.update({event: _clock[0]}),
    "eventQuery": _returning(0),
    "free": _free,
    "freeHost": _free,
    "getDevice": _get_device,
    "getDeviceCount": _returning(DEVICE_COUNT),
    "getDeviceProperties": _returning({"name": b"Simulated GPU", "warpSize": 32}),
    "hostAlloc": _allocate,
    "malloc": _allocate,
    "memGetInfo": _memory_info,
    "memcpy": _copy,
    "memcpyAsync": _copy,
    "memcpyPeer": _copy_between,
    "memcpyPeerAsync": _copy_between,
    "memset": _fill,
    "memsetAsync": _fill,
    "pointerGetAttributes": _pointer_attributes,
    "pointerGetMemoryType": _returning(0),
    "runtimeGetVersion": _returning(13000),
    "setDevice": _set_device,
    "streamCreateWithFlags": _returning(1),
    "streamCreateWithPriority": _returning(1),
    "streamIsCapturing": _returning(0),
}
_DRIVER = {
    "ctxGetCurrent": _returning(1),
    "launchKernel": _launch,
    "moduleGetFunction": _get_function,
    "moduleLoadData": lambda handle, *_: int(handle),
    "moduleUnload": _returning(None),
}


def _c_type(declaration):
    declaration = declaration.strip()
    if declaration.startswith(("PyObject", "struct __pyx_obj")):
        return ctypes.py_object
    if declaration in ("unsigned int", "float"):
        return ctypes.c_float if declaration == "float" else ctypes.c_uint
    return ctypes.c_int if declaration.split()[0] == "int" else ctypes.c_ssize_t


def _replace(module, name, function):
    """Cython modules call each other through capsules, which are named by their C signatures."""
    api = ctypes.pythonapi
    get_name = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object)(("PyCapsule_GetName", api))
    make = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)(("PyCapsule_New", api))
    signature = get_name(module.__pyx_capi__[name])
    result, parameters = ctypes.string_at(signature).decode().rstrip(")").split("(", 1)
    types = [_c_type(parameter) for parameter in parameters.split(",") if parameter != "void"]
    callback = ctypes.CFUNCTYPE(_c_type(result), *types)(function)
    api.Py_IncRef(ctypes.py_object(callback))  # CuPy's destructors call it until the very end
    module.__pyx_capi__[name] = make(ctypes.cast(callback, ctypes.c_void_p), signature, None)
    setattr(module, name, function)


def install():
    for module, functions in ((runtime, _RUNTIME), (driver, _DRIVER)):
        for name, function in functions.items():
            _replace(module, name, function)
