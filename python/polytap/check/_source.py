"""Finds a candidate's Python source in what the user gave."""

import ast
import importlib.util
import json
import re
import warnings
from collections.abc import Mapping

# A log puts a few lines before the JSON, and may lose the break after the last of them.
_BEFORE_CALL = re.compile(r'(?:[^\n{]*\n){0,5}(?:call[^\n{=]*|[ \t]*)(?=\{\s*")')
_CODING_LINE = re.compile(r"\A((?:[ \t\f]*(?:#.*)?\n)??[ \t\f]*#.*?coding[:=][ \t]*)[-\w.]+")


def read_candidate(content: bytes, name: str) -> str:
    """The source in a file's content, which is either Python or a logged JSON call."""
    try:
        text = importlib.util.decode_source(content)
    except (SyntaxError, UnicodeError, LookupError) as error:
        raise ValueError(f"{name} is not text that Python can read: {error}") from None
    before = _BEFORE_CALL.match(text)
    like_a_call = '"kernel_code"' in text or text.lstrip().startswith("{")
    if not before or not like_a_call or _is_program(text):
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
    return re.sub(r"\r\n?", "\n", kernel_code.removeprefix("\ufeff"))


def as_file(source: str) -> bytes:
    """In UTF-8, which a coding line must then name."""
    return _CODING_LINE.sub(r"\1utf-8", source).encode()


def _is_program(text: str) -> bool:
    """A log can be valid Python too, but only as bare expressions and lines like `result: none`."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            statements = ast.parse(text).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return not all(isinstance(statement, ast.Expr | ast.AnnAssign) for statement in statements)
