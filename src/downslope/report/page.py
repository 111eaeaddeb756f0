"""Filling a template, with everything that the page needs inside it."""

import os
from functools import cache
from importlib.resources import files
from typing import Any

import jinja2
from markupsafe import Markup

from downslope.descent.run import headline
from downslope.report.formatting import figure, literal
from downslope.saving import replacing
from downslope.words import number


def render(template: str, **values: Any) -> str:
    return _templates().get_template(template).render(**values)


def write_page(path: str | os.PathLike[str], page: str) -> None:
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8", errors="replace")


def for_notebook(page: str) -> str:
    """A frame keeps the page's styles and scripts apart from the notebook's."""
    quoted = page.replace("&", "&amp;").replace('"', "&quot;")
    return f'<iframe title="The descent" style="width:100%;height:760px;border:0" srcdoc="{quoted}"></iframe>'


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("downslope.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    templates.filters.update(figure=figure, number=number, verdict=headline, literal=literal)
    templates.globals.update(asset=_asset)
    return templates


def _asset(name: str, package: str = "downslope.report") -> Markup:
    return Markup(files(package).joinpath(name).read_text(encoding="utf-8"))
