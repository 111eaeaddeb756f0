"""Names that must share a chart: short enough to fit, and still different from each other."""

import html
import textwrap
from collections import Counter, defaultdict
from collections.abc import Sequence
from os.path import commonprefix


def wrapped(text: str, width: int = 44) -> str:
    """All of a user's words for Plotly, on lines that end after a space or an underscore if they can."""
    lines = textwrap.wrap(text.replace("_", "_\v"), width, replace_whitespace=False, expand_tabs=False)
    return "<br>".join(html.escape(each.replace("\v", ""), quote=False) for each in lines)


def told_apart(names: Sequence[str], width: int, lines: int = 1) -> list[str]:
    """Each of `names` for Plotly, on about so many `lines` of `width` characters."""
    short, seen = _shortened(names, width * lines), Counter[str]()
    for at, name in enumerate(short):
        seen[name] += 1
        short[at] += f" ({seen[name]})" * (seen[name] > 1)
    return [wrapped(name, width + 2) if lines > 1 else html.escape(name, quote=False) for name in short]


def _shortened(names: Sequence[str], room: int) -> list[str]:
    """A long name loses its end. If that makes some alike, they lose most of what they start with instead."""
    short = [name if len(name) <= room else f"{name[: room - 1]}…" for name in names]
    alike = defaultdict(list)
    for at, name in enumerate(short):
        alike[name].append(at)
    for places in alike.values():
        if len({names[at] for at in places}) > 1:
            shared = commonprefix([names[at] for at in places])  # noqa: RUF071
            word = max(shared.rfind(mark, -(room // 3)) for mark in " _")
            start, head = word + 1 if word > 0 else len(shared) - room // 4, shared[: room // 4]
            ends = _shortened([names[at][start:] for at in places], max(8, room - len(head) - 1))
            for at, end in zip(places, ends, strict=True):
                short[at] = f"{head}…{end}"
    return short
