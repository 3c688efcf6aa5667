"""Hashes the machine code and the launches of every benchmark and test layer, without a GPU.

With --against, it prints what differs from another build of the library instead, and fails if
anything does. A change that leaves every hash alone needs no timing. `make hashes` runs this.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from nvrtc import hash_recorded

ROOT = Path(__file__).resolve().parents[3]
MULTIPROCESSORS = {80: 108, 89: 128, 90: 132, 120: 170}  # A100, RTX 4090, H100, RTX 5090
RANDOM_LAYERS = 150


@dataclass
class Job:
    sources: list[Path] = field(default_factory=list)  # one for each launch
    geometry: list[str] = field(default_factory=list)


def record(tools, library, architecture, files, folder, random_layers=RANDOM_LAYERS):
    """Each layer's job, by its mode and text. The sources are saved in `folder`."""
    recorder = str(tools / "librecorder.so")
    search = [library.resolve(), tools, tools / "../../standin"]
    settings = {
        "LD_LIBRARY_PATH": ":".join(map(str, search)),
        "POLYTAP_LIBCUDA": recorder,
        "POLYTAP_LIBNVRTC": recorder,
        "POLYTAP_CACHE_DIR": str(folder / "no-cache"),
        "POLYTAP_CACHE_MB": "0",
        "RECORD_TO": str(folder),
        "STANDIN_ARCHITECTURE": str(architecture),
        "STANDIN_MULTIPROCESSORS": str(MULTIPROCESSORS[architecture]),
        "ASAN_OPTIONS": "detect_leaks=0",
    }
    command = [tools / "record_launches", str(random_layers), *files]
    jobs = {}
    for line in subprocess.check_output(command, env=settings, text=True).splitlines():
        kind, rest = line.split(" ", 1)
        if kind == "layer":
            job = jobs[f"sm_{architecture} {rest}"] = Job()
        elif kind == "launch":
            source, _entry, geometry = rest.split(" ", 2)
            job.sources.append(folder / source)
            job.geometry.append(geometry)
        else:
            job.geometry.append(line)
    return jobs


def switches(path):
    """What sets a kernel apart: its file, and for each macro whether it is 0, 1, 2 or more."""
    text = path.read_text()
    kernel = re.search(r'#include "(.*)"', text)[1]
    macros = re.findall(r"#define (\w+) (\d+)\n", text)
    return {(path.parent, kernel, name, min(int(value), 3)) for name, value in macros}


def sample(sources, count):
    """Takes the kernel with the most switches not yet reached, and starts again once all are."""
    left, chosen, reached = {path: switches(path) for path in sources}, [], set()
    while left and len(chosen) < count:
        best = max(left, key=lambda path: len(left[path] - reached))
        if left[best] <= reached and reached:
            reached = set()
            continue
        reached |= left.pop(best)
        chosen.append(best)
    return chosen


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a build with the target record_launches")
    parser.add_argument("--against", type=Path, help="a folder with another libpolytap.so.0")
    parser.add_argument("--layers", type=Path, nargs="+", help="default: benchmarks and tests")
    parser.add_argument(
        "--kernels",
        nargs="+",
        default=[f"{architecture}:all" for architecture in MULTIPROCESSORS],
        metavar="SM:COUNT",
        help="how many kernels to compile for each architecture, such as 90:50 80:all 120:0",
    )
    parser.add_argument("--nvrtc", default="/usr/local/cuda/lib64/libnvrtc.so")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    return parser.parse_args()


def differences(name, new, old, code):
    if new.geometry != old.geometry:
        yield f"launches differ: {name}\n  now {new.geometry}\n  was {old.geometry}"
        return
    for ours, theirs in dict.fromkeys(zip(new.sources, old.sources, strict=True)):
        if ours in code and theirs in code and code[ours] != code[theirs]:
            yield f"code differs: {name}"


def main():
    options = parse_arguments()
    tools = (options.build / "tests/cuda/hashes").resolve()
    files = options.layers or sorted(
        [*ROOT.glob("bench/*.txt"), *ROOT.glob("tests/cuda/*/layers.txt")]
    )
    counts = {int(sm): count for sm, count in (word.split(":") for word in options.kernels)}
    libraries = {"new": options.build, **({"old": options.against} if options.against else {})}
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(options.jobs) as pool:
        recordings = {
            (side, sm): pool.submit(record, tools, library, sm, files, Path(scratch, side, str(sm)))
            for side, library in libraries.items()
            for sm in counts
        }
        new, old, chosen = {}, {}, set()
        for (side, sm), recording in recordings.items():
            jobs = recording.result()
            (new if side == "new" else old).update(jobs)
            sources = dict.fromkeys(path for job in jobs.values() for path in job.sources)
            if side == "new":
                chosen.update(sources if counts[sm] == "all" else sample(sources, int(counts[sm])))
        counterparts = {
            theirs
            for name, job in old.items()
            if job.geometry == new[name].geometry
            for ours, theirs in zip(new[name].sources, job.sources, strict=True)
            if ours in chosen
        }
        cache, wanted = options.build / "hash-cache", sorted(chosen | counterparts)
        hashes = pool.map(lambda path: hash_recorded(path, options.nvrtc, cache), wanted)
        code = dict(zip(wanted, hashes, strict=True))

    found = [line for name in old for line in differences(name, new[name], old[name], code)]
    for name, job in new.items() if not old else ():
        print(name, *(code.get(path, "-") for path in job.sources), *job.geometry, sep=" | ")
    for line in found:
        print(line)
    kernels = len({path for job in new.values() for path in job.sources})
    verdict = f"; {len(found)} differences" if old else ""
    print(f"{len(new)} jobs; {len(chosen)} of {kernels} kernels compiled{verdict}", file=sys.stderr)
    return bool(found)


if __name__ == "__main__":
    sys.exit(main())
