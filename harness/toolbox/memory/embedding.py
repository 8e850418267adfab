"""Turn texts into vectors: with a sentence model on ONNX, or with a function of the user's."""

from __future__ import annotations

import asyncio
import inspect
import os
import threading
from collections.abc import Callable
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any, TypeVar
from unittest.mock import patch

from harness.core.background import wait_for
from harness.core.errors import SetupError
from harness.core.threads import in_a_thread
from harness.toolbox.extras import import_extra

T = TypeVar("T")
Embed = Callable[[list[str]], Any]  # gives a vector for each text, as lists or an array; it may be async

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"

_FILES = ("tokenizer.json", "onnx/model.onnx")
_MAX_TOKENS = 512
_loading = threading.Lock()  # the first tool calls may come at once, and should share one model
_loop_of_the_run: ContextVar[asyncio.AbstractEventLoop | None] = ContextVar("loop_of_the_run", default=None)


async def off_the_loop(work: Callable[[], T]) -> T:
    """Do `work` on a thread. An async embedder that it calls still runs on this loop, which may own its client."""
    token = _loop_of_the_run.set(asyncio.get_running_loop())
    try:
        result: T = await in_a_thread(work)
    finally:
        _loop_of_the_run.reset(token)
    return result


def vectors_of(texts: list[str], embed: Embed) -> Any:
    """A float32 array with a row for each text."""
    numpy, given = import_extra("numpy", "memory"), embed(texts)
    if inspect.iscoroutine(given):
        loop = _loop_of_the_run.get()
        given = asyncio.run_coroutine_threadsafe(given, loop).result() if loop else wait_for(given)
    try:
        vectors = numpy.array(list(given), dtype="float32")
    except (TypeError, ValueError):
        vectors = numpy.zeros(0)
    if vectors.ndim != 2 or len(vectors) != len(texts) or not vectors.size or not numpy.isfinite(vectors).all():
        raise SetupError(
            f"embed= takes a list of texts, and must give a vector of numbers for each, not {given!r:.80}."
        )
    return vectors


def embed_with_onnx(folder: Path | None, texts: list[str]) -> Any:
    """The mean of a text's token vectors. Without a `folder`, the default model is downloaded on first use."""
    numpy = import_extra("numpy", "memory")
    with _loading:
        tokenizer, session = _load(folder)
    vectors = []
    for encoded in tokenizer.encode_batch(texts):
        tokens = {
            "input_ids": encoded.ids,
            "attention_mask": encoded.attention_mask,
            "token_type_ids": encoded.type_ids,
        }
        inputs = {each.name: numpy.array([tokens[each.name]], dtype="int64") for each in session.get_inputs()}
        vectors.append(session.run(None, inputs)[0][0].mean(axis=0))
    return vectors


@cache
def _load(folder: Path | None) -> tuple[Any, Any]:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # ONNX Runtime otherwise reports its use to Microsoft
    onnxruntime, tokenizers = (import_extra(name, "memory") for name in ("onnxruntime", "tokenizers"))
    tokenizer_file, model_file = (_in_folder(folder, name) if folder else _downloaded(name) for name in _FILES)
    try:
        session = onnxruntime.InferenceSession(model_file, providers=["CPUExecutionProvider"])
        return _tokenizer(tokenizers, tokenizer_file), session
    except Exception as error:  # both libraries raise types of their own, with no common base
        raise SetupError(f"Cannot load the embedding model in {folder or DEFAULT_MODEL}: {error}") from None


def _tokenizer(tokenizers: Any, file: str) -> Any:
    tokenizer = tokenizers.Tokenizer.from_file(file)
    if not hasattr(tokenizer, "compile"):  # before tokenizers 1.0
        tokenizer.no_padding()
        tokenizer.enable_truncation(_MAX_TOKENS)
        return tokenizer
    tokenizer.padding, tokenizer.truncation = None, tokenizers.Truncation(_MAX_TOKENS)
    return tokenizer.compile()


def _in_folder(folder: Path, name: str) -> str:
    for path in (folder / name, folder / Path(name).name):
        if path.is_file():
            return str(path)
    raise SetupError(f"{folder} is no embedding model, since it has no {Path(name).name}.")


def _downloaded(name: str) -> str:
    hub = import_extra("huggingface_hub", "memory")
    try:
        cached = hub.try_to_load_from_cache(DEFAULT_MODEL, name)
        with patch.object(hub.constants, "HF_HUB_DISABLE_TELEMETRY", True):  # else it reports what runs it
            return cached if isinstance(cached, str) else str(hub.hf_hub_download(DEFAULT_MODEL, name))
    except Exception as error:
        advice = f"Give embed= a folder that holds its {' and '.join(_FILES)}."
        raise SetupError(f"Cannot download the embedding model {DEFAULT_MODEL}: {error} {advice}") from None
