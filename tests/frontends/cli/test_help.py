"""The help and the manual keep up with the commands."""

import re

import click

from raydbg.cli import cli
from tests.support.world import ROOT


def commands(command=cli, name="raydbg"):
    yield name, command
    if isinstance(command, click.Group):
        context = click.Context(command)
        for subcommand in command.list_commands(context):
            yield from commands(command.get_command(context, subcommand), f"{name} {subcommand}")


def test_each_help_has_an_example_of_that_command():
    assert [name for name, command in commands() if name not in command.help.partition("Example:")[2]] == []


def test_each_option_is_described():
    options = [(name, param) for name, command in commands() for param in command.params]
    assert [(name, param.name) for name, param in options if isinstance(param, click.Option) and not param.help] == []


def test_the_help_lists_each_command_under_a_situation_of_the_readmes(world):
    said, readme = world.cli("--help"), (ROOT / "README.md").read_text().replace("`", "")
    listed = {name for name, command in commands() if name.count(" ") == 1 and not command.hidden}
    assert {f"raydbg {name}" for name in re.findall(r"(?m)^  ([a-z]+)  ", said)} == listed
    situations = re.findall(r"(?m)^(\S.*):$", said)[1:6]
    assert [situation for situation in situations if f"| {situation} |" in readme] == situations != []
