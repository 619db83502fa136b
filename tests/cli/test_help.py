"""The help and the manual keep up with the commands."""

import re

import click

from raydbg.cli import cli
from tests.support.world import ROOT


def commands(command=cli, name="raydbg"):
    yield name, command
    if isinstance(command, click.Group):
        context = click.Context(command)
        for each in command.list_commands(context):
            yield from commands(command.get_command(context, each), f"{name} {each}")


def test_each_help_has_an_example_of_that_command():
    assert [name for name, command in commands() if name not in command.help.partition("Example:")[2]] == []


def test_each_option_is_described():
    options = [(name, each) for name, command in commands() for each in command.params]
    assert [(name, each.name) for name, each in options if isinstance(each, click.Option) and not each.help] == []


def test_the_manuals_links_lead_somewhere():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("deploy/*.md")]
    links = [(page, link) for page in pages for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())]
    assert links
    assert [link for page, link in links if not (page.parent / link).exists()] == []
