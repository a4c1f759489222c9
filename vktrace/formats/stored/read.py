"""Reads the Timeline at the front of a trace, whatever the file is called."""

import binascii
import gzip
import itertools
import json
import re
import zlib
from collections.abc import Iterator
from io import BufferedReader
from pathlib import Path

from google.protobuf.message import DecodeError

from vktrace.errors import VktraceError
from vktrace.formats.stored import codec
from vktrace.formats.stored.check import DamageError, require
from vktrace.formats.stored.timeline_pb2 import Packet, Record
from vktrace.timeline.model import TimelineData

MAX_SEARCH_BYTES = 256 << 20  # of JSON before the Timeline

_CHUNK_BYTES = 1 << 20
_GZIP = b"\x1f\x8b"
_RECORD_TAG = Packet(record=Record()).SerializeToString()[:-1]
_PACKET_START = re.compile(rb"\n([\x80-\xff]{0,4}[\x00-\x7f])" + re.escape(_RECORD_TAG))
_JSON_START = re.compile(rb"(\xef\xbb\xbf)?\s*(\{|$)")
_JSON_KEY = re.compile(rb'"%b"\s{0,99}:\s{0,99}\[' % codec.JSON_KEY.encode())
_FOREIGN = "Give a trace that vktrace wrote, unpacked from any archive other than gzip."

_Stream = BufferedReader | gzip.GzipFile


def read_trace(path: Path) -> TimelineData:
    """Read either format, gzipped or not. Damage gives a partial timeline or an error."""
    try:
        with path.open("rb") as file:
            return codec.decode(_records(file))
    except DamageError as error:
        cause = f"the trace is damaged ({error}). Copy it again, or record it anew."
    except VktraceError as error:
        cause = str(error)
    except OSError as error:
        cause = f"{error.strerror}. Give the path of a trace file."
    except MemoryError:
        cause = "its timeline does not fit in memory. Read it on a machine with more."
    raise VktraceError(f"Cannot read {path}: {cause}")


def _records(stream: _Stream) -> Iterator[Record]:
    try:
        if stream.peek(2).startswith(_GZIP):
            stream = gzip.GzipFile(fileobj=stream)
        front = stream.read(16)
        if not front:
            raise VktraceError("the file is empty. Copy it again, or record it anew.")
        if _PACKET_START.match(front):
            yield from _packet_records(front, stream)
        elif _JSON_START.match(front):
            yield from _json_records(front, stream)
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


def _json_records(front: bytes, stream: _Stream) -> Iterator[Record]:
    """The array holds only base64 strings, so it is split at its quotes and the rest is unread."""
    chunks = iter(lambda: stream.read1(_CHUNK_BYTES), b"")
    parts: list[bytes] = []
    size, quoted = 0, False
    for chunk in itertools.chain([_after_key(front, chunks)], chunks):
        *ended, rest = chunk.split(b'"')
        for part in ended:
            if quoted:
                yield Record.FromString(_from_base64(b"".join([*parts, part])))
            parts, size, quoted = [], 0, not quoted
        if quoted:
            parts.append(rest)
        size += len(rest)
        _check_size(size * 3 // 4)


def _from_base64(text: bytes) -> bytes:
    if b"\\" in text:  # some JSON libraries escape `+`, `=` or `/`
        text = json.loads(b'"%b"' % text).encode()
    return binascii.a2b_base64(text)


def _after_key(text: bytes, chunks: Iterator[bytes]) -> bytes:
    searched = 0
    for chunk in chunks:
        text = text[-256:] + chunk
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
