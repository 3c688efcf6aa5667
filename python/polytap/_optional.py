"""torch.nn's convolution modules as accelerate() leaves them. A call goes to polytap only if it is
known to mean what torch.nn's own code means. Pickles name these classes, so they must stay here."""

import warnings
from typing import Any

from torch import Tensor, is_grad_enabled
from torch.compiler import is_dynamo_compiling
from torch.nn.modules import conv  # a library may have rebound torch.nn's names to its own classes

from . import _aten
from ._kinds import Kind, kind_of, layer_of, on_pytorch, output_padding_of
from ._memory_format import as_pytorch_would
from ._obstacles import call_obstacle, limit_obstacle, patch_obstacle
from ._run import run


class Optional:
    _polytap_kind: Kind

    def _polytap_call(self, input: Tensor, weight: Tensor, bias: Any, output_padding: Any) -> Any:
        failure = ""
        if not call_obstacle(input, weight, bias):
            try:
                output = _on_polytap(self, input, weight, bias, output_padding)
                if output is not None:
                    return output
            except NotImplementedError:  # past a limit, or a tensor without plain memory
                pass
            except (RuntimeError, TypeError, ValueError, MemoryError) as error:
                failure = str(error)
        # If the call itself is at fault, this raises PyTorch's own error.
        output = on_pytorch(self, input, weight, bias, output_padding)
        if failure:
            warnings.warn(f"polytap left a layer to PyTorch: {failure}", stacklevel=1)
        return output

    def __prepare_scriptable__(self) -> Any:
        """TorchScript compiles a class's source, so it must be given PyTorch's."""
        from ._classes import to_pytorch

        to_pytorch(self)  # type: ignore[arg-type]
        return self


def _on_polytap(module: Any, input: Tensor, weight: Tensor, bias: Any, output_padding: Any) -> Any:
    layer = layer_of(module, weight, output_padding)
    if is_dynamo_compiling() and limit_obstacle(layer):
        return None
    if (
        is_grad_enabled()
        and (module.padding_mode != "zeros" or layer.padding != layer.padding_end)
        and any(each is not None and each.requires_grad for each in (input, weight, bias))
    ):
        # PyTorch keeps a padded copy for the backward pass, so its caller may overwrite the input.
        layer, input = _aten.with_padded_input(layer, input)
    output = run(layer, input, weight, bias)
    if layer.rank > 1 and output.stride(-layer.rank - 1) == 1:
        return as_pytorch_would(output, layer, input, weight, bias)
    return output


# A hook may keep these methods, bound, and call them after restore() has changed the class.


class _Conv(Optional):
    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Any:
        if isinstance(self, Optional) and not patch_obstacle(self):
            return self._polytap_call(input, weight, bias, None)
        return kind_of(self).module._conv_forward(self, input, weight, bias)


class _ConvTranspose(Optional):
    def forward(self: Any, input: Tensor, output_size: list[int] | None = None) -> Any:
        if isinstance(self, Optional) and not patch_obstacle(self):
            output_padding = output_padding_of(self, input, output_size)
            module: Any = self
            return self._polytap_call(input, module.weight, module.bias, output_padding)
        given = () if output_size is None else (output_size,)  # a replacement may not take one
        return kind_of(self).module.forward(self, input, *given)


class Conv1d(_Conv, conv.Conv1d):
    _polytap_kind = Kind(1, transposed=False)


class Conv2d(_Conv, conv.Conv2d):
    _polytap_kind = Kind(2, transposed=False)


class Conv3d(_Conv, conv.Conv3d):
    _polytap_kind = Kind(3, transposed=False)


class ConvTranspose1d(_ConvTranspose, conv.ConvTranspose1d):
    _polytap_kind = Kind(1, transposed=True)


class ConvTranspose2d(_ConvTranspose, conv.ConvTranspose2d):
    _polytap_kind = Kind(2, transposed=True)


class ConvTranspose3d(_ConvTranspose, conv.ConvTranspose3d):
    _polytap_kind = Kind(3, transposed=True)


CLASSES: list[Any] = [Conv1d, Conv2d, Conv3d, ConvTranspose1d, ConvTranspose2d, ConvTranspose3d]
