"""Public models with random weights, at the size that is benchmarked or at a small one.

    model, x = zoo.build("hifigan", small=True)

A small model has the same layers with fewer channels, and runs on a CPU within a second. Each
library (transformers, diffusers, timm, MONAI) is imported only when one of its models is built.
"""

from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

Sizes = tuple[int, ...]
_WEIGHTED = (nn.modules.conv._ConvNd, nn.Linear)


class Entry(NamedTuple):
    make: Callable[[bool], Any]  # takes whether to make it small
    sizes: Sizes  # of the input
    small_sizes: Sizes
    dtype: torch.dtype = torch.bfloat16  # on a GPU
    training: bool = False  # then the parameters are float32, and `dtype` is autocast's


def _hifigan(small: bool) -> Any:
    library = import_module("transformers")
    configuration = library.SpeechT5HifiGanConfig(
        upsample_initial_channel=64 if small else 512,
        upsample_rates=[8, 8, 2, 2],
        upsample_kernel_sizes=[16, 16, 4, 4],
        normalize_before=False,
    )
    return library.SpeechT5HifiGan(configuration)


def _dac(small: bool) -> Any:
    library = import_module("transformers")
    widths = {"encoder_hidden_size": 2, "decoder_hidden_size": 96} if small else {}
    return library.DacModel(library.DacConfig(sampling_rate=44100, **widths)).decoder


def _oobleck(small: bool) -> Any:
    # The encoder is dropped, so it may as well be thin.
    autoencoder = import_module("diffusers").AutoencoderOobleck(
        encoder_hidden_size=2, decoder_channels=8 if small else 128
    )
    for module in autoencoder.decoder.modules():
        if hasattr(module, "weight_g"):
            nn.utils.remove_weight_norm(module)
    return autoencoder.decoder


def _mimi(small: bool) -> Any:
    library = import_module("transformers.models.mimi.modeling_mimi")
    widths = {"hidden_size": 32, "num_filters": 8} if small else {}
    return library.MimiDecoder(library.MimiConfig(**widths))


def _bigvgan_block(small: bool) -> Any:
    library = import_module("transformers.models.qwen2_5_omni.modeling_qwen2_5_omni")
    configuration = library.Qwen2_5OmniBigVGANConfig(upsample_initial_channel=64 if small else 1536)
    return library.Qwen2_5OmniToken2WavBigVGANModel(configuration).resblocks[3]


def _sd_vae(small: bool) -> Any:
    library = import_module("diffusers.models.autoencoders.vae")
    widths, groups = ((16, 32, 64, 64), 4) if small else ((128, 256, 512, 512), 32)
    return library.Decoder(16, 3, ("UpDecoderBlock2D",) * 4, widths, norm_num_groups=groups)


def _wan_block(small: bool) -> Any:
    width = 16 if small else 96
    library = import_module("diffusers.models.autoencoders.autoencoder_kl_wan")
    return library.WanUpBlock(width, width, 2)


class _WanDecoder(nn.Module):
    """The whole of decode(), which takes one latent frame at a time and keeps a causal cache."""

    def __init__(self, small: bool) -> None:
        super().__init__()
        self.vae = import_module("diffusers").AutoencoderKLWan(base_dim=8 if small else 96)

    def forward(self, latents: Tensor) -> Any:
        return self.vae.decode(latents, return_dict=False)[0]


def _monai() -> Any:
    """MONAI 1.6 cannot be imported without a TorchScript decorator that PyTorch 2.16 lacks."""
    vars(torch.jit).setdefault("interface", lambda declaration: declaration)
    return import_module("monai.networks.nets")


def _segresnet(small: bool) -> Any:
    widths = {"init_filters": 8, "norm": ("GROUP", {"num_groups": 4})}
    return _monai().SegResNet(
        in_channels=4, out_channels=3, **(widths if small else {"init_filters": 16})
    )


def _nnunet(small: bool) -> Any:
    widths = [4, 8, 8, 16, 16, 16] if small else None
    return _monai().DynUNet(3, 1, 3, [3] * 6, [1] + [2] * 5, [2] * 5, filters=widths)


def _resnet50(small: bool) -> Any:
    widths = {"channels": (8, 16, 32, 64)} if small else {}
    return import_module("timm").create_model("resnet50", **widths)


def _convnext(small: bool) -> Any:
    widths = {"dims": (16, 32, 48, 64)} if small else {}
    return import_module("timm").create_model("convnext_tiny", **widths)


# Those that take longest to compile come first, since the benchmark starts them in this order.
MODELS = {
    "convnext_train": Entry(_convnext, (64, 3, 224, 224), (2, 3, 64, 64), training=True),
    "nnunet": Entry(_nnunet, (2, 1, 128, 128, 128), (2, 1, 32, 32, 64), training=True),
    "hifigan_clips": Entry(_hifigan, (16, 32, 80), (2, 8, 80), training=True),
    "wan_decode": Entry(_WanDecoder, (1, 16, 5, 60, 104), (1, 16, 3, 2, 3)),
    "nnunet_inference": Entry(_nnunet, (2, 1, 128, 128, 128), (2, 1, 32, 32, 64)),
    "sd_vae": Entry(_sd_vae, (1, 16, 128, 128), (1, 16, 6, 8)),
    "segresnet": Entry(_segresnet, (1, 4, 224, 224, 144), (1, 4, 16, 24, 16)),
    "convnext": Entry(_convnext, (64, 3, 224, 224), (2, 3, 64, 64)),
    "resnet50": Entry(_resnet50, (64, 3, 224, 224), (2, 3, 64, 64)),
    "hifigan": Entry(_hifigan, (8, 861, 80), (2, 21, 80)),
    "hifigan_tf32": Entry(_hifigan, (8, 861, 80), (2, 21, 80), torch.float32),
    "hifigan_short": Entry(_hifigan, (1, 100, 80), (1, 10, 80)),
    "oobleck": Entry(_oobleck, (1, 64, 430), (1, 64, 6)),
    "dac": Entry(_dac, (4, 1024, 861), (2, 32, 11)),
    "mimi": Entry(_mimi, (16, 512, 250), (2, 32, 10)),
    "mimi_step": Entry(_mimi, (32, 512, 2), (4, 32, 2)),
    "wan_block": Entry(_wan_block, (1, 96, 4, 480, 832), (1, 16, 4, 12, 20)),
    "bigvgan_block": Entry(_bigvgan_block, (1, 384, 15000), (1, 16, 300)),
}
# The models that a CPU runs at their full width, and their inputs there.
CPU_SIZES = {"hifigan": (1, 200, 80), "dac": (1, 1024, 43), "sd_vae": (1, 16, 32, 32)}


def build(name: str, small: bool = False, device: str = "cpu") -> tuple[nn.Module, Tensor]:
    """The model and its input, in float32 and the same on every call. The model is in training
    mode if its entry is a training step, and in evaluation mode otherwise."""
    entry = MODELS[name]
    model, x = draw(name, small, entry.small_sizes if small else entry.sizes)
    model, x = model.to(device), x.to(device)
    keep_signals_alive(model, x)
    return model, x


def draw(name: str, small: bool, sizes: Sizes) -> tuple[nn.Module, Tensor]:
    """The part of build() that needs no device."""
    entry = MODELS[name]
    torch.manual_seed(0)
    model = entry.make(small).train(entry.training)
    _randomise(model)
    return model, torch.randn(sizes)


@torch.no_grad()
def _randomise(model: nn.Module) -> None:
    """The libraries start from values that would hide a fault: gains of 0 or 1, and no shifts."""
    for module in model.modules():
        if isinstance(module, _WEIGHTED):
            module.reset_parameters()
            continue
        for name, tensor in [*module.named_parameters("", False), *module.named_buffers("", False)]:
            if name in ("weight", "gamma", "running_var"):
                tensor.uniform_(0.5, 1.5)
            elif name in ("bias", "alpha", "beta", "running_mean"):
                tensor += torch.empty_like(tensor).uniform_(-0.2, 0.2)


@torch.no_grad()
def keep_signals_alive(model: nn.Module, x: Tensor) -> None:
    """A signal dies out in a deep random model, and then any result would pass the check. So each
    layer is scaled to give a deviation of a half."""

    def rescale(module: nn.Module, _: Any, output: Tensor) -> Tensor:
        factor = 0.5 / output.std()
        for parameter in module.parameters():
            parameter.mul_(factor)
        return output.mul_(factor)

    layers = [module for module in model.modules() if isinstance(module, _WEIGHTED)]
    hooks = [layer.register_forward_hook(rescale) for layer in layers]
    model(x[:1])
    for hook in hooks:
        hook.remove()
