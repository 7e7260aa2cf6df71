"""Sections as one HTML page, which needs no network and runs no script."""

from collections.abc import Mapping
from typing import Any

import jinja2

from kembo.findings.sections.parts import Section
from kembo.findings.words import capitalised, joined, sentence
from kembo.report.charts import image
from kembo.report.drawing import SMALL_SIZE, fitted, height_of


def render(template: str, *, sections: Mapping[str, Section], **content: Any) -> str:
    """Fill a template that extends layout.html. That needs a `title`, and `absent`: headings, each with a reason."""
    images = {
        heading: [
            (plot.description, image(plot, small=len(each.plots) > 2), round(height_of(plot) / SMALL_SIZE[1]))
            for plot in fitted(each.plots)
        ]
        for heading, each in sections.items()
    }
    narrow = [heading for heading, each in sections.items() if len(each.plots) == 1 and not each.table]
    content |= {"images": images, "narrow": narrow[: len(narrow) // 2 * 2]}  # these share a row, in twos
    content |= {"capitalised": capitalised, "joined": joined, "sentence": sentence}
    loader = jinja2.PackageLoader(__package__, "")
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    page = environment.get_template(template).render(sections=sections, **content)
    return page.encode(errors="replace").decode()  # a lone surrogate in a name could not be saved
