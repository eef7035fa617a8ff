# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)


class ModuleDocFragment:
    DOCUMENTATION = r"""
attributes:
  check_mode: {description: Reports what would change., support: full}
  diff_mode: {description: Shows each file's change but no secret., support: full}
options:
  files:
    description: Files and directories. An entry with neither content nor secret is a directory.
    type: list
    elements: dict
    default: []
    suboptions:
      path: {description: Where it goes., type: path, required: true}
      content: {description: The file's text., type: str}
      secret: {description: The file's text if no log or diff may show it., type: str}
      mode: {description: Octal permissions., type: str, required: true}
      owner: {description: The caller by default., type: str}
      group: {description: The caller's by default., type: str}
"""
