"""The tasks' names. Each is a subpackage of `edge_runtime` and of `training`."""

from typing import Literal, get_args

TaskName = Literal["scada", "records", "dynacard", "vibration", "efficiency"]
TASKS: tuple[TaskName, ...] = get_args(TaskName)
