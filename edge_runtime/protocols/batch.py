"""What every format decodes to, before its tags are mapped to wells and fields."""

from collections.abc import Mapping
from typing import Literal

import msgspec

from liftwatch.edge_runtime.rows import Values

BatchKind = Literal["live", "history", "gone"]


class Batch(msgspec.Struct, gc=False):
    """Values by tag, all read at one time. None stands for a bad or missing reading.

    `names` holds what the payload says of its source, such as a device's name. A `history`
    batch is backfill, and a `gone` batch lists tags whose source has died.
    """

    names: Mapping[str, object]
    timestamp: int | None
    values: Values
    kind: BatchKind = "live"
