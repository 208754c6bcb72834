"""What the audits' reports share."""

from typing import Any

import jinja2

import robfw
from robfw_builtin.audit.phrases import count, share

WIDTH = 8.4  # of a figure, in inches


def render(template: str, title: str, **context: Any) -> robfw.Page:
    loader = jinja2.PackageLoader("robfw_builtin.audit", "")
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    body = environment.get_template(template).render(title=title, count=count, share=share, **context)
    return robfw.Page(title, body)
