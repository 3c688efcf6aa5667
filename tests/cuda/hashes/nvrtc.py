"""Compiles a recorded kernel with the real NVRTC, and hashes its machine code."""

import ctypes
import functools
import hashlib
import json
import re
import struct
from pathlib import Path


@functools.cache
def load(path):
    library = ctypes.CDLL(path)
    for builtins in Path(path).parent.glob("libnvrtc-builtins.so.*.*"):
        ctypes.CDLL(builtins)
    major, minor = ctypes.c_int(), ctypes.c_int()
    library.nvrtcVersion(ctypes.byref(major), ctypes.byref(minor))
    return library, (major.value, minor.value)


def headers_of(source, folder):
    """The recorded headers that a source may include, by name."""
    found, texts = {}, [source]
    while texts:
        for name in re.findall(r'#include "([^"]+)"', texts.pop()):
            if name not in found:
                found[name] = (folder / "headers" / name).read_text()
                texts.append(found[name])
    return found


def strings(texts):
    return (ctypes.c_char_p * len(texts))(*(text.encode() for text in texts))


def compile_source(nvrtc, source, headers, architecture):
    """Returns the cubin and the compiler's log."""
    library, version = load(nvrtc)
    options = [architecture, "--std=c++17", *(["--no-cache"] if version >= (12, 9) else [])]
    program = ctypes.c_void_p()
    library.nvrtcCreateProgram(
        ctypes.byref(program),
        source.encode(),
        b"polytap.cu",
        len(headers),
        strings(headers.values()),
        strings(headers),
    )

    def fetch(what):
        size = ctypes.c_size_t()
        getattr(library, f"nvrtcGet{what}Size")(program, ctypes.byref(size))
        data = ctypes.create_string_buffer(size.value)
        getattr(library, f"nvrtcGet{what}")(program, data)
        return data.raw

    failed = library.nvrtcCompileProgram(program, len(options), strings(options))
    log = fetch("ProgramLog").rstrip(b"\0").decode()
    if failed:
        raise RuntimeError(f"NVRTC failed:\n{log}\n{source}")
    cubin = fetch("CUBIN")
    library.nvrtcDestroyProgram(ctypes.byref(program))
    return cubin, log


def hash_code(cubin):
    """Hashes the instructions, but not the names or the order of the kernels."""
    (table,) = struct.unpack_from("<Q", cubin, 0x28)
    size, count, names_index = struct.unpack_from("<HHH", cubin, 0x3A)
    sections = [struct.unpack_from("<IIQQQQ", cubin, table + i * size) for i in range(count)]
    names = cubin[sections[names_index][4] :]
    parts = [
        cubin[at : at + n] for name, *_, at, n in sections if names.startswith(b".text.", name)
    ]
    return hashlib.sha256(b"".join(sorted(parts))).hexdigest()[:16]


def hash_recorded(path, nvrtc, cache):
    """The hash is kept in `cache`, under all that decides it."""
    source, architecture = path.read_text(), (path.parent / "architecture").read_text()
    headers = headers_of(source, path.parent)
    key = json.dumps([source, headers, architecture, load(nvrtc)[1]])
    entry = cache / hashlib.sha256(key.encode()).hexdigest()
    if not entry.exists():
        cubin, _log = compile_source(nvrtc, source, headers, architecture)
        cache.mkdir(parents=True, exist_ok=True)
        entry.write_text(hash_code(cubin))
    return entry.read_text()
