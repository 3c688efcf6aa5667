"""Finds a candidate's Python source in what the user gave."""

import codecs
import json
import re
from collections.abc import Mapping

# A log puts a few lines before the JSON, and may lose the break after the last of them.
_BEFORE_CALL = re.compile(r'(?:[^\n{]*\n){0,5}(?:call[^\n{=]*|[ \t]*)(?=\{\s*")')


def read_candidate(content: bytes, name: str) -> str:
    """The source in a file's content, which is either Python or a logged JSON call."""
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = _plain(content.decode("utf-16" if is_wide else "utf-8"))
    except UnicodeDecodeError as error:
        raise ValueError(f"{name} is not text: {error}") from None
    before = _BEFORE_CALL.match(text)
    if not before or (name.endswith(".py") and '"kernel_code"' not in text):
        return source_of(text)
    try:
        call, _ = json.JSONDecoder(strict=False).raw_decode(text, before.end())
    except (json.JSONDecodeError, RecursionError) as error:
        raise ValueError(f"{name} holds broken JSON: {error}") from None
    return source_of(call)


def source_of(kernel_code: str | Mapping[str, str]) -> str:
    if isinstance(kernel_code, Mapping):
        if "kernel_code" not in kernel_code:
            raise ValueError(f'the call has no "kernel_code", only {list(kernel_code)}')
        kernel_code = kernel_code["kernel_code"]
    if not isinstance(kernel_code, str):
        raise ValueError(f"kernel_code must be a string, not {type(kernel_code).__name__}")
    if not kernel_code.strip():
        raise ValueError("the candidate is empty")
    return _plain(kernel_code)


def _plain(text: str) -> str:
    return text.removeprefix("\ufeff").replace("\r\n", "\n")
