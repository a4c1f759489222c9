# mypy: allow-any-generics
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Trace(_message.Message):
    __slots__ = ("packet",)
    PACKET_FIELD_NUMBER: _ClassVar[int]
    packet: _containers.RepeatedCompositeFieldContainer[Packet]
    def __init__(self, packet: _Optional[_Iterable[_Union[Packet, _Mapping]]] = ...) -> None: ...

class Packet(_message.Message):
    __slots__ = ("record",)
    RECORD_FIELD_NUMBER: _ClassVar[int]
    record: Record
    def __init__(self, record: _Optional[_Union[Record, _Mapping]] = ...) -> None: ...

class Record(_message.Message):
    __slots__ = ("version", "crc32", "size", "deflated")
    VERSION_FIELD_NUMBER: _ClassVar[int]
    CRC32_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    DEFLATED_FIELD_NUMBER: _ClassVar[int]
    version: int
    crc32: int
    size: int
    deflated: bytes
    def __init__(self, version: _Optional[int] = ..., crc32: _Optional[int] = ..., size: _Optional[int] = ..., deflated: _Optional[bytes] = ...) -> None: ...

class Header(_message.Message):
    __slots__ = ("fields", "tables", "block_rows")
    class FieldsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: bytes
        def __init__(self, key: _Optional[str] = ..., value: _Optional[bytes] = ...) -> None: ...
    FIELDS_FIELD_NUMBER: _ClassVar[int]
    TABLES_FIELD_NUMBER: _ClassVar[int]
    BLOCK_ROWS_FIELD_NUMBER: _ClassVar[int]
    fields: _containers.ScalarMap[str, bytes]
    tables: _containers.RepeatedCompositeFieldContainer[TableHeader]
    block_rows: int
    def __init__(self, fields: _Optional[_Mapping[str, bytes]] = ..., tables: _Optional[_Iterable[_Union[TableHeader, _Mapping]]] = ..., block_rows: _Optional[int] = ...) -> None: ...

class TableHeader(_message.Message):
    __slots__ = ("name", "rows", "enums")
    class EnumsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Enum
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Enum, _Mapping]] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    ENUMS_FIELD_NUMBER: _ClassVar[int]
    name: str
    rows: int
    enums: _containers.MessageMap[str, Enum]
    def __init__(self, name: _Optional[str] = ..., rows: _Optional[int] = ..., enums: _Optional[_Mapping[str, Enum]] = ...) -> None: ...

class Enum(_message.Message):
    __slots__ = ("names",)
    class NamesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: int
        value: str
        def __init__(self, key: _Optional[int] = ..., value: _Optional[str] = ...) -> None: ...
    NAMES_FIELD_NUMBER: _ClassVar[int]
    names: _containers.ScalarMap[int, str]
    def __init__(self, names: _Optional[_Mapping[int, str]] = ...) -> None: ...

class Block(_message.Message):
    __slots__ = ("table", "first_row", "columns")
    TABLE_FIELD_NUMBER: _ClassVar[int]
    FIRST_ROW_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    table: str
    first_row: int
    columns: _containers.RepeatedCompositeFieldContainer[Column]
    def __init__(self, table: _Optional[str] = ..., first_row: _Optional[int] = ..., columns: _Optional[_Iterable[_Union[Column, _Mapping]]] = ...) -> None: ...

class Column(_message.Message):
    __slots__ = ("name", "first", "planes")
    NAME_FIELD_NUMBER: _ClassVar[int]
    FIRST_FIELD_NUMBER: _ClassVar[int]
    PLANES_FIELD_NUMBER: _ClassVar[int]
    name: str
    first: int
    planes: _containers.RepeatedScalarFieldContainer[bytes]
    def __init__(self, name: _Optional[str] = ..., first: _Optional[int] = ..., planes: _Optional[_Iterable[bytes]] = ...) -> None: ...
