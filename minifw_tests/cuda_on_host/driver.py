"""Replaces the CUDA runtime and driver under CuPy with host memory, and counts what it does."""

import ctypes
import dataclasses
import itertools
import threading
from contextlib import contextmanager

from cupy_backends.cuda.api import driver, runtime

from minifw_tests.cuda_on_host import rules

DEVICE_COUNT = 2
TOTAL_MEMORY = 8 << 30
# By `cudaDeviceAttr`: the most threads in a block, a warp's size, the major compute capability.
ATTRIBUTES = {1: 1024, 10: 32, 75: 9}
PROPERTIES = {"name": b"Simulated GPU", "warpSize": 32, "major": 9, "minor": 0}
PROPERTIES |= {"totalGlobalMem": 1 << 32, "multiProcessorCount": 2}


@dataclasses.dataclass
class Activity:
    """What the simulated GPUs did."""

    launches: list = dataclasses.field(default_factory=list)  # the names of kernels and GEMMs
    copies_to_host: int = 0
    copies_to_device: int = 0


_watchers = []
# Each launch takes a millisecond by the clock that events read.
_clock, _marks = [0], {}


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

libraries = [None]  # the compiled modules; CuPy's handle for one is its position
_kernels = [None]
_launching = threading.Lock()  # there is one set of fibers
_handles = {0: None}  # the GPU of each stream and event; 0 is the current GPU's default stream


@contextmanager
def threads_reversed():
    """A block in which a kernel's blocks and threads run last to first, as they are free to."""
    flag = ctypes.c_bool.in_dll(_libc, "runs_backward")
    flag.value = True
    try:
        yield
    finally:
        flag.value = False


def _allocate(size, device):
    address = _libc.aligned_alloc(512, (size // 512 + 1) * 512)
    ctypes.memset(address, 0xFF, size)  # NaN, so that reading uninitialised memory shows
    rules.note_allocation(address, size, device)
    return address


def _free(address, *_, note_release=rules.note_release, free=_libc.free):
    # It is also called while the interpreter shuts down, when this module's globals are gone.
    note_release(address)
    free(address)


def new_handle(*_):
    """A stream, an event or a library's handle, which belongs to the current GPU."""
    rules.bind_context()
    _handles[handle := len(_handles)] = rules.thread.device
    return handle


def require_own(call, handles, *addresses):
    """The handles and the memory have to be the current GPU's."""
    rules.require_current(f"{call}: a stream, event or handle", *map(_handles.get, handles))
    rules.require_own_memory(call, *addresses)


def _copy(target, source, size, kind, *_):
    """A copy between two GPUs on the default stream waits for both."""
    owners = {rules.owner(target), rules.owner(source)}
    if None in owners or rules.thread.device not in owners:
        rules.require_own_memory("memcpy", target, source)
    rules.require(abs(target - source) >= size, "memcpy: the source and the target overlap")
    for activity in _watchers:
        activity.copies_to_host += kind == runtime.memcpyDeviceToHost
        activity.copies_to_device += kind == runtime.memcpyHostToDevice
    ctypes.memmove(target, source, size)


def _copy_async(target, source, size, kind, stream, *_):
    require_own("memcpyAsync", [stream], target, source)
    _copy(target, source, size, kind)


def _copy_between(target, _target_device, source, _source_device, size, *_):
    _copy(target, source, size, runtime.memcpyDeviceToDevice)


def _copy_between_async(target, _target_device, source, _source_device, size, stream, *_):
    _copy_async(target, source, size, runtime.memcpyDeviceToDevice, stream)


def _fill(address, value, size, *_):
    rules.require_own_memory("memset", address)
    ctypes.memset(address, value, size)


def _set_device(device, *_):
    rules.thread.device = device
    rules.bind_context()


def _record_event(event, stream, *_):
    require_own("eventRecord", [event, stream])
    _marks[event] = _clock[0]


def _pointer_attributes(address, *_):
    device = rules.owner(address)
    return runtime.PointerAttributes(
        -1 if device is None else device, address, 0, runtime.memoryTypeDevice
    )


def _memory_info(*_):
    own = (size for size, device in rules.allocations.values() if device == rules.thread.device)
    return TOTAL_MEMORY - sum(own), TOTAL_MEMORY


def _get_function(module, name, *_):
    launch, sizes = (getattr(libraries[module], f"{part}_{name}") for part in ("launch", "sizes"))
    sizes.restype = ctypes.POINTER(ctypes.c_size_t)
    # A pointer is an argument of its own, or the first field of one.
    wide = [k for k, size in enumerate(itertools.takewhile(bool, sizes())) if size >= 8]
    _kernels.append((name, launch, wide, rules.thread.device))
    return len(_kernels) - 1


def _launch(kernel, *arguments):
    name, function, wide, device = _kernels[kernel]
    *_, stream, parameters = arguments[:9]
    words = ctypes.cast(parameters, ctypes.POINTER(ctypes.POINTER(ctypes.c_size_t)))
    rules.require_current(f"the kernel {name}", device)
    require_own(name, [stream], *(words[k][0] for k in wide))
    note_launch(name)
    with _launching:
        function((ctypes.c_uint * 6)(*arguments[:6]), ctypes.c_void_p(parameters))


def _returning(value):
    return lambda *_: value


_WITHOUT_EFFECT = """_ensure_context deviceSynchronize eventDestroy eventSynchronize
    streamDestroy streamSynchronize streamWaitEvent""".split()  # noqa: SIM905
_RUNTIME = dict.fromkeys(_WITHOUT_EFFECT, _returning(None)) | {
    "deviceCanAccessPeer": _returning(0),
    "deviceGetPCIBusId": lambda device, *_: f"0000:0{device}:00.0",
    "deviceGetAttribute": lambda attribute, *_: ATTRIBUTES.get(attribute, 0),
    "driverGetVersion": _returning(13000),
    "eventCreateWithFlags": new_handle,
    "eventElapsedTime": lambda start, end, *_: float(_marks[end] - _marks[start]),
    "eventRecord": _record_event,
    "eventQuery": _returning(0),
    "free": _free,
    "freeHost": _free,
    "getDevice": lambda *_: rules.thread.device,
    "getDeviceCount": _returning(DEVICE_COUNT),
    "getDeviceProperties": _returning(PROPERTIES),
    "hostAlloc": lambda size, *_: _allocate(size, None),
    "malloc": lambda size, *_: _allocate(size, rules.thread.device),
    "memGetInfo": _memory_info,
    "memcpy": _copy,
    "memcpyAsync": _copy_async,
    "memcpyPeer": _copy_between,
    "memcpyPeerAsync": _copy_between_async,
    "memset": _fill,
    "memsetAsync": _fill,
    "pointerGetAttributes": _pointer_attributes,
    "pointerGetMemoryType": _returning(0),
    "runtimeGetVersion": _returning(13000),
    "setDevice": _set_device,
    "streamCreateWithFlags": new_handle,
    "streamCreateWithPriority": new_handle,
    "streamIsCapturing": _returning(0),
}
_DRIVER = {
    "ctxGetCurrent": lambda *_: int(rules.thread.has_context),
    "launchKernel": _launch,
    "moduleGetFunction": _get_function,
    "moduleLoadData": lambda handle, *_: int(handle),
    "moduleUnload": _returning(None),
}
# The calls that make no context on the current GPU, and those that CuPy's destructors make.
_WITHOUT_CONTEXT = """ctxGetCurrent deviceCanAccessPeer deviceGetAttribute deviceGetPCIBusId
    driverGetVersion getDevice getDeviceCount getDeviceProperties pointerGetAttributes
    pointerGetMemoryType runtimeGetVersion setDevice""".split()  # noqa: SIM905
_OF_DESTRUCTORS = ("eventDestroy", "free", "freeHost", "moduleUnload", "streamDestroy")


def _by_the_rules(name, function):
    def call(*arguments):
        if not name.endswith("GetVersion"):
            rules.initialise(name)
        if name not in _WITHOUT_CONTEXT:
            rules.bind_context()
        return function(*arguments)

    return function if name in _OF_DESTRUCTORS else call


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
            _replace(module, name, _by_the_rules(name, function))
