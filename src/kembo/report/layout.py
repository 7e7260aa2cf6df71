"""Charts as the sections of one HTML page, which needs no network and runs no script."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import jinja2

from kembo.report.charts import Chart, image


@dataclass(frozen=True)
class Block:
    """`images` are the addresses of the chart's panels. A section that is not `wide` shares a row with another."""

    heading: str
    chart: Chart
    images: Sequence[str]
    wide: bool


def section(heading: str, chart: Chart) -> Block:
    images = [image(panel, small=len(chart.panels) > 2) for panel in chart.panels]
    return Block(heading, chart, images, wide=len(images) != 1 or chart.table is not None)


def render(template: str, *, sections: Sequence[Block], **content: Any) -> str:
    """Fill a template that extends layout.html. That needs a `title`, and `absent`: headings, each with a reason."""
    sections = list(sections)
    narrow = [index for index, each in enumerate(sections) if not each.wide]
    if len(narrow) % 2:
        sections[narrow[-1]] = replace(sections[narrow[-1]], wide=True)
    loader = jinja2.PackageLoader(__package__, "")
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    page = environment.get_template(template).render(sections=sections, **content)
    return page.encode(errors="replace").decode()  # a lone surrogate in a name could not be saved
