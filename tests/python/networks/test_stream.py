"""Network.stream(): chunks, joined, against the model on the whole signal in float64."""

import copy
import itertools
import runpy
import wave

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import polytap
import streams
import zoo
from records import ROOT
from slow import slow
from support import assert_close, exact, needs_gpu, random


def streamed(stream, x, lengths=(1, 3, 2, 1, 5), axis=-1, output_axis=-1):
    """Row i goes through slot i, in chunks of so many frames in turn."""
    parts, start = [], 0
    for frames in itertools.chain([stream.first_chunk], itertools.cycle(lengths)):
        length = min(frames * stream.frame, x.shape[axis] - start)
        if length == 0:
            break
        parts.append(stream(x.narrow(axis, start, length)))
        assert parts[-1].shape[output_axis] == length // stream.frame * stream.ratio
        start += length
    whole = torch.cat([*parts, stream.flush(range(len(x)))], output_axis).movedim(output_axis, -1)
    assert not whole[..., : stream.delay].any()
    return whole[..., stream.delay :].movedim(-1, output_axis)


def reference(model, x):
    with torch.no_grad():
        return copy.deepcopy(model).cpu().double()(exact(x))


class Causal(nn.Conv1d):
    def forward(self, x):
        padding = self.kernel_size[0] - self.stride[0], 0
        return F.conv1d(F.pad(x, padding, self.mode), self.weight, self.bias, self.stride)


def causal(*arguments, mode="constant", **options):
    layer = Causal(*arguments, **options)
    layer.mode = mode
    return layer


class ConvNeXt(nn.Module):
    """Vocos's block: time is not last in its linear layers, which take it with the batch."""

    def __init__(self):
        super().__init__()
        self.conv = nn.Conv1d(8, 8, 7, padding=3, groups=8)
        self.rows = nn.Sequential(nn.LayerNorm(8), nn.Linear(8, 16), nn.GELU(), nn.Linear(16, 8))

    def forward(self, x):
        x = x + self.rows(self.conv(x).transpose(1, 2)).transpose(1, 2)
        return x.view(x.shape[0], 4, 2, -1).transpose(2, 3).flatten(2)  # a pixel shuffle


class Residual(nn.Sequential):
    def forward(self, x):
        return x + super().forward(x)


class VideoDecoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Conv3d(3, 16, 3, padding=(0, 1, 1))
        self.frames = nn.Sequential(nn.GroupNorm(4, 16), nn.Upsample(scale_factor=2))
        self.last = nn.Conv3d(16, 3, 3)

    def forward(self, x):
        x = F.normalize(self.first(F.pad(x, (0, 0, 0, 0, 2, 0), "replicate")), dim=1)
        x = F.interpolate(F.silu(x), scale_factor=(2, 1, 1))
        batch, _, time = x.shape[:3]
        x = self.frames(x.transpose(1, 2).flatten(0, 1)).unflatten(0, (batch, time)).transpose(1, 2)
        return self.last(F.pad(x, (1, 1, 1, 1, 2, 0)))


@pytest.fixture(scope="module")
def vocoder():
    torch.manual_seed(0)
    return nn.Sequential(
        nn.Conv1d(4, 16, 5, padding=2, padding_mode="reflect"),
        nn.LeakyReLU(0.1),
        nn.ConvTranspose1d(16, 2, 8, stride=4, padding=2),
        nn.Tanh(),
    )


def test_callers_come_and_go(vocoder, device):
    x = random(3, 4, 9, device=device)
    stream = polytap.trace(copy.deepcopy(vocoder).to(device), x[:1, :, :3]).stream(4)
    assert (stream.frame, stream.ratio, stream.delay, stream.first_chunk) == (1, 4, 10, 1)
    stream(torch.full((4, 4, 6), torch.nan, device=device))
    stream.reset([3, 0])
    stream.flush(torch.tensor([2], dtype=torch.int32, device=device))

    a = stream(x[:1, :, :4], [3])
    b = stream(torch.stack([x[1, :, :5], x[0, :, 4:]]), torch.tensor([0, 3], device=device))
    for bad, slots, error, words in [
        (x[:2], [0, 0], RuntimeError, "slot 0 is listed twice"),
        (x[:2], [0, 4], RuntimeError, "slot 4 is outside 0 to 3"),
        (x[:2], [0], RuntimeError, "1 slots are given"),
        (x[:1, :3], [0], RuntimeError, r"1x3x9, but the stream takes float32 \?x4x\?"),
        (x[:1].half(), [0], RuntimeError, "torch.float16"),
        (x[:1], [0.0], TypeError, "float"),
    ]:
        with pytest.raises(error, match=words):
            stream(bad, slots)
    c = stream(x[1:2, :, 5:])
    d = stream(x[2:], [2])
    tails = stream.flush([3, 0, 2])
    rows = [a[0], b[1]], [b[0], c[0]], [d[0]]
    y = torch.stack([torch.cat([*row, tail], -1) for row, tail in zip(rows, tails, strict=True)])
    assert_close(y[..., stream.delay :], reference(vocoder, x))
    assert "history" in stream.explain(x)


def test_an_encoder_takes_whole_frames_and_a_long_first_chunk():
    model = nn.Sequential(causal(1, 4, 4, 2), nn.ELU(), causal(4, 3, 7, 3, mode="reflect"))
    x = random(2, 1, 72)
    stream = polytap.trace(model, x[..., :35]).stream(2)
    assert (stream.frame, stream.ratio, stream.delay, stream.first_chunk) == (6, 1, 0, 2)
    with pytest.raises(RuntimeError, match="whole frames of 6"):
        stream(x[..., :13])
    with pytest.raises(RuntimeError, match="first chunk of at least 2"):
        stream(x[..., :6])
    assert_close(streamed(stream, x), reference(model, x))


@pytest.mark.parametrize(
    ("step", "window", "in_loader"),
    [
        (nn.ELU(), causal(8, 8, 3), False),
        (nn.ReLU(), causal(8, 8, 3), True),
        (nn.ELU(), nn.Conv1d(8, 8, 3, padding=1), True),  # its residual shares the history
    ],
)
def test_a_costly_step_runs_once_before_its_history(step, window, in_loader, device):
    model = nn.Sequential(causal(4, 8, 2), Residual(step, window)).to(device)
    x = random(2, 4, 14, device=device)
    stream = polytap.trace(model, x).stream(2)
    assert_close(streamed(stream, x), reference(model, x))
    assert ("elu, conv" in stream.explain(x)) == in_loader


def test_time_may_move_between_axes(device):
    model, x = ConvNeXt().to(device), random(2, 8, 14, device=device)
    assert_close(streamed(polytap.trace(model, x).stream(2), x, [2]), reference(model, x))


def test_video(device):
    model, x = VideoDecoder().to(device), random(2, 3, 5, 4, 6, device=device)
    stream = polytap.trace(model, x).stream(2, time_axis=2)
    assert (stream.ratio, stream.delay) == (2, 0)
    assert_close(streamed(stream, x, [1, 2], 2, 2), reference(model, x))


def test_refusals():
    x = random(2, 4, 9)
    norm = polytap.trace(nn.Sequential(nn.Conv1d(4, 4, 3), nn.InstanceNorm1d(4)), x)
    with pytest.raises(NotImplementedError, match=r'"1.*"\): it cannot stream.*whole signal'):
        norm.stream()
    with pytest.raises(ValueError, match="time_axis is 0"):
        norm.stream(time_axis=0)
    with pytest.raises(RuntimeError, match="slots is 0"):
        norm.stream(0)
    with pytest.raises(NotImplementedError, match="depends on the length"):
        polytap.trace(lambda x: x.relu() if x.shape[-1] < 10**5 else x.tanh(), x).stream()
    with pytest.raises(NotImplementedError, match="one input, not 2"):
        polytap.trace(torch.add, x, x).stream()


@needs_gpu
def test_a_callers_graph_serves_any_slots(vocoder):
    x = random(2, 4, 12, device="cuda")
    stream = polytap.trace(copy.deepcopy(vocoder).cuda(), x).stream(3)
    chunk, slots = torch.zeros(1, 4, 2, device="cuda"), torch.zeros(1, device="cuda").long()
    stream.explain(chunk)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = stream(chunk, slots)
    parts = [[], []]
    for start, row in itertools.product(range(0, 12, 2), range(2)):
        chunk.copy_(x[row : row + 1, :, start : start + 2])
        slots.fill_(2 - row)
        graph.replay()
        parts[row].append(y.clone())
    whole = torch.cat(
        [torch.cat([torch.cat(each, -1) for each in parts]), stream.flush([2, 1])], -1
    )
    assert_close(whole[..., stream.delay :], reference(vocoder, x))


def test_the_example(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["stream_vocoder.py", str(tmp_path / "hiss.wav")])
    runpy.run_path(str(ROOT / "examples/stream_vocoder.py"), run_name="__main__")
    assert "first audio after" in capsys.readouterr().out
    with wave.open(str(tmp_path / "hiss.wav")) as file:
        assert file.getnframes() == 48 * 256
        assert len(set(file.readframes(1000))) > 10


@slow
@pytest.mark.parametrize("name", ["mimi", "hifigan", "dac", "bigvgan_block", "wan_block"])
def test_public_models(name, device):
    for library in ("transformers", "diffusers"):
        pytest.importorskip(library)
    model, x = zoo.build(name, small=True, device=device)
    axis = {"hifigan": 1, "wan_block": 2}.get(name, -1)
    stream = polytap.trace(model, x).stream(len(x), time_axis=axis)
    assert (stream.delay == 0) == (name in ("mimi", "wan_block"))
    y = streamed(stream, x, axis=axis, output_axis=2 if name == "wan_block" else -1)
    assert_close(y, reference(model, x), 1e-4)


@slow
@pytest.mark.parametrize("name", ["mimi", "hifigan"])
def test_the_benchmark_and_its_peers(name, device, capsys):
    pytest.importorskip("transformers")
    streams.main([name, "--small", "--slots", "2", "--device", device, "--peers", "eager"])
    assert "times the best peer" in capsys.readouterr().out


@needs_gpu
@pytest.mark.parametrize(("dtype", "bound"), [(torch.float32, 2e-6), (torch.float16, 5e-4)])
@pytest.mark.parametrize("channels", [3, 16])
def test_a_history_applies_the_activation_before_it(channels, dtype, bound):
    class Unit(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second = causal(5, channels, 2), causal(channels, channels, 3)

        def forward(self, x):
            x = self.first(x)
            return x + self.second(F.elu(x, 0.7))

    model, x = Unit().to("cuda", dtype), random(2, 5, 17, device="cuda", dtype=dtype)
    stream = polytap.trace(model, x).stream(2)
    assert_close(streamed(stream, x, (1, 3)), reference(model, x), bound)
    assert ": elu, history" in stream.explain(x[..., :1])
