"""Files made ready for release. Each is checked here, so that a mistake never reaches the field."""

from pathlib import Path

import msgspec

from liftwatch.deploy import console
from liftwatch.deploy.fleet.rollout import Parcel
from liftwatch.edge_runtime.durations import parse_duration
from liftwatch.edge_runtime.errors import InputError
from liftwatch.edge_runtime.releases import history
from liftwatch.training.reading.options import ReadOptions


def bundle_parcel(path: Path, target: str, shadow: bool) -> Parcel:
    from liftwatch.edge_runtime.model import Model

    manifest = Model.load(path).manifest  # Replays the probes.
    if manifest.simulated:
        console.print_notes([f"{path} was trained on simulated data"])
    return Parcel("shadow" if shadow else "model", manifest.name, target, path.read_bytes())


def wells_parcels(path: Path, target: str, options: ReadOptions) -> list[Parcel]:
    from liftwatch.deploy.fleet.wells import read_wells

    tables = {f"gateway:{g}" if g else target: w for g, w in read_wells(path, options).items()}
    if target != "all" and target not in tables:
        raise InputError(
            f"{path} names its gateways: give --to all, or gateway:NAME with one of them"
        )
    chosen = tables if target == "all" else {target: tables[target]}
    wells = [well for table in chosen.values() for well in table.values()]
    # A misspelt setting becomes a fixed value, which this line gives away.
    fixed = ", ".join(map(repr, sorted({name for well in wells for name in well.fixed})))
    notes = [f"{path}: {len(wells):,} wells, with fixed values for {fixed or 'nothing'}"]
    if models := sorted({model for well in wells for model in well.models or ()}):
        notes.append(f"{path} names the models {', '.join(models)}")
    console.print_notes(notes)
    return [
        Parcel("wells", "wells", to, msgspec.json.encode(table)) for to, table in chosen.items()
    ]


def history_parcel(path: Path, target: str, last: str, options: ReadOptions) -> Parcel:
    import polars as pl

    from liftwatch.training.reading.table import read
    from liftwatch.training.rows import rows_of

    if not target.startswith("gateway:"):
        raise InputError("history belongs to one gateway's wells: give --to gateway:NAME")
    length = pl.duration(milliseconds=parse_duration(last))
    table, time = read(path, "scada", options), pl.col("timestamp")
    console.print_notes(table.notes)
    # A live row has no case, and a window never spans two.
    frame = table.frame.filter(time >= time.max().over("well") - length).drop("case", strict=False)
    if len(frame) > history.MOST_ROWS:
        raise InputError(f"{path} gives over {history.MOST_ROWS:,} rows: shorten --last")
    content = history.pack(rows_of(frame.sort("well", "timestamp")))
    return Parcel("history", "history", target, content)
