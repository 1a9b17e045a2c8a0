"""What a file cannot say about itself. Imports nothing heavy: `--help` loads this module."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

DateOrder = Literal["dmy", "mdy", "ymd"]
Mark = Literal["point", "comma"]


class ReadOptions(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    column: Annotated[
        list[str],
        Meta(description="Say which column holds a field, as FIELD=HEADER: well='Asset No'."),
    ] = []
    timezone: Annotated[
        str | None,
        Meta(description="Zone of times written without one, such as America/Chicago; else UTC."),
    ] = None
    date_order: Annotated[
        DateOrder | None,
        Meta(description="How to read a date like 03/04/2026, where the file leaves it open."),
    ] = None
    decimal: Annotated[
        Mark | None,
        Meta(description="The decimal mark of a number like 1,234, where the file leaves it open."),
    ] = None
    encoding: Annotated[
        str, Meta(description="Encoding of text files with no byte-order mark, such as cp1252.")
    ] = "utf-8"
    sheet: Annotated[
        str | None, Meta(description="The one sheet to read from a workbook that has several.")
    ] = None
    channel: Annotated[
        int | None, Meta(description="The channel of a WAV file that has several, from 1.")
    ] = None
    well_name: Annotated[
        str | None, Meta(description="The well of files that name none; else the file's name.")
    ] = None
    tag_pattern: Annotated[
        str | None,
        Meta(description="How a tag or header holds the well and the field: '{well}_{field}'."),
    ] = None
    labels: Annotated[
        str | None,
        Meta(description="A list of events (well, start, end, fault) or failures (well, date)."),
    ] = None
    lead: Annotated[
        str, Meta(description="How long before each listed failure the rows count as that fault.")
    ] = "14d"
    downtime: Annotated[
        str, Meta(description="How long a failed well is down, where nothing shows its restart.")
    ] = "7d"
    restart: Annotated[
        str, Meta(description="How long after a listed event or repair the rows stay unlabelled.")
    ] = "2d"
