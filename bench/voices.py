"""Speech models in ONNX Runtime: polytap's provider beside the CPU provider.

Each runs in a process of its own, and every call has a length that the process has not seen.
"""

import argparse
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import polytap_onnxruntime

from markdown_table import ratio, table

PIPER = "rhasspy/piper-voices"
VOICES = {
    "kokoro": ("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"),
    "piper-medium": (PIPER, "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
    "piper-high": (PIPER, "en/en_GB/cori/high/en_GB-cori-high.onnx"),
}
CLOCKS = {"wall": time.perf_counter, "cpu": time.process_time}


def path_of(voice: str) -> str:
    if voice not in VOICES:
        return voice
    from huggingface_hub import hf_hub_download

    return str(hf_hub_download(*VOICES[voice]))


def feed(session: onnxruntime.InferenceSession, phonemes: int) -> dict[str, Any]:
    """Random phonemes for Kokoro, or for Piper without its noise; or frames for a vocoder."""
    random = np.random.default_rng(phonemes)
    inputs = {info.name: info.shape for info in session.get_inputs()}
    ids = random.integers(14, 60, (1, phonemes))
    if "style" in inputs:
        style = 0.1 * random.standard_normal((1, 256), np.float32)
        ids[0, [0, -1]] = 0
        return {"input_ids": ids, "style": style, "speed": np.ones(1, np.float32)}
    if "scales" in inputs:
        ids = np.stack([np.zeros_like(ids), ids], -1).reshape(1, -1)  # a blank before each
        scales = np.array([0, 1, 0], np.float32)
        speaker = {"sid": np.array([0])} if "sid" in inputs else {}
        return {"input": ids, "input_lengths": np.array([ids.size]), "scales": scales, **speaker}
    ((name, (_, channels, _)),) = inputs.items()
    return {name: random.standard_normal((1, channels, 4 * phonemes), np.float32)}


@dataclass
class Trial:
    session: float
    first_call: float
    new_lengths: list[float]
    repeated_length: float
    megabytes: float


def try_once(path: str, device: str | None, threads: int, args: argparse.Namespace) -> Trial:
    clock = CLOCKS[args.clock]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    start = clock()
    if device:
        session = polytap_onnxruntime.session(path, device, sess_options=options)
    else:
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    making = clock() - start

    def call(phonemes: int) -> float:
        inputs = feed(session, phonemes)
        start = clock()
        session.run(None, inputs)
        return clock() - start

    first_call, *new_lengths = map(call, args.phonemes)
    repeated = min((call(args.phonemes[-1]) for _ in range(args.repeats)), default=0)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return Trial(making, first_call, new_lengths, repeated, peak)


def best_of(trials: list[Trial]) -> dict[str, float]:
    return {
        "new length": np.min([t.new_lengths for t in trials], axis=0).mean(),
        "repeated length": min(t.repeated_length for t in trials),
        "first call": min(t.first_call for t in trials),
        "session": min(t.session for t in trials),
        "memory": min(t.megabytes for t in trials),
    }


def compare(voice: str, threads: int, args: argparse.Namespace) -> dict[str, Any]:
    path = path_of(voice)
    trials: dict[str | None, list[Trial]] = {None: [], args.device: []}
    for device in [*trials] * args.rounds:
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            trials[device].append(process.submit(try_once, path, device, threads, args).result())
    theirs, ours = map(best_of, trials.values())
    row = {"model": Path(voice).name, "threads": threads}
    row["speed-up"] = ratio(theirs["new length"] / ours["new length"])
    for key in filter(theirs.get, theirs):
        unit, scale = ("MB", 1) if key == "memory" else ("ms", 1000)
        row[f"{key}, {unit}"] = f"{scale * theirs[key]:.4g} → {scale * ours[key]:.4g}"
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    voices = f"{', '.join(VOICES)}, or the path of such a model or of a vocoder"
    parser.add_argument("voices", nargs="*", default=list(VOICES), help=voices)
    parser.add_argument("--device", default="cpu", help="polytap's")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    lengths = "of each call; the first is timed apart"
    parser.add_argument("--phonemes", type=int, nargs="+", default=[50, 41, 66, 58], help=lengths)
    parser.add_argument("--repeats", type=int, default=0, help="more calls at the last length")
    parser.add_argument("--rounds", type=int, default=3, help="the best time of each call counts")
    parser.add_argument("--clock", choices=CLOCKS, default="wall", help="cpu suits a busy machine")
    args = parser.parse_args()
    if len(set(args.phonemes)) < max(len(args.phonemes), 2):
        parser.error(f"--phonemes is {args.phonemes}, but needs two or more different lengths")
    print(table(compare(voice, threads, args) for voice in args.voices for threads in args.threads))


if __name__ == "__main__":
    main()
