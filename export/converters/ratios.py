"""Ratios of columns."""

import numpy as np

from liftwatch.export.builder import Builder, convert
from liftwatch.training.records.ratios import SMALLEST, WithRatios


@convert.register
def _with_ratios(part: WithRatios, x: str, g: Builder) -> str:
    if not len(part.pairs):
        return x
    top, bottom = (g.op("Gather", x, columns, axis=1) for columns in part.pairs.T)
    usable = g.op("Greater", bottom, SMALLEST)
    ratios = g.op("Where", usable, g.op("Div", top, bottom), np.float32(np.nan))
    return g.op("Concat", x, ratios, axis=1)
