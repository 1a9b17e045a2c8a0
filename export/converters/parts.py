"""Arithmetic and composition."""

from typing import Any

import numpy as np

from liftwatch.export.builder import Builder, convert
from liftwatch.training import parts


@convert.register
def _pick(part: parts.Pick, x: dict[str, str], g: Builder) -> str:
    return x[part.name]


@convert.register
def _extend(part: parts.Extend, x: dict[str, str], g: Builder) -> dict[str, str]:
    return x | {part.name: convert(part.part, x, g)}


@convert.register
def _chain(part: parts.Chain, x: Any, g: Builder) -> Any:
    for step in part.parts:
        x = convert(step, x, g)
    return x


@convert.register
def _concat(part: parts.Concat, x: Any, g: Builder) -> str:
    return g.op("Concat", *(convert(each, x, g) for each in part.parts), axis=1)


@convert.register
def _blend(part: parts.Blend, x: Any, g: Builder) -> str:
    pairs = zip(part.parts, part.weights, strict=True)
    terms = [g.op("Mul", g.double(convert(each, x, g)), float(weight)) for each, weight in pairs]
    return g.single(g.op("Sum", *terms))


@convert.register
def _columns(part: parts.Columns, x: str, g: Builder) -> str:
    return g.op("Gather", x, part.index.astype(np.int64), axis=1)


@convert.register
def _impute(part: parts.Impute, x: str, g: Builder) -> str:
    return g.op("Where", g.op("IsNaN", x), part.fill.astype(np.float32), x)


@convert.register
def _scale(part: parts.Scale, x: str, g: Builder) -> str:
    scaled = g.op("Mul", g.double(x), np.asarray(part.gain, np.float64))
    return g.single(g.op("Add", scaled, np.asarray(part.offset, np.float64)))


@convert.register
def _affine(part: parts.Affine, x: str, g: Builder) -> str:
    product = g.op("MatMul", g.double(x), part.weight.astype(np.float64))
    return g.single(g.op("Add", product, np.asarray(part.bias, np.float64)))


@convert.register
def _asinh(part: parts.Asinh, x: str, g: Builder) -> str:
    """Spelled out, because onnxruntime's Asinh has no float64 form."""
    x = g.double(x)
    root = g.op("Sqrt", g.op("Add", g.op("Mul", x, x), 1.0))
    return g.single(g.op("Mul", g.op("Sign", x), g.op("Log", g.op("Add", g.op("Abs", x), root))))


@convert.register
def _log(part: parts.Log, x: str, g: Builder) -> str:
    return g.single(g.op("Log", g.op("Add", g.op("Max", g.double(x), 0.0), part.floor)))


@convert.register
def _softmax(part: parts.Softmax, x: str, g: Builder) -> str:
    return g.single(g.op("Softmax", g.double(x), axis=1))
