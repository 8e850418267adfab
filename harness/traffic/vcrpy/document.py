"""The bytes of a vcrpy file as plain data, within stated limits. Nothing that the file names is constructed."""

from __future__ import annotations

import codecs
import io
from typing import Any

import urllib3
import yaml

from harness.core.jsonio import MAX_DEPTH, loads

MAX_BYTES = 256 * 2**20  # of a file, and again of its bodies together, once decompressed and with aliases expanded
MAX_YAML_NODES = 2_000_000

_GZIP = b"\x1f\x8b"


class _Loader(yaml.CSafeLoader):
    """Reads a tagged Python object as the data inside it."""


def _inner_data(loader: Any, tag: str, node: yaml.Node) -> Any:
    if isinstance(node, yaml.ScalarNode):
        return loader.construct_scalar(node)
    if isinstance(node, yaml.SequenceNode):
        items = loader.construct_sequence(node, deep=True)
        return items[0] if "python/object" in node.tag and items else items  # such as a header's name, as an istr
    fields = loader.construct_mapping(node, deep=True)
    content = fields.get("args") or fields.get("state")  # a body that was an iterator or a BytesIO
    return content[0] if isinstance(content, list) else fields.get("dictitems", fields)


_Loader.add_multi_constructor("", _inner_data)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda loader, node: node.value)  # JSON has no dates


def decompress(data: bytes, encoding: str = "", limit: int = MAX_BYTES) -> bytes:
    """Recorders often keep a Content-Encoding header after decoding the body, or drop it without decoding."""
    headers = {"content-encoding": "gzip" if data.startswith(_GZIP) else encoding}
    try:
        plain = urllib3.HTTPResponse(io.BytesIO(data), headers, preload_content=False).read(limit + 1) or data
    except urllib3.exceptions.DecodeError:
        if data.startswith(_GZIP):
            raise ValueError("its gzip data is damaged") from None
        plain = data
    if len(plain) > limit:
        raise ValueError(f"it is larger than the limit of {MAX_BYTES >> 20} MiB, once decompressed")
    return plain


def parse(data: bytes) -> Any:
    """Raises ValueError."""
    if data[:1024].removeprefix(codecs.BOM_UTF8).lstrip().startswith((b"{", b"[")):
        return loads(data)
    try:
        _check_limits(data)
        return yaml.load(data, _Loader)
    except yaml.MarkedYAMLError as error:
        where = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ValueError(f"its YAML cannot be read{where}: {error.problem}") from None
    except (yaml.YAMLError, LookupError, TypeError, RecursionError) as error:
        raise ValueError(f"it is not YAML: {str(error).partition(chr(10))[0]}") from None


def _check_limits(data: bytes) -> None:
    """Measures the document as it would be with its aliases expanded, without building it."""
    nodes = size = 0
    anchored: dict[str | None, tuple[int, int]] = {}
    unclosed: list[tuple[str | None, int, int]] = []
    for event in yaml.parse(data, _Loader):
        if isinstance(event, yaml.ScalarEvent):
            anchored[event.anchor] = 1, len(event.value)
            nodes, size = nodes + 1, size + len(event.value)
        elif isinstance(event, yaml.CollectionStartEvent):
            unclosed.append((event.anchor, nodes, size))
            nodes += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, nodes_before, size_before = unclosed.pop()
            anchored[anchor] = nodes - nodes_before, size - size_before
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchored:
                raise ValueError(f"the alias *{event.anchor} refers to nothing, or to what contains it")
            nodes, size = nodes + anchored[event.anchor][0], size + anchored[event.anchor][1]
        if len(unclosed) > MAX_DEPTH:
            raise ValueError(f"it is nested deeper than the limit of {MAX_DEPTH} levels")
        if nodes > MAX_YAML_NODES or size > MAX_BYTES:
            raise ValueError(f"it expands past the limit of {MAX_YAML_NODES:,} nodes or {MAX_BYTES >> 20} MiB")
