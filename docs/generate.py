"""Writes the docs that come from the code: the JSON Schemas and the command reference. Run it with `make docs`."""

import inspect
import json
from collections import Counter, defaultdict
from pathlib import Path

import msgspec

from boundfor.cli.main import app
from boundfor.messages import Output, message_types
from boundfor.messages.reasons import MEANINGS

DOCS = Path(__file__).parent
INTRODUCTION = """\
# Commands

<!-- Written by `make docs`. To change this page, change the help text in the code. -->

Defaults are in brackets. An option can also be given as a variable: `--app-id` is `BOUNDFOR_APP_ID`, and `--tls` is
`BOUNDFOR_TLS=true`. The command line wins. A variable sets its option in every command, unless the option names its own
below. The variables that Kubernetes sets for Services, such as `BOUNDFOR_PORT=tcp://...`, are ignored.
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
    commands = dict(commands_of(app))
    groups = {name: groups_of(command) for name, command in commands.items()}
    share_training_options([groups[name] for name in commands if name.startswith("train ")])
    uses = Counter(group for of_command in groups.values() for group in of_command.items())
    shared = {}
    for (title, options), count in uses.most_common():
        if title and count > 1:
            shared.setdefault(title, options)

    parts = [INTRODUCTION, ", ".join(f"[{name}](#boundfor-{name.replace(' ', '-')})" for name in commands) + "\n"]
    for name, command in commands.items():
        parts.append(f"## boundfor {name}\n\n{inspect.getdoc(command.default_command).splitlines()[0]}\n")
        common = [title for title, options in groups[name].items() if shared.get(title) == options]
        lines = [line for title, options in groups[name].items() if title not in common for line in options]
        if links := [f"[{title}](#options-{title.lower().replace(' ', '-')})" for title in common]:
            lines.append(f"- Shared options: {', '.join(links)}.\n")
        parts.append("".join(lines))
    parts += [f"## Options: {title}\n\n{''.join(options)}" for title, options in sorted(shared.items())]
    return "\n".join(parts)


def share_training_options(commands):
    """Makes a group of the options that are the same for every task. The rest are each command's own."""
    for groups in commands:
        groups[""] += groups.pop("Model")
    common = tuple(line for line in commands[0][""] if all(line in groups[""] for groups in commands))
    for groups in commands:
        groups[""] = tuple(line for line in groups[""] if line not in common)
        groups["Training"] = common


def commands_of(parent, prefix=""):
    for name in parent:
        if not name.startswith("-"):
            if parent[name].default_command:
                yield prefix + name, parent[name]
            yield from commands_of(parent[name], f"{prefix}{name} ")


def groups_of(command):
    """The lines of a command's options, by the title of their group. Its own options have the title ""."""
    groups = defaultdict(tuple)
    for argument in command.assemble_argument_collection(parse_docstring=True):
        if argument.show:
            title = argument.parameter.group[0].name
            groups["" if title in ("Arguments", "Parameters") else title] += (line_of(argument),)
    return groups


def line_of(argument):
    parameter, default = argument.parameter, argument.field_info.default
    meaning = " ".join((parameter.help or "").split())
    choices = argument.get_choices() or ()
    if len(choices) > 1:
        meaning += f" One of: {', '.join(f'`{choice}`' for choice in choices)}."
    if parameter.env_var:
        meaning += f" Its variable is `{parameter.env_var[0]}`."
    unset = default is None or default is False or default in ((), inspect.Parameter.empty)
    shown = " (required)" if argument.required else "" if unset else f" (`{default}`)"
    return f"- `{argument.name}`{shown}: {meaning.strip()}".removesuffix(": ") + "\n"


if __name__ == "__main__":
    for path, text in pages().items():
        (DOCS / path).write_text(text, "utf-8")
