"""Writes docs/reference.md from the specifications that the code itself uses. Run it after changing one."""

import dataclasses
import importlib
import inspect
import json
import re
import typing
from pathlib import Path

import yaml
from ansible_collections.nodemend.hpc.files.agent import config as agent_config
from ansible_collections.nodemend.hpc.files.agent import services
from ansible_collections.nodemend.hpc.files.common.slurm import options as slurm_options
from ansible_collections.nodemend.hpc.files.common.slurm.variables import VARIABLES
from ansible_collections.nodemend.hpc.files.server import config as server_config
from ansible_collections.nodemend.hpc.plugins.module_utils.checks import base, catalog

CHECKOUT = Path(__file__).parents[1]
PAGE = CHECKOUT / "docs/reference.md"
INTRODUCTION = """# Reference

[Roles](#roles) · [Playbooks](#playbooks) · [Modules and plugins](#modules-and-plugins) · [Checks](#checks) ·
[Daemons' settings](#daemons-settings) · [Slurm's options and variables](#slurms-options-and-variables)

`python tests/reference.py` writes this page from the roles' argument specs, the modules' documentation, the classes
of checks and settings, and the tables in `files/common/slurm`. Edit those, not the page."""
WORDS = {str: "text", int: "whole number", float: "number", bool: "true or false", typing.Any: "any"}


def prose(text):
    """Ansible's markup as Markdown, on one line."""
    joined = " ".join([text] if isinstance(text, str) else text or [])
    joined = re.sub(r"\b(?:RV|[CEMOPV])\(([^)]*)\)", r"`\1`", joined)
    return " ".join(re.sub(r"\b[BIU]\(([^)]*)\)", r"\1", joined).split())


def table(headings, rows):
    lines = [headings, ["---"] * len(headings), *rows]
    text = "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)
    return text if len(lines) > 2 else ""


def literal(value):
    return f"`{value if isinstance(value, str) and value else json.dumps(value, default=str)}`"


def option_rows(options, prefix=""):
    for name, option in (options or {}).items():
        kind = " or ".join(map(literal, option.get("choices", []))) or option.get("type", "str")
        kind += f" of {option['elements']}" if "elements" in option and "choices" not in option else ""
        default = "required" if option.get("required") else literal(option["default"]) if "default" in option else ""
        yield f"`{prefix}{name}`", kind, default, prose(option.get("description"))
        yield from option_rows(option.get("options") or option.get("suboptions"), f"{prefix}{name}.")


def described(title, spec):
    yield f"### {title}"
    yield f"{prose(spec.get('short_description')).rstrip('.')}. {prose(spec.get('description'))}".strip()
    yield table(("Name", "Type", "Default", "Meaning"), option_rows(spec.get("options")))


def roles():
    yield "## Roles"
    for path in sorted(CHECKOUT.glob("roles/*/meta/argument_specs.yml")):
        yield from described(f"Role {path.parts[-3]}", yaml.safe_load(path.read_text())["argument_specs"]["main"])


def playbooks():
    def opening_comment(path):
        return prose(re.match(r"---\n((?:#.*\n)*)", path.read_text())[1].replace("# ", "").replace("#\n", ""))

    yield "## Playbooks"
    paths = sorted(CHECKOUT.glob("playbooks/*.yml"))
    yield table(("Playbook", "Does"), [(f"`nodemend.hpc.{path.stem}`", opening_comment(path)) for path in paths])


def plugins():
    yield "## Modules and plugins\n\n`ansible-doc nodemend.hpc.NAME` has each module's examples and return values."
    steps = []
    for kind, title in (("modules", "Module"), ("inventory", "Inventory plugin")):
        for path in sorted(CHECKOUT.glob(f"plugins/{kind}/*.py")):
            spec = documentation(kind, path.stem)
            if prose(spec["description"]).startswith("A step of"):
                steps.append((f"`{path.stem}`", prose(spec["short_description"])))
            else:
                yield from described(f"{title} {path.stem}", spec)
    yield "### The roles' own steps"
    yield table(("Module", "Does"), steps)


def documentation(kind, name):
    """With the options of this collection's fragments."""
    module = importlib.import_module(f"ansible_collections.nodemend.hpc.plugins.{kind}.{name}")
    spec = yaml.safe_load(getattr(module, "ModuleDocFragment", module).DOCUMENTATION)
    fragments = spec.get("extends_documentation_fragment", [])
    for fragment in [fragments] if isinstance(fragments, str) else fragments:
        if fragment.startswith("nodemend.hpc."):
            shared = documentation("doc_fragments", fragment.split(".")[2])["options"]
            spec["options"] = {**spec.get("options", {}), **shared}
    return spec


def type_name(hint):
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is typing.Annotated:
        return arguments[1].__name__.removeprefix("parse_").strip("_").replace("_", " ").lower()
    if origin is typing.Literal:
        return " or ".join(map(literal, arguments))
    if type(None) in arguments:
        return type_name(arguments[0])
    if origin in (list, dict):
        return f"{'list' if origin is list else 'mapping'} of {type_name(arguments[-1])}"
    return WORDS.get(hint, "settings")


def settings_class(hint):
    """The dataclass that a value, or each item of it, is read into."""
    if dataclasses.is_dataclass(hint):
        return hint
    inner = [] if typing.get_origin(hint) is typing.Annotated else typing.get_args(hint)
    return next(filter(None, map(settings_class, inner)), None)


def field_rows(kind, prefix=""):
    hints = typing.get_type_hints(kind, include_extras=True)
    for field in filter(lambda field: field.init, dataclasses.fields(kind)):
        hint, missing = hints[field.name], dataclasses.MISSING
        if inner := settings_class(hint):
            each = {dict: ".NAME", list: "[]"}.get(typing.get_origin(hint), "")
            yield from field_rows(inner, f"{prefix}{field.name}{each}.")
            continue
        default = field.default if field.default_factory is missing else field.default_factory()
        plain = type(default) in (str, int, float, bool, list) and default not in ("", [])
        yield f"`{prefix}{field.name}`", type_name(hint), "required" if default is missing else literal(default) * plain


def checks():
    shared, headings = list(field_rows(base.Check)), ("Key", "Type", "Default")
    yield "## Checks\n\nThe keys of an entry of `nodemend_checks`. Durations are in seconds. Every kind takes these:"
    yield table(headings, shared)
    for name, kind in sorted(catalog.KINDS.items()):
        texts = [inspect.getmodule(kind).__doc__, "" if kind.__doc__.startswith(f"{kind.__name__}(") else kind.__doc__]
        yield f"### Check {name}"
        yield prose([*texts, "Built in." if kind in catalog.BUILT_IN else "Runs only where it is configured."])
        yield table(headings, [row for row in field_rows(kind) if row not in shared])


def daemons():
    yield "## Daemons' settings\n\nThe roles write these. The variable in each heading sets any of its keys."
    for name, config, parts in (("agent", agent_config, services.import_all()), ("server", server_config, [])):
        rows = list(field_rows(config.Config))
        for part in parts:
            for section, hint in getattr(part, "SECTIONS", {}).items():
                rows += field_rows(dataclasses.make_dataclass("Section", [(section, hint, None)]))
        yield f"### nodemend_{name}_settings"
        yield table(("Key", "Type", "Default"), rows)


def slurm():
    def grouped(entries):
        groups = {}
        for name, fate, why in entries:
            groups.setdefault((fate, why), []).append(name)
        return [(", ".join(names), fate, why) for (fate, why), names in groups.items()]

    def spelt(option):
        return f"`{f'-{option.short}`/`' * bool(option.short)}--{option.name}`" + f" (`{option.variable}`)" * bool(
            option.variable
        )

    yield "## Slurm's options and variables"
    yield "All that the manuals of Slurm 24.11 list, for [its scripts on our queue](slurm-scripts.md)."
    yield "A variable in brackets sets the option too."
    for command, options in (("sbatch", slurm_options.SBATCH), ("srun", slurm_options.SRUN)):
        yield f"### Options of {command}"
        yield table(
            ("Options", "Here", "Note"), grouped((spelt(each), each.fate, each.why) for each in options.values())
        )
    yield "### Variables of a job"
    yield table(("Variables", "Here", "Note"), grouped((f"`{name}`", *fate) for name, fate in VARIABLES.items()))


def render():
    parts = [INTRODUCTION, *roles(), *playbooks(), *plugins(), *checks(), *daemons(), *slurm()]
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render())
