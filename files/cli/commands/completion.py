"""Print a completion script for bash or zsh.

example:
  source <(nodemend completion bash)
"""

from __future__ import annotations

import argparse
import re

from ..main import load, names

SCRIPT = """_nodemend() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} words=
  if [ "$COMP_CWORD" -eq 1 ]; then
    words='{commands}'
  elif [[ $word == -* ]]; then
    case ${{COMP_WORDS[1]}} in
{options}
    esac
  else
    case ${{COMP_WORDS[1]}} in
      node|nodes|drain|resume|fence|clear) words=$(nodemend nodes 2>/dev/null | awk '$3 ~ /^[0-9]+\\// {{print $1}}') ;;
      job|logs|wait|cancel|checkpoint|extend|fetch)
        words=$(nodemend jobs 2>/dev/null | awk '$1 ~ /^[0-9]+$/ {{print $1}}') ;;
    esac
  fi
  COMPREPLY=($(compgen -W "$words" -- "$word"))
}}
complete -o default -F _nodemend nodemend"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh"))


def run(args: argparse.Namespace) -> int:
    if args.shell == "zsh":
        print("autoload -U +X bashcompinit && bashcompinit")
    options = [f"      {name}) words='{' '.join(_long_options(name))}' ;;" for name in names()]
    print(SCRIPT.format(commands=" ".join(names()), options="\n".join(options)))
    return 0


def _long_options(name: str) -> list[str]:
    return sorted(set(re.findall(r"(?m)(?:^  |, )(--[\w-]+)", load(name)[1].format_help())))
