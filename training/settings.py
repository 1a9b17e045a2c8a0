"""Every setting of `train`, declared once for the command line, TOML files and Python."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

Size = Literal["edge", "paper"]


class Settings(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    model: Annotated[
        str, Meta(description="A model of the task, or auto to compare them and their blends.")
    ] = "auto"
    size: Annotated[
        Size, Meta(description="edge fits a gateway; paper builds the published dimensions.")
    ] = "edge"
    group: Annotated[
        Literal["well", "case"], Meta(description="What validation keeps apart from training.")
    ] = "well"
    folds: Annotated[
        int, Meta(ge=0, description="Validation folds; 0 leaves each group out in turn.")
    ] = 5
    budget: Annotated[str, Meta(description="How long --model auto may take.")] = "10min"
    seed: Annotated[int, Meta(ge=0, lt=2**31, description="Seed of all random choices.")] = 0
    healthy: Annotated[str, Meta(description="The label of a healthy pump.")] = "normal"
    target: Annotated[str, Meta(description="efficiency: the column to estimate.")] = "efficiency"
    inputs: Annotated[
        list[str], Meta(description="Use only these columns; separate them with commas.")
    ] = []
    period: Annotated[
        str | None, Meta(description="scada: the grid's step. Default: the data's usual step.")
    ] = None
    window: Annotated[
        str | None,
        Meta(description="scada: a window's length. Default: 48h, if the data fills it."),
    ] = None
    stride: Annotated[
        str | None, Meta(description="scada: time between windows. Default: a quarter window.")
    ] = None
    adapt_to: Annotated[
        str | None, Meta(description="A file of unlabelled rows from the wells to be served.")
    ] = None
    own_baseline: Annotated[
        bool, Meta(description="Also judge each well against its first weeks. On without labels.")
    ] = False
    false_alarms: Annotated[
        str, Meta(description="False alarms allowed in a well-month, such as 1/20.")
    ] = "1/20"
    simulated: Annotated[bool, Meta(description="Mark the model as trained on simulated data.")] = (
        False
    )
    options: Annotated[
        dict[str, Any], Meta(description="A task's or model's option, as NAME=VALUE. Repeatable.")
    ] = {}
