"""Importing this gives PyTorch the device "ocl", the module `torch.ocl`, and the compiler back end "tenon"."""

try:
    import torch
except ModuleNotFoundError as error:
    raise ImportError('tenon.torch needs PyTorch: pip install "tenon-cl[torch]"') from error

if torch.__version__ < (2, 10):
    raise ImportError(f"tenon.torch needs PyTorch 2.10 or later, and this is {torch.__version__}")
if torch._C._get_privateuse1_backend_name() != "privateuseone":
    raise ImportError(
        f"PyTorch has room for one more device, and {torch._C._get_privateuse1_backend_name()} has taken it"
    )

torch.utils.rename_privateuse1_backend("ocl")

from . import _adapters, _autocast, _compile, _dispatch, _layers, _libraries, _linear, _optimizers, _sparse, ocl

torch.utils.backend_registration._setup_privateuseone_for_python_backend(
    "ocl", ocl, device_guard=_adapters.DeviceGuard()
)

# Registrations last as long as their libraries.
_aten, _everything = torch.library.Library("aten", "IMPL"), torch.library.Library("_", "IMPL")
_operators = torch.library.Library("tenon", "DEF")
_layers.register(_aten, _operators)
_linear.register(_aten, _operators)
_dispatch.register(_aten, _everything)
_sparse.register(_aten)
_autocast.register(_aten, _everything)
_adapters.register(_aten)
_optimizers.register()
_libraries.register()
_compile.register()

__all__ = ["ocl"]
