"""Reads the Timeline at the front of a trace, whatever the file is called."""

import binascii
import codecs
import gzip
import itertools
import json
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from io import BufferedReader
from pathlib import Path

from google.protobuf.message import DecodeError

from vktrace.errors import VktraceError
from vktrace.formats.archive import Opener, open_files
from vktrace.formats.stored import codec
from vktrace.formats.stored.check import DamageError, require
from vktrace.formats.stored.timeline_pb2 import Packet, Record
from vktrace.text import some
from vktrace.timeline.model import TimelineData

MAX_SEARCH_BYTES = 256 << 20  # of JSON before the Timeline

_CHUNK_BYTES = 1 << 20
_GZIP = b"\x1f\x8b"
_UTF16_MARKS = codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE
_LFS_POINTER = b"version https://"
_RECORD_TAG = Packet(record=Record()).SerializeToString()[:-1]
_PACKET_START = re.compile(rb"\n([\x80-\xff]{0,4}[\x00-\x7f])" + re.escape(_RECORD_TAG))
_JSON_START = re.compile(rb"(\xef\xbb\xbf)?\s*(\{|$)")
_JSON_KEY = re.compile(rb'"%b"\s{0,99}:\s{0,99}\[' % codec.JSON_KEY.encode())
# The tag, a length, and the tags of `version` and `crc32`. Chance does not produce seven bytes.
_RECORD_START = re.compile(
    re.escape(_RECORD_TAG) + rb"[\x80-\xff]{0,4}[\x00-\x7f]\x08[\x01-\x7f]\x15"
)
_FOREIGN = "Give a trace that vktrace wrote, unpacked from any archive other than zip or gzip."
_OVERLAP_BYTES = 256  # between two chunks that are searched, so that no match is split

_Stream = BufferedReader | gzip.GzipFile


def read_trace(path: Path) -> TimelineData:
    """Read either format, also gzipped or in a zip. Damage gives a partial timeline or an error."""
    with open_trace_file(path) as file:
        records = _records(file)
        timeline = codec.decode(records)
        with suppress(DamageError):  # what follows the timeline matters only if it is another one
            for _ in records:
                pass
        return timeline


@contextmanager
def open_trace_file(path: Path) -> Iterator[BufferedReader]:
    """The file itself, or the one trace in a zip. Any failure, in the block too, names the path."""
    with _explained(path), open_files(path) as files, _only_trace(files)() as file:
        yield file


def traces_in_zip(path: Path) -> list[Path]:
    """An empty `.pftrace` is among them: it is a run that failed, and must not go unnoticed."""
    with _explained(path), open_files(path) as files:
        return sorted(name for name in files if name.suffix == ".pftrace" or _is_trace(files[name]))


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
        return
    except DamageError as error:
        cause = f"the trace is damaged ({error}). Copy it again, or record it anew."
    except VktraceError as error:
        cause = str(error)
    except OSError as error:
        cause = f"{error.strerror}. Give the path of a trace file."
    except MemoryError:
        cause = "its timeline does not fit in memory. Read it on a machine with more."
    raise VktraceError(f"Cannot read {path}: {cause}")


def _only_trace(files: dict[Path, Opener]) -> Opener:
    """An artifact may also hold logs, reports and other tools' traces."""
    traces = sorted(name for name in files if len(files) == 1 or _is_trace(files[name]))
    if not traces:
        raise VktraceError("the zip holds no vktrace trace there. Check what the job uploads.")
    if len(traces) > 1:
        listed = some([str(trace) for trace in traces])
        raise VktraceError(f"the zip holds {len(traces):,} traces. Name one of them: {listed}")
    return files[traces[0]]


def _is_trace(opener: Opener) -> bool:
    with opener() as file, suppress(EOFError, gzip.BadGzipFile, zlib.error):
        front = _unzipped(file).read(_CHUNK_BYTES)
        front = b"".join(_in_utf8(front))
        is_json = _JSON_START.match(front) and _JSON_KEY.search(front)
        return bool(is_json or _PACKET_START.match(front))
    return False


def _unzipped(file: BufferedReader) -> _Stream:
    return gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP) else file


def _records(file: BufferedReader) -> Iterator[Record]:
    try:
        stream = _unzipped(file)
        front = stream.read(16)
        if not front:
            raise VktraceError("the file is empty. Copy it again, or record it anew.")
        if _PACKET_START.match(front):
            yield from _packet_records(front, stream)
        elif _JSON_START.match(b"".join(_in_utf8(front))):
            yield from _json_records(_in_utf8(front, _chunks(stream)))
        elif front == _LFS_POINTER:
            raise VktraceError("it is only a Git LFS pointer. Fetch the trace with `git lfs pull`.")
        else:
            raise VktraceError(f"it is not a vktrace trace. {_FOREIGN}")
    except EOFError:
        return
    except (gzip.BadGzipFile, zlib.error) as error:
        raise DamageError("its gzip stream is corrupt") from error
    except (DecodeError, binascii.Error, json.JSONDecodeError, UnicodeError) as error:
        raise DamageError("a record cannot be decoded") from error


def _packet_records(front: bytes, stream: _Stream) -> Iterator[Record]:
    while len(front) == 16:  # every record is longer than that
        match = _PACKET_START.match(front)
        if not match:
            _refuse_another_trace(front, _chunks(stream))
            raise DamageError("a record is missing")
        size = sum((byte & 0x7F) << 7 * k for k, byte in enumerate(match[1]))
        body = front[match.end(1) :]
        _check_size(size)
        require(size >= len(body), "a record is too short")
        body += stream.read(size - len(body))
        if len(body) < size:
            return
        yield Packet.FromString(body).record
        front = stream.read(16)


def _json_records(chunks: Iterator[bytes]) -> Iterator[Record]:
    """The array holds only base64 strings, so it is split at its quotes and nothing is parsed."""
    parts: list[bytes] = []
    size, quoted = 0, False
    for chunk in itertools.chain([_after_key(chunks)], chunks):
        in_array, closed, after = chunk.partition(b"]")
        *ended, rest = in_array.split(b'"')
        for part in ended:
            if quoted:
                yield Record.FromString(_from_base64(b"".join([*parts, part])))
            parts, size, quoted = [], 0, not quoted
        if quoted:
            parts.append(rest)
        size += len(rest)
        _check_size(size * 3 // 4)
        if closed:
            _refuse_another_trace(after, chunks)
            return


def _chunks(stream: _Stream) -> Iterator[bytes]:
    return iter(lambda: stream.read1(_CHUNK_BYTES), b"")


def _in_utf8(front: bytes, rest: Iterable[bytes] = ()) -> Iterator[bytes]:
    """Windows PowerShell saves as UTF-16 whatever text is redirected to a file."""
    chunks = itertools.chain([front], rest)
    if not front.startswith(_UTF16_MARKS):
        return chunks
    return (text.encode() for text in codecs.iterdecode(chunks, "utf-16", "replace"))


def _refuse_another_trace(text: bytes, chunks: Iterator[bytes]) -> None:
    """Joined traces may come from different boots, and Perfetto confuses their tracks."""
    for chunk in itertools.chain([b""], chunks):
        text += chunk
        # A plain search rules out nearly every chunk, and is several times as fast as a pattern.
        has_json = codec.JSON_KEY.encode() in text and _JSON_KEY.search(text)
        if has_json or (_RECORD_TAG[:1] in text and _RECORD_START.search(text)):
            raise VktraceError(
                "it holds several traces, joined end to end. Give them one at a time, or give "
                "`vktrace diff` their folder."
            )
        text = text[-_OVERLAP_BYTES:]


def _from_base64(text: bytes) -> bytes:
    if b"\\" in text:  # some JSON libraries escape `+`, `=` or `/`
        text = json.loads(b'"%b"' % text).encode()
    return binascii.a2b_base64(text)


def _after_key(chunks: Iterator[bytes]) -> bytes:
    text, searched = b"", 0
    for chunk in chunks:
        text = text[-_OVERLAP_BYTES:] + chunk
        if match := _JSON_KEY.search(text):
            return text[match.end() :]
        searched += len(chunk)
        if searched > MAX_SEARCH_BYTES:
            break
    within = f" in its first {MAX_SEARCH_BYTES >> 20} MiB" if searched > MAX_SEARCH_BYTES else ""
    raise VktraceError(f'it is JSON with no "{codec.JSON_KEY}"{within}. {_FOREIGN}')


def _check_size(size: int) -> None:
    limit = codec.MAX_RECORD_BYTES
    require(size <= limit, f"a record is over the limit of {limit >> 20} MiB")
