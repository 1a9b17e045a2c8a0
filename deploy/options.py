"""Command-line options made from a settings Struct, so that each setting is declared once."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin, get_type_hints

import msgspec
import typer

from liftwatch.edge_runtime.errors import InputError

Command = Callable[..., None]


def expand(
    parameter: str, kind: type[msgspec.Struct], panel: str, *, config: bool = False
) -> Callable[[Command], Command]:
    """Replace a command's `parameter` by one option for each field of `kind`.

    With `config`, `--config FILE.toml` supplies the fields that no option gives, and the command
    gets a dict of only those that were given.
    """
    hints = get_type_hints(kind, include_extras=True)
    fields = msgspec.structs.fields(kind)
    options = [_option(field, hints[field.name], panel) for field in fields]
    if config:
        option = typer.Option(help="A TOML file of these settings.", rich_help_panel=panel)
        options.append(_keyword("config", Annotated[Path | None, option]))

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def wrapper(**given: Any) -> None:
            values = _from_file(given.pop("config"), kind) if config else {}
            for field in fields:
                if (value := given.pop(field.name)) not in (None, [], ()):
                    values[field.name] = _merged(field, value, values.get(field.name))
            try:
                settings = msgspec.convert(values, kind)
            except msgspec.ValidationError as error:
                raise InputError(str(error).replace("$.", "--")) from None
            command(**given, **{parameter: values if config else settings})

        kept = [p for p in inspect.signature(command).parameters.values() if p.name != parameter]
        wrapper.__signature__ = inspect.Signature([*kept, *options])  # type: ignore[attr-defined]
        wrapper.__annotations__ = {p.name: p.annotation for p in [*kept, *options]}
        return wrapper

    return decorate


def _keyword(name: str, annotation: Any) -> inspect.Parameter:
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


def _option(field: msgspec.structs.FieldInfo, hint: Any, panel: str) -> inspect.Parameter:
    """The default is None, which tells an absent option from one that overrides the file."""
    kind, meta = get_args(hint)[:2]
    flag = "--" + field.name.replace("_", "-")
    if get_origin(kind) is dict:
        kind, flag = list[str], "--set"
    shown = field.default if field.default is not msgspec.NODEFAULT else None
    text = meta.description + ("" if shown in (None, False) else f" Default: {shown}.")
    option = typer.Option(flag, help=text, rich_help_panel=panel, show_default=False)
    return _keyword(field.name, Annotated[kind | None, option])


def _merged(field: msgspec.structs.FieldInfo, value: Any, from_file: Any) -> Any:
    if field.name == "inputs":
        return [name.strip() for text in value for name in text.split(",")]
    if field.default_factory is not dict:
        return value
    if wrong := [text for text in value if "=" not in text]:
        raise InputError(f"--set {wrong[0]}: write it as NAME=VALUE")
    pairs = (text.split("=", 1) for text in value)
    return (from_file or {}) | {name.replace("-", "_"): text for name, text in pairs}


def _from_file(path: Path | None, kind: type[msgspec.Struct]) -> dict[str, Any]:
    if path is None:
        return {}
    try:
        values: dict[str, Any] = msgspec.toml.decode(path.read_text("utf-8-sig"))
        msgspec.convert(values, kind)
    except (msgspec.MsgspecError, UnicodeError) as error:
        known = ", ".join(kind.__struct_fields__)
        raise InputError(f"{path}: {error}. It is UTF-8 TOML, with these keys: {known}") from None
    return values
