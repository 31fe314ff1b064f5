"""The versions of PyTorch that Lamina supports, and every private name of PyTorch's that it uses.

A name in `HOMES` is an attribute of this module. It is imported at its first use, since some take
seconds, and so importing this module does not import PyTorch.
"""

import importlib
import pkgutil
import re
import sys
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
    "count_modes": "torch:_C._len_torch_dispatch_stack",
    "get_mode": "torch:_C._get_dispatch_mode",
    "includes_key": "torch:_C._dispatch_tls_is_dispatch_key_included",
    "is_jit_tracing": "torch:_C._is_tracing",
    "PRE_DISPATCH": "torch:_C.DispatchKey.PreDispatch",
    "PROXY_MODE": "torch:_C._TorchDispatchModeKey.PROXY",
    "without_modes": "torch.utils._python_dispatch:_disable_current_modes",
    # Compilers
    "nonstrict_trace": "torch._dynamo:nonstrict_trace",
    # The back end
    "aot_autograd": "torch._dynamo.backends.common:aot_autograd",
    "ChangedArgument": "torch._functorch._aot_autograd.descriptors:InputMutationAOTOutput",
    "cut_joint_graph": "torch._functorch.partitioners:min_cut_rematerialization_partition",
    "GraphPass": "torch._inductor.custom_graph_pass:CustomGraphPass",
    "inductor": "torch._inductor.compile_fx:compile_fx",
    "inductor_config": "torch._inductor.config",
    "inductor_decompositions": "torch._inductor.decomposition:select_decomp_table",
    "options_of_mode": "torch._inductor:list_mode_options",
    "register_backend": "torch._dynamo:register_backend",
}


def require_supported() -> None:
    """For a PyTorch that has been imported."""
    version = str(sys.modules["torch"].__version__)
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST:
        raise RuntimeError(
            f"Lamina needs PyTorch {OLDEST[0]}.{OLDEST[1]} or later, but this is {version}; "
            "upgrade it, or pass NumPy arrays in place of tensors"
        )


def __getattr__(name: str) -> Any:
    if name not in HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    importlib.import_module("torch")
    require_supported()
    return globals().setdefault(name, pkgutil.resolve_name(HOMES[name]))


def changes_an_argument(operator: Any) -> bool:
    return hasattr(operator, "_schema") and bool(operator._schema.is_mutable)


def is_in_dual_level() -> bool:
    """Whether any tensor may have a tangent."""
    return bool(sys.modules["torch"].autograd.forward_ad._current_level >= 0)
