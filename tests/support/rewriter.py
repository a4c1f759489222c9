"""Asks the rewriting service for a shader, as the layer does."""

import ctypes
import socket

from vktrace.capture.enums import Probe
from vktrace.capture.messages import RewriteReply, RewriteRequest


def connect(path):
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(path)
    return connection


def send(path, message):
    with connect(path) as connection, connection.makefile("rb") as stream:
        connection.sendall(message)
        reply = RewriteReply.from_buffer_copy(stream.read(ctypes.sizeof(RewriteReply)))
        return reply.rewritten, stream.read(reply.payload_bytes)


def request(code, entry=b"main", push_offset=120):
    header = RewriteRequest(
        push_offset, push_offset + 8, True, Probe.LEAN, 0, len(entry), len(code)
    )
    return bytes(header) + entry + code
