"""The versions of PyTorch that Lamina supports, and every private name of PyTorch's that it uses.

A name in `HOMES` is an attribute of this module. It is imported at its first use, since some take
seconds, and so importing this module does not import PyTorch.
"""

import functools
import importlib
import operator
import pkgutil
import re
import sys
from collections.abc import Callable
from typing import Any

OLDEST = (2, 11)

HOMES = {
    # Tensors and streams
    "any_requires_grad": "torch:_C._any_requires_grad",
    "current_stream": "torch:_C._cuda_getCurrentRawStream",  # only in builds for CUDA
    "is_functional_tensor": "torch:_is_functional_tensor",
    "is_zero_tensor": "torch:Tensor._is_zerotensor",
    "version_of": "torch:Tensor._version.__get__",
    # Modes and transforms
    "are_transforms_active": "torch:_C._are_functorch_transforms_active",
    "below_autograd": "torch:_C._AutoDispatchBelowAutograd",
    "BEFORE_TRANSFORMS": "torch:_C.DispatchKey.FuncTorchDynamicLayerFrontMode.name",
    "count_modes": "torch:_C._len_torch_dispatch_stack",
    "FAKE_MODE": "torch:_C._TorchDispatchModeKey.FAKE",
    "get_mode": "torch:_C._get_dispatch_mode",
    "has_function_mode": "torch:_C._is_torch_function_mode_enabled",
    "includes_key": "torch:_C._dispatch_tls_is_dispatch_key_included",
    "is_any_autocast_enabled": "torch:_C._is_any_autocast_enabled",
    "is_jit_tracing": "torch:_C._is_tracing",
    "is_transformed": "torch:_C._functorch.is_functorch_wrapped_tensor",
    "PRE_DISPATCH": "torch:_C.DispatchKey.PreDispatch",
    "PROXY_MODE": "torch:_C._TorchDispatchModeKey.PROXY",
    "without_modes": "torch.utils._python_dispatch:_disable_current_modes",
    "without_transforms": "torch._functorch.pyfunctorch:temporarily_clear_interpreter_stack",
    # The vmap from before torch.func, which torch.autograd still uses
    "enter_old_batch": "torch:_add_batch_dim",
    "is_old_batch": "torch:_C._functorch.is_legacy_batchedtensor",
    "leave_old_batch": "torch:_remove_batch_dim",
    # Compilers
    "is_concrete": "torch.fx.experimental.symbolic_shapes:is_concrete_int",
    # The back end
    "aot_autograd": "torch._dynamo.backends.common:aot_autograd",
    "ChangedArgument": "torch._functorch._aot_autograd.descriptors:InputMutationAOTOutput",
    "cut_joint_graph": "torch._functorch.partitioners:min_cut_rematerialization_partition",
    "dynamo_config": "torch._dynamo.config",
    "evaluate_size": "torch.utils._sympy.interp:sympy_interp",
    "GraphPass": "torch._inductor.custom_graph_pass:CustomGraphPass",
    "inductor": "torch._inductor.compile_fx:compile_fx",
    "inductor_config": "torch._inductor.config",
    "inductor_decompositions": "torch._inductor.decomposition:select_decomp_table",
    "options_of_mode": "torch._inductor:list_mode_options",
    "PythonArithmetic": "torch.utils._sympy.reference:PythonReferenceAnalysis",
    "register_backend": "torch._dynamo:register_backend",
}


@functools.cache
def is_supported(version: str) -> bool:
    return tuple(map(int, re.findall(r"\d+", version)[:2])) >= OLDEST


def require_supported() -> None:
    if not is_supported(version := importlib.import_module("torch").__version__):
        raise RuntimeError(
            f"Lamina needs PyTorch {OLDEST[0]}.{OLDEST[1]} or later, but this is {version}; "
            "upgrade it, or pass NumPy arrays in place of tensors"
        )


def __getattr__(name: str) -> Any:
    if name not in HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    require_supported()
    return globals().setdefault(name, pkgutil.resolve_name(HOMES[name]))


def changes_an_argument(target: Any) -> bool:
    return hasattr(target, "_schema") and bool(target._schema.is_mutable)


def dual_level_test() -> Callable[[], bool]:
    """`is_in_dual_level`, composed of built-in functions alone."""
    level = functools.partial(getattr, sys.modules["torch"].autograd.forward_ad, "_current_level")
    return map(functools.partial(operator.le, 0), iter(level, None)).__next__


def is_in_dual_level() -> bool:
    """Whether any tensor may have a tangent."""
    return bool(sys.modules["torch"].autograd.forward_ad._current_level >= 0)


def hint_of(size: Any) -> int | None:
    """The value that a symbol has in this trace, unless it depends on data."""
    hint: int | None = size.node.hint
    return hint
