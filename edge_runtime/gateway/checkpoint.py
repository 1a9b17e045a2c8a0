"""The core's state as keyed bytes, and back. Only wells that have changed are written."""

from collections.abc import Callable, Iterable, Iterator

from liftwatch.edge_runtime.gateway.core import Core, Site
from liftwatch.edge_runtime.gateway.duty import Duty, Trial
from liftwatch.edge_runtime.gateway.roster import Well
from liftwatch.edge_runtime.gateway.runner import Drift, Runner
from liftwatch.edge_runtime.gateway.watch import Watch
from liftwatch.edge_runtime.packing import pack, unpack
from liftwatch.edge_runtime.rows import Row

Change = tuple[str, str, bytes | None]  # space, key, and the data or None to delete
Load = Callable[[str], Iterable[tuple[str, bytes]]]
# Spaces that are of no use once their model has gone.
PER_MODEL = ("window/", "drift/", "trial/")
PER_WELL = ("well", "window/", "watch/")


def _window(duty: Duty, runner: Runner) -> str:
    # A shadow of the same shape starts from the live model's windows, and those are the ones saved.
    return f"window/{duty.name}/{runner.shape}"


def _drift(duty: Duty) -> str:
    return f"drift/{duty.live.model.digest.hex()}"


def _trial(duty: Duty) -> str:
    return "/".join(["trial", *(runner.model.digest.hex() for runner in duty.runners())])


def spaces(core: Core) -> set[str]:
    windows = {_window(duty, runner) for duty in core.duties for runner in duty.runners()}
    return windows | {space(duty) for duty in core.duties for space in (_drift, _trial)}


def changes(core: Core) -> Iterator[Change]:
    yield "core", "site", pack(core.site)
    for name in core.roster.changed:
        yield "well", name, pack(core.wells[name])
    for duty in core.duties:
        yield _drift(duty), "", pack(duty.live.drift)
        yield _trial(duty), "", pack(duty.trial)
        runners = {_window(duty, runner): runner for runner in reversed(duty.runners())}
        for name in core.roster.changed:
            serves = duty.terms(name).serves
            for space, runner in runners.items():
                yield space, name, runner.snapshot(name) if serves else None
            if name in duty.watches:
                yield f"watch/{duty.name}", name, pack(duty.watches[name])


def restore(core: Core, load: Load, history: Callable[[str], Iterable[Row]]) -> None:
    """Load a new `core`. Windows that have no snapshot are rebuilt from `history`."""
    for _, data in load("core"):
        core.site = unpack(data, Site)
    wells = [(name, unpack(data, Well)) for name, data in load("well")]
    core.wells.update(sorted(wells, key=lambda pair: pair[1].serial))
    for duty in core.duties:
        for _, data in load(_drift(duty)):
            duty.live.drift = unpack(data, Drift)
        for _, data in load(_trial(duty)):
            duty.trial = unpack(data, Trial)
        for name, data in load(f"watch/{duty.name}"):
            duty.watches[name] = unpack(data, Watch)
        for runner in duty.runners():
            served = {name for name in core.wells if duty.terms(name).serves}
            for name, data in load(_window(duty, runner)):
                if name in served and runner.restore(name, data):
                    served.remove(name)
            for name in served if runner.needs_history else ():
                runner.refill(core.with_running(name, history(name)), duty.terms(name).fixed)
                core.roster.changed.add(name)
