"""How to read and make tensors. Whoever passes one has imported PyTorch, so this never does."""

import functools
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from lamina import _core, _host, _loans
from lamina._host import CPU
from lamina._kinds import NUMPY, Kind
from lamina._torch import private


def is_making_graph() -> bool:
    """Whether PyTorch is recording its operators, or running them on tensors with no data."""
    if private.is_jit_tracing():
        raise NotImplementedError("torch.jit.trace cannot record Lamina; use torch.export")
    if private.includes_key(private.PRE_DISPATCH):
        return True
    return private.count_modes() > 0 and bool(
        private.get_mode(private.PROXY_MODE) or private.get_mode(private.FAKE_MODE)
    )


def is_autocast(value: Any) -> bool:
    """Whether it is a tensor in half precision, on a device where autocast is enabled."""
    torch = sys.modules["torch"]
    is_half = isinstance(value, torch.Tensor) and value.dtype in (torch.float16, torch.bfloat16)
    return is_half and torch.is_autocast_enabled(value.device.type)


@functools.cache
def _check_torch_dtype(dtype: Any) -> None:
    _host.code_named(_host.name_of(dtype))


def _is_lazy(tensor: Any) -> bool:
    """Whether its memory does not hold its values."""
    return bool(tensor.is_conj() or tensor.is_neg() or private.is_zero_tensor(tensor))


def _storage_of(tensor: Any) -> Any:
    """Raises for a tensor that only stands for others, or for values that are yet to come."""
    with suppress(RuntimeError):
        storage = tensor.untyped_storage()
        if storage.device.type != "meta" and (storage.data_ptr() or not storage.nbytes()):
            return storage
    if private.is_transformed(tensor):
        raise TypeError(
            "a tensor of torch.vmap or torch.func has no memory of its own, so a traced function "
            "cannot capture it; pass it to the program as an argument"
        )
    raise TypeError(
        f"a {type(tensor).__name__} has no memory of its own; pass a plain tensor with its values"
    )


def _check_memory(tensor: Any) -> None:
    """Raises unless all of the tensor lies within its storage."""
    dense = tensor.layout == sys.modules["torch"].strided
    if not (dense and tensor.numel()) or private.is_zero_tensor(tensor):
        return
    size = _storage_of(tensor).nbytes()
    reach = sum([(n - 1) * step for n, step in zip(tensor.shape, tensor.stride(), strict=True)])
    needed = (tensor.storage_offset() + reach + 1) * tensor.element_size()
    if size < needed:
        raise ValueError(
            f"a tensor needs {needed} bytes, but its storage was freed or shrunk, and has {size}"
        )


def _is_watched(tensor: Any) -> bool:
    """Whether a dispatch mode, or the tensor's own class, expects to see each write to it."""
    torch = sys.modules["torch"]
    is_intercepted = type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
    return is_intercepted or private.count_modes() > 0


def _bytes_of(tensor: Any) -> Any:
    dense = tensor.resolve_conj().resolve_neg().contiguous()
    return dense.view(-1).view(sys.modules["torch"].uint8)


class Tensors(Kind):
    name = "a PyTorch tensor"
    has_autograd = True

    def gpu_of(self, array: Any) -> int:
        if array.is_nested:
            raise TypeError("a tensor is nested; pad it, or pass each of its parts")
        if not (array.is_cuda or array.is_cpu):
            raise ValueError(f"a tensor is on {array.device}; use the CPU or CUDA")
        return int(array.get_device())

    def adopt(self, value: Any, gpu: int) -> Any:
        torch = sys.modules["torch"]
        if isinstance(value, torch.SymInt):
            return torch.full((), value, dtype=torch.int64, device=self._device(gpu))
        if is_making_graph():  # which takes a constant only from this function
            return torch.tensor(_host.as_array(value).copy(), device=self._device(gpu))
        return torch.from_dlpack(NUMPY.host_copy(value)).to(self._device(gpu))

    def empty(self, shape: tuple[int, ...], dtype: str, gpu: int) -> Any:
        return self.maker(shape, dtype, gpu)()

    def maker(self, shape: tuple[int, ...], dtype: str, gpu: int) -> Callable[[], Any]:
        torch = sys.modules["torch"]
        options = {"dtype": getattr(torch, dtype), "device": self._device(gpu)}
        return functools.partial(torch.empty, *shape or [()], **options)  # quicker than a tuple

    def introduce(self, module: Any) -> None:
        private.require_supported()
        _core.set_torch_types(module.Tensor, module.nn.Parameter)
        # None of these is Python code, which torch.compile would take for the user's.
        watchers = (
            private.are_transforms_active,
            private.count_modes,
            private.has_function_mode,
            private.is_any_autocast_enabled,
            private.is_jit_tracing,
            private.dual_level_test(),
            functools.partial(private.includes_key, private.PRE_DISPATCH),
        )
        _core.set_torch_functions(module, private.any_requires_grad, watchers)

    def capsule(self, array: Any) -> object:
        torch = sys.modules["torch"]
        if _core.is_plain(array):  # several times quicker than the checks below
            return torch.to_dlpack(array)
        if array.layout != torch.strided:
            raise TypeError(f"a tensor has layout {array.layout}; make it dense first")
        _check_torch_dtype(array.dtype)
        _check_memory(array)
        return torch.to_dlpack(array.clone() if _is_lazy(array) else array)

    def host_copy(self, array: Any) -> object:
        _check_memory(array)
        return self.capsule(array.to("cpu", copy=True))

    def tracks(self, values: Sequence[Any]) -> bool:
        torch = sys.modules["torch"]
        if torch.is_grad_enabled() and private.any_requires_grad(*values):
            return True
        if private.are_transforms_active():
            return True
        return private.is_in_dual_level() and any(  # which is cheaper than asking each
            torch.autograd.forward_ad.unpack_dual(x).tangent is not None
            for x in values
            if isinstance(x, torch.Tensor)
        )

    def intercepts(self, values: Sequence[Any]) -> bool:
        if self.tracks(values) or is_making_graph():
            return True
        return private.is_any_autocast_enabled() and any(map(is_autocast, values))

    def refuse_out(self, name: str, values: Sequence[Any]) -> None:
        if self.tracks(values) or is_making_graph():
            raise TypeError(
                f"{name}: out= takes no part in autograd, torch.func or a traced graph; "
                "use the result instead, or for autograd torch.no_grad()"
            )

    def detached(self, array: Any) -> Any:
        _check_memory(array)
        return array.detach()

    def loan(self, array: Any) -> _loans.Loan:
        if not array.is_inference():
            version = private.version_of(array)
            return _loans.Loan(array.detach(), lambda: private.version_of(array) != version)
        copy = array.clone()  # an inference tensor counts no changes
        return _loans.Loan(copy, lambda: not _bytes_of(array).equal(_bytes_of(copy)), is_copy=True)

    def at(self, gpu: int) -> Kind:
        return self

    def dtype_of(self, array: Any) -> str:
        return str(array.dtype).removeprefix("torch.")

    def writable_capsule(self, array: Any) -> object | None:
        torch = sys.modules["torch"]
        if array.is_inference() and not torch.is_inference_mode_enabled():
            raise ValueError(
                "out is an inference tensor, which is read-only outside torch.inference_mode; "
                "pass a clone, or use the result instead"
            )
        if _is_lazy(array) or _is_watched(array):
            _check_memory(array)
            return None
        capsule = self.capsule(array)
        # So that autograd notices if it had saved the old contents.
        torch.autograd.graph.increment_version(array)
        return capsule

    def stream(self, gpu: int) -> int:
        return 0 if gpu == CPU else int(private.current_stream(gpu))

    @staticmethod
    @functools.cache
    def _device(gpu: int) -> Any:
        return sys.modules["torch"].device("cpu" if gpu == CPU else f"cuda:{gpu}")


PYTORCH = Tensors()
