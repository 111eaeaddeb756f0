"""The library's messages in the words of the command line: flags, where it names keywords."""

import re

from downslope.cli.flag_values import flag_for
from downslope.cli.flags import ModelFlags

_OPTIONS = [*ModelFlags.__dataclass_fields__, "categories", "sample_weight"]
_ANY = "|".join(_OPTIONS)
_JOINED = "|".join(option for option in _OPTIONS if "_" in option)
# Most options are also plain words, such as "loss" and "epochs", so they count only in these places.
_PATTERN = re.compile(
    rf"""
    (?<![\w-])(?:
        (?P<quoted>'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")
      | (?P<set>{_ANY})=(?:["'](?P<text>\w+)["']|(?P<value>[-+]?\w+(?:[.+-]\w+)*))?
      | (?P<named>(?:{_JOINED})\b
          | (?:^|(?<=\.\ ))(?:{_ANY})(?=\ (?:must|needs|names|belongs|cannot)\b|\[)
          | (?<=[Ll]eave\ )(?:{_ANY})(?=\ out)
          | (?:{_ANY})(?=(?:,|\ and)\ (?:{_JOINED}))
          | (?:(?<=but\ )|(?<=Each\ of\ ))alphas?
        )(?:\[(?P<key>[^]]*)\])?
    )
    """,
    re.VERBOSE,
)


def as_flags(message: str) -> str:
    """Quoted text is the user's own, and stays as it is."""
    return _PATTERN.sub(_as_flag, message)


def _as_flag(match: re.Match[str]) -> str:
    if match["quoted"]:
        return match["quoted"]
    flag, value = flag_for(match["set"] or match["named"]), match["text"] or match["value"] or match["key"]
    if value in ("True", "False"):
        return flag if value == "True" else f"--no-{flag[2:]}"
    return f"{flag} {value}" if value else flag
