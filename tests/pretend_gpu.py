"""A stand-in for a GPU: a torch device that computes on the CPU, and refuses what CUDA refuses.

Its tensors are plain `torch.Tensor`s over ordinary memory that is labelled as another device's.
So torch itself refuses to hand them to NumPy, and views, autograd and MONAI work as on a GPU.
Each operation checks its arguments, labels them as the CPU's and runs the CPU's kernel.
Long sums differ from the CPU's in their last bit, as a GPU's do.
"""

import ctypes
from functools import cache, partial, partialmethod

import torch
from torch.utils import backend_registration, dlpack

NAME = "pretend"
_DLPACK_CPU, _DLPACK_OTHER = 1, 12
_CPU_KERNEL = torch.DispatchKeySet(torch.DispatchKey.CPU)

_VIEWS = {
    "as_strided",
    "view",
    "_reshape_alias",
    "unfold",
    "view_as_real",
    "view_as_complex",
    "set_",
}
_WITHOUT_CPU_KERNEL = ("copy_", "convolution", "convolution_backward")
_TAKE_CPU_INDICES = {"index", "index_put_", "_index_put_impl_"}
_TAKE_CPU_SCALARS = {"fill_", "masked_fill_", "index_fill_", "where", *_TAKE_CPU_INDICES}
_REFUSE_CPU_SCALARS = {"clamp", "clamp_"}
_NEED_FLOATS = ("mm", "bmm", "addmm", "baddbmm", "addmv", "dot", "convolution", "max_pool")
_NEED_FLOATS += ("avg_pool", "_adaptive_avg_pool", "upsample_bi", "upsample_linear", "_upsample_bi")
_ADD_IN_ANOTHER_ORDER = {"convolution", "mm", "bmm", "addmm", "addmv", "sum", "cumsum", "_fft_c2r"}

_capsule_address = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Backend(backend_registration._DummyBackendModule):
    """What `torch.cuda` is to CUDA. It is switched off between tests."""

    count = 0

    def is_available(self):
        return self.count > 0

    def device_count(self):
        return self.count

    def get_amp_supported_dtype(self):
        return [torch.float16, torch.bfloat16]

    def get_rng_state(self, device=None):
        return torch.get_rng_state()

    def set_rng_state(self, state, device=None):
        torch.set_rng_state(state)


@cache
def install():
    """Register the device with torch, which cannot be undone, and return its `Backend`."""
    backend = Backend()
    backend_registration._setup_privateuseone_for_python_backend(NAME, backend)
    backend.kernels = torch.library.Library("aten", "IMPL")
    names = torch._C._dispatch_get_registrations_for_dispatch_key("CPU")
    for name in [name[6:] for name in names if name.startswith("aten::")] + [*_WITHOUT_CPU_KERNEL]:
        backend.kernels.impl(name, partial(_run, *name.partition(".")[::2]), "PrivateUse1")
    torch.UntypedStorage.clone = partialmethod(_clone, torch.UntypedStorage.clone)
    return backend


def _clone(storage, clone):
    """For `deepcopy`, which would ask the device for an allocator that it lacks."""
    if storage.device.type != NAME:
        return clone(storage)
    empty = torch.empty(0, dtype=torch.uint8, device=storage.device)
    return empty.set_(storage).clone().untyped_storage()


def _run(name, overload, /, *args, **kwargs):
    op = getattr(getattr(torch.ops.aten, name), overload or "default")
    if name in _VIEWS:
        return op.redispatch(_CPU_KERNEL, *args, **kwargs)
    _check(name, op, args, kwargs)
    schema = zip(op._schema.arguments, args, strict=False)
    if any(str(slot.type) == "Tensor" and isinstance(value, int | float) for slot, value in schema):
        op = op.overloadpacket  # torch hands over a wrapped number as a plain one
    originals = {}

    def lower(value):
        if isinstance(value, list | tuple):
            return [lower(item) for item in value]
        if isinstance(value, torch.Tensor):
            lowered = value if value.is_cpu else _to_cpu(value)
            originals[id(lowered)] = value, lowered
            return lowered
        return torch.device("cpu") if isinstance(value, torch.device) else value

    def lift(value):
        if isinstance(value, list | tuple):
            return type(value)([lift(item) for item in value])
        if not isinstance(value, torch.Tensor):
            return value
        if id(value) not in originals:
            return _relabelled(value, _DLPACK_OTHER)
        original = originals[id(value)][0]
        if original.shape != value.shape:  # an `out` that was resized
            original.data = _relabelled(value, _DLPACK_OTHER)
        return original

    result = op(*lower(args), **{key: lower(value) for key, value in kwargs.items()})
    if name == "_fft_c2r":
        _check_hermitian(_to_cpu(args[0]), result, *args[1:3])
    if name in _ADD_IN_ANOTHER_ORDER and result.dtype == torch.float32:
        result.view(torch.int32).bitwise_xor_(result != result.round())  # whole sums are exact
    return lift(result)


def _check(name, op, args, kwargs):
    """Raise where CUDA would."""
    given = [*args, *kwargs.values()]
    if any(isinstance(value, torch.Generator) for value in given):
        raise RuntimeError(f"Expected a '{NAME}' device type for generator but found 'cpu'")
    if name in _TAKE_CPU_INDICES:
        if args[0].is_cpu:
            raise RuntimeError("indices should be on cpu or on the device of the indexed tensor")
        del given[1]
    flat = [item for value in given for item in (value if isinstance(value, list) else [value])]
    tensors = [value for value in flat if isinstance(value, torch.Tensor)]
    is_pointwise = torch.Tag.pointwise in op.tags and name not in _REFUSE_CPU_SCALARS
    takes_scalars = is_pointwise or name in _TAKE_CPU_SCALARS
    if name != "copy_" and (
        any(tensor.is_cpu and (tensor.ndim or not takes_scalars) for tensor in tensors)
        or (name.endswith("_") and tensors[0].is_cpu)
    ):
        raise RuntimeError(f"{op}: Expected all tensors to be on one device, but one is on the cpu")
    if name.startswith(_NEED_FLOATS) and not (args[0].is_floating_point() or args[0].is_complex()):
        raise NotImplementedError(f"{op} is not implemented for {args[0].dtype} on a GPU")


def _check_hermitian(spectrum, signal, dim, normalization):
    """The CPU drops the part of a spectrum that no real signal has. cuFFT's answer is undefined."""
    again = torch.fft.rfftn(signal, dim=dim, norm=("forward", "ortho", "backward")[normalization])
    if (again - spectrum).abs().max() > 1e-4 * spectrum.abs().max():
        raise RuntimeError("The input of an inverse real FFT must be Hermitian on a GPU")


def _to_cpu(tensor):
    if tensor.numel() == 0:  # it may be resized, which borrowed memory cannot be
        return torch.empty(tensor.shape, dtype=tensor.dtype)
    return _relabelled(tensor, _DLPACK_CPU)


def _relabelled(tensor, device_type):
    """The same memory under another device's name, which DLPack keeps after the data's address."""
    capsule = dlpack.to_dlpack(tensor)
    address = _capsule_address(capsule, b"dltensor") + ctypes.sizeof(ctypes.c_void_p)
    (ctypes.c_int32 * 2).from_address(address)[:] = device_type, 0
    alias = dlpack.from_dlpack(capsule)
    torch._C._set_conj(alias, tensor.is_conj())  # lazy flags, which DLPack drops
    torch._C._set_neg(alias, tensor.is_neg())
    return alias
