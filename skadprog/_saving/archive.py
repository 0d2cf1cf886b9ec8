"""The file: a skops archive with a header of our own, and limits on what it may unpack to."""

import io
import json
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import SpooledTemporaryFile
from typing import IO, Any

from skadprog._saving.plain import Saved

FORMAT = 5
HEADER = "skadprog.json"
SCHEMA = "schema.json"
MOST_BYTES = 8 * 2**30  # unpacked; ten times an atlas at 1 mm
# A file of any size may unpack to FREE_BYTES, and a larger one to MOST_GROWTH times its size.
FREE_BYTES = 2**27
MOST_GROWTH = 12
MOST_ENTRIES = 3_000_000  # of the JSON, where each takes up to 100 bytes in memory; some 25,000 trees
COMPRESSIONS = (zipfile.ZIP_DEFLATED, zipfile.ZIP_STORED)


def pack(plain: Any, header: dict[str, Any]) -> io.BytesIO:
    import skops.io

    # What packs too well to pass the limit, such as an atlas of masks, is stored as it is.
    for compression in COMPRESSIONS:
        buffer = io.BytesIO()
        skops.io.dump(plain, buffer, compression=compression)
        with zipfile.ZipFile(buffer, "a") as archive:
            archive.writestr(HEADER, json.dumps({"format": FORMAT} | header))
        if _unpacked_size(archive) <= _limit(buffer):
            break
    return buffer


def read_header(file: IO[bytes], name: str) -> dict[str, Any]:
    """The header of a file that is ours, whole, of a known format and within the limit."""
    try:
        with zipfile.ZipFile(file) as archive:
            size = _unpacked_size(archive)
            if any(member.compress_type not in COMPRESSIONS for member in archive.filelist):
                raise KeyError("zipfile unpacks the other methods without a limit")
            header = _read_json(archive, HEADER) if size <= _limit(file) else {"format": FORMAT}
        newer = header["format"] > FORMAT
    except Exception as error:
        file.seek(0)
        begins_like_a_zip = b"PK".startswith(file.read(2))
        if begins_like_a_zip and not isinstance(error, KeyError):
            raise ValueError(f"{name} is cut off or damaged. Get a new copy of it.") from error
        raise ValueError(
            f"{name} was not written by skadprog.save. Pickles and plain skops files are not opened: ask "
            "for the model to be saved with skadprog.save."
        ) from None
    if newer:
        raise ValueError(
            f"{name} has format {header['format']}, from the newer skadprog {header.get('skadprog')}. This "
            f"release reads up to format {FORMAT}. Upgrade skadprog."
        )
    if size > _limit(file):
        remedy = (
            " If you trust it, unzip it and zip it again without compression." if size <= MOST_BYTES else ""
        )
        raise ValueError(f"{name} unpacks to {size:,} bytes; the limit is {_limit(file):,}.{remedy}")
    return header


@contextmanager
def unpack(file: IO[bytes], format: int) -> Iterator[Any]:
    """A copy for skops to read, in which every object of ours is a `Saved`.

    Members are copied piece by piece, so none grows beyond the size that it states.
    """
    with SpooledTemporaryFile(FREE_BYTES) as copy:
        with zipfile.ZipFile(file) as source, zipfile.ZipFile(copy, "w") as target:
            loaded: dict[Any, int] = {}

            def visit(node: dict) -> dict:
                if isinstance(node.get("file"), str):
                    loaded[node.get("__id__") or object()] = source.getinfo(node["file"]).file_size
                return _tagged(node) if format == 1 else node

            target.writestr(SCHEMA, json.dumps(_read_json(source, SCHEMA, visit)))
            if sum(loaded.values()) > _limit(file):  # many arrays may name one member
                raise ValueError(f"its arrays take more than the limit of {_limit(file):,} bytes")
            for member in set(source.namelist()) - {HEADER, SCHEMA}:
                with source.open(member) as packed, target.open(member, "w", force_zip64=True) as plain:
                    shutil.copyfileobj(packed, plain)
        yield copy


def _tagged(node: dict) -> dict:
    """Format 1 named each class of ours. That name is the first tag of the class."""
    if node.get("__loader__") != "ObjectNode" or not node["__module__"].startswith("skadprog."):
        return node

    def wrap(kind: str, loader: str, content: Any, **more: Any) -> dict:
        return {"__module__": "builtins", "__class__": kind, "__loader__": loader, "content": content, **more}

    tag = wrap("str", "JsonNode", json.dumps(f"{node['__class__']}/1"), is_json=True)
    key_types = wrap("list", "ListNode", [wrap("str", "TypeNode", None)] * 2)
    state = wrap("dict", "DictNode", {"tag": tag, "fields": node["content"]}, key_types=key_types)
    return node | {"__module__": Saved.__module__, "__class__": Saved.__name__, "content": state}


def _read_json(archive: zipfile.ZipFile, member: str, visit: Any = None) -> Any:
    with archive.open(member) as file:
        text = file.read(min(archive.getinfo(member).file_size, FREE_BYTES))
    n_entries = sum(text.count(mark) for mark in (b",", b"[", b"{"))
    if len(text) == FREE_BYTES or n_entries > MOST_ENTRIES:
        raise ValueError(f"it lists more than the limit of {MOST_ENTRIES:,} entries or {FREE_BYTES:,} bytes")
    return json.loads(text, object_hook=visit)


def _unpacked_size(archive: zipfile.ZipFile) -> int:
    return sum(member.file_size for member in archive.filelist)


def _limit(file: IO[bytes]) -> int:
    packed_size = file.seek(0, io.SEEK_END)
    return min(max(FREE_BYTES, MOST_GROWTH * packed_size), MOST_BYTES)
