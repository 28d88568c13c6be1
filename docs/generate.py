"""Writes the docs that come from the code: the JSON Schemas and the command reference. Run it with `make docs`."""

import inspect
import json
from collections import defaultdict
from pathlib import Path

import msgspec

from boundfor.cli.main import app
from boundfor.messages import Output, message_types
from boundfor.messages.reasons import MEANINGS

DOCS = Path(__file__).parent
INTRODUCTION = """\
# Commands

<!-- Written by `make docs`. To change this page, change the help text in the code. -->

An option can also be given as a variable: `--app-id` is `BOUNDFOR_APP_ID`, and `--tls` is `BOUNDFOR_TLS=true`. The
command line wins. One variable sets its option in every command that has it, unless the option names a variable of its
own below. The variables that Kubernetes sets for Services, such as `BOUNDFOR_PORT=tcp://...`, are ignored.
"""


def pages():
    """The text of each generated file, by its path under docs/."""
    ours = [kind for kind in message_types() if kind.__module__.startswith("boundfor.")]
    schemas = {f"schemas/{kind.TOPIC}.json": json.dumps(schema_of(kind), indent=2) + "\n" for kind in ours}
    return schemas | {"commands.md": command_reference(), "messages.md": with_reasons("messages.md")}


def with_reasons(path):
    """The page, with its table of reject reasons made from the meanings that the dashboard shows."""
    head = "| `reason` | |\n| --- | --- |\n"
    before, _, rest = (DOCS / path).read_text("utf-8").partition(head)
    rows = (f"| `{'`, `'.join(names.split())}` | {meaning} |\n" for names, meaning in MEANINGS.items())
    return before + head + "".join(rows) + rest[rest.index("\n\n") + 1 :]


def schema_of(kind):
    """msgspec's schema, with each nested type written out where it is used."""
    (root,), definitions = msgspec.json.schema_components([kind], ref_template="{name}")

    def expand(node):
        if isinstance(node, list):
            return [expand(item) for item in node]
        if not isinstance(node, dict):
            return node
        if "$ref" in node:
            node = {key: value for key, value in (definitions[node["$ref"]] | node).items() if key != "$ref"}
        if issubclass(kind, Output) and node.get("default", ...) is None:  # a worker leaves it out, and writes no null
            (node,) = (option for option in node["anyOf"] if option != {"type": "null"})
        return {key: expand(value) for key, value in node.items()}

    return {"$schema": "https://json-schema.org/draft/2020-12/schema"} | expand(root) | {"title": kind.TOPIC}


def command_reference():
    """A group of options that is the same in several commands is listed once, at the end."""
    commands = {name: (command, groups_of(command)) for name, command in commands_of(app)}
    users = defaultdict(list)
    for name, (_, groups) in commands.items():
        for group in groups.items():
            users[group].append(name)
    shared = {}
    for (title, rows), names in sorted(users.items(), key=lambda item: -len(item[1])):
        if title and len(names) > 1:
            shared.setdefault(title, rows)

    parts = [INTRODUCTION, " · ".join(f"[{name}](#boundfor-{name.replace(' ', '-')})" for name in commands) + "\n"]
    for name, (command, groups) in commands.items():
        parts.append(f"## boundfor {name}\n\n{inspect.getdoc(command.default_command).splitlines()[0]}\n")
        if own := [row for title, rows in groups.items() if shared.get(title) != rows for row in rows]:
            parts.append(table(own))
        common = [title for title in groups if shared.get(title) == groups[title]]
        if links := [f"[{title}](#options-{title.lower().replace(' ', '-')})" for title in common]:
            parts.append(f"It also takes these options: {', '.join(links)}.\n")
    parts += [f"## Options: {title}\n\n{table(rows)}" for title, rows in sorted(shared.items())]
    return "\n".join(parts)


def commands_of(parent, prefix=""):
    for name in parent:
        if not name.startswith("-"):
            if parent[name].default_command:
                yield prefix + name, parent[name]
            yield from commands_of(parent[name], f"{prefix}{name} ")


def groups_of(command):
    """The rows of a command's options, by the title of their group. Its own options have the title ""."""
    groups = defaultdict(tuple)
    for argument in command.assemble_argument_collection(parse_docstring=True):
        if argument.show:
            title = argument.parameter.group[0].name
            groups["" if title in ("Arguments", "Parameters") else title] += (row_of(argument),)
    return groups


def row_of(argument):
    parameter, default = argument.parameter, argument.field_info.default
    meaning = " ".join((parameter.help or "").split())
    if choices := argument.get_choices():
        meaning += f" One of: {', '.join(f'`{choice}`' for choice in choices)}."
    if parameter.env_var:
        meaning += f" Its variable is `{parameter.env_var[0]}`."
    unset = default is None or default is False or default in ((), inspect.Parameter.empty)
    shown = "required" if argument.required else "" if unset else f"`{default}`"
    return f"`{argument.name}`", shown, meaning.strip().replace("|", r"\|")


def table(rows):
    return "".join(f"| {' | '.join(row)} |\n" for row in [("Option", "Default", "Meaning"), ("---",) * 3, *rows])


if __name__ == "__main__":
    for path, text in pages().items():
        (DOCS / path).write_text(text, "utf-8")
