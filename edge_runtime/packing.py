"""MessagePack that carries numpy arrays, so that nothing stored needs pickle."""

from typing import Any, TypeVar

import msgspec
import numpy as np

T = TypeVar("T")


def _pack_numpy(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        parts = (value.dtype.str, value.shape, value.tobytes())
        return msgspec.msgpack.Ext(1, msgspec.msgpack.encode(parts))
    raise NotImplementedError(f"cannot store a {type(value).__name__}")


def _unpack_array(_code: int, data: memoryview) -> Any:
    dtype, shape, raw = msgspec.msgpack.decode(data, type=tuple[str, tuple[int, ...], bytes])
    return np.frombuffer(raw, dtype).reshape(shape).copy()


def pack(value: object) -> bytes:
    return msgspec.msgpack.encode(value, enc_hook=_pack_numpy)


def unpack(data: bytes, kind: type[T]) -> T:
    return msgspec.msgpack.decode(data, type=kind, ext_hook=_unpack_array, dec_hook=lambda _, v: v)
