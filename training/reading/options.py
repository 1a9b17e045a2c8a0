"""What a file cannot say about itself. Imports nothing heavy: `--help` loads this module."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta


class ReadOptions(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    column: Annotated[
        list[str],
        Meta(description="Say which column holds a field, as FIELD=HEADER: well='Asset No'."),
    ] = []
    timezone: Annotated[
        str, Meta(description="Zone of times written without one, such as America/Chicago.")
    ] = "UTC"
    date_order: Annotated[
        Literal["dmy", "mdy", "ymd"] | None,
        Meta(description="How to read a date like 03/04/2026, where the file leaves it open."),
    ] = None
    decimal: Annotated[
        Literal["point", "comma"] | None,
        Meta(description="The decimal mark of a number like 1,234, where the file leaves it open."),
    ] = None
    encoding: Annotated[
        str | None, Meta(description="Text encoding, such as cp1251, when it is not UTF-8.")
    ] = None
    sheet: Annotated[
        str | None, Meta(description="The sheet to read from a workbook that has several.")
    ] = None
