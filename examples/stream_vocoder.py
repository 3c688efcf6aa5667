"""Streams a small vocoder into a WAV file, four mel frames at a time. Its weights are random, so it
hisses.

    python stream_vocoder.py hiss.wav
"""

import sys
import time
import wave

import torch
from torch import Tensor, nn

import polytap

MELS, FRAMES, CHUNK = 80, 48, 4


class Residual(nn.Module):
    def __init__(self, width: int, dilation: int) -> None:
        super().__init__()
        self.conv = nn.Conv1d(width, width, 7, padding=3 * dilation, dilation=dilation)

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = x + self.conv(nn.functional.leaky_relu(x, 0.1))
        return y


def vocoder() -> nn.Module:
    """An ordinary model, which knows nothing of chunks."""
    layers: list[nn.Module] = [nn.Conv1d(MELS, 64, 7, padding=3)]
    for width in (32, 16):
        layers += [nn.LeakyReLU(0.1), nn.ConvTranspose1d(2 * width, width, 32, 16, padding=8)]
        layers += [Residual(width, 1), Residual(width, 3)]
    return nn.Sequential(*layers, nn.Conv1d(16, 1, 7, padding=3), nn.Tanh())


def main(path: str) -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    mel = torch.randn(1, MELS, FRAMES, device=device)
    stream = polytap.trace(vocoder().to(device), mel).stream()
    stream.explain(mel[..., :CHUNK])  # compiles the kernels before anyone is listening

    with wave.open(path, "wb") as file:
        file.setparams((1, 2, 22050, 0, "NONE", ""))
        start, silence = time.perf_counter(), stream.delay
        for chunk in [*mel.split(CHUNK, dim=-1), None]:
            audio = (stream.flush() if chunk is None else stream(chunk)).flatten()
            samples = (audio[silence:] * 32767).short().cpu()
            silence = max(silence - len(audio), 0)
            if len(samples) and not file.tell():
                print(f"first audio after {1e3 * (time.perf_counter() - start):.2f} ms")
            file.writeframes(samples.numpy().tobytes())


if __name__ == "__main__":
    main(*sys.argv[1:])
