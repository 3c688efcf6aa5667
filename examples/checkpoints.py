"""Runs published checkpoints on polytap, and checks that the outputs are PyTorch's.

pip install transformers timm
python examples/checkpoints.py                  # all three; downloads about 580 MB
python examples/checkpoints.py whisper --compile
"""

import argparse
import copy
import sys

import timm
import torch
import transformers

import polytap


def whisper() -> tuple[torch.nn.Module, torch.Tensor]:
    model = transformers.WhisperModel.from_pretrained("openai/whisper-tiny")
    return model.encoder, torch.randn(1, 80, 3000)


def wav2vec2() -> tuple[torch.nn.Module, torch.Tensor]:
    model = transformers.Wav2Vec2ForCTC.from_pretrained("facebook/wav2vec2-base-960h")
    return model, torch.randn(1, 32000)


def resnet() -> tuple[torch.nn.Module, torch.Tensor]:
    return timm.create_model("resnet18.a1_in1k", pretrained=True), torch.randn(2, 3, 224, 224)


def check(model: torch.nn.Module, x: torch.Tensor, compile: bool) -> bool:
    """Compares with the model in float64. polytap may err twice as much as PyTorch does."""

    def output_of(module: torch.nn.Module, x: torch.Tensor) -> torch.Tensor:
        output = module(x)
        return output if isinstance(output, torch.Tensor) else output[0]

    reference = output_of(copy.deepcopy(model).double(), x.double())

    def error_of(module: torch.nn.Module) -> float:
        return float((output_of(module, x) - reference).norm() / reference.norm())

    print(polytap.report(model, x))
    errors = {"PyTorch": error_of(model)}
    if compile:
        errors["torch.compile"] = error_of(torch.compile(model, backend="polytap"))
    errors["accelerate"] = error_of(polytap.accelerate(model))
    print("error:", ", ".join(f"{way} {error:.1e}" for way, error in errors.items()))
    return all(error <= max(2 * errors["PyTorch"], 2e-6) for error in errors.values())


def main() -> int:
    models = {load.__name__: load for load in (whisper, wav2vec2, resnet)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", nargs="?", choices=list(models))
    parser.add_argument("--compile", action="store_true", help="also try torch.compile")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()

    wrong = []
    for name in [options.model] if options.model else models:
        torch.manual_seed(0)
        model, x = models[name]()
        print(f"\n{name}")
        with torch.no_grad():
            if not check(model.eval().to(options.device), x.to(options.device), options.compile):
                wrong.append(name)
    print(f"\nWrong: {', '.join(wrong)}" if wrong else "\nThe outputs match.")
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main())
