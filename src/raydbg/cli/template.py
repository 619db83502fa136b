"""raydbg template"""

from __future__ import annotations

from pathlib import Path

import click

from ..common.errors import BadInput
from ..common.formats import unwrap
from .options import json_option, print_json

_FOLDER = Path(__file__).parents[1] / "deploy"


@click.command("template")
@click.argument("name", required=False)
@json_option("Print the file's name and text, or the names, as JSON.")
def template(name: str | None, as_json: bool) -> None:
    """Print a batch script, a manifest or another file to start from.

    With no NAME, list them.

    \b
    Example:
      raydbg template srun.sbatch > train.sbatch
    """
    names = sorted(file.relative_to(_FOLDER).as_posix() for file in _FOLDER.rglob("*") if file.is_file())
    if name is None:
        if as_json:
            print_json(names)
        else:
            print(*names, sep="\n")
        return
    found = _find(name, names)
    text = (_FOLDER / found).read_text(encoding="utf-8")
    if as_json:
        print_json({"name": found, "text": text})
    else:
        click.echo(text.encode(), nl=False)  # As bytes, so that Windows does not change a script's line ends.


def _find(typed: str, names: list[str]) -> str:
    """The name that ends with what was typed, in any case, and with or without its suffix."""
    wanted = unwrap(typed).replace("\\", "/").lower().removeprefix("./")
    for name in names:
        if f"/deploy/{name}".lower().endswith(f"/{wanted}"):
            return name
    near = [name for name in names if wanted and wanted in name.lower()]
    stems = [name for name in near if Path(name).stem.lower() == wanted]
    if len(stems) == 1:
        return stems[0]
    raise BadInput(f"there is no template {typed!r}; choose one of: {', '.join(near or names)}")
