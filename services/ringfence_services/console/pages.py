"""Renders pages that need no script and no network. Every value is escaped unless it is a chart."""

import base64
import hashlib
from collections.abc import Callable
from importlib.resources import files
from typing import Any

import jinja2
from markupsafe import Markup

from ringfence_schemas.decisions import iso
from ringfence_services.cli.output import printable

STYLE = files(__package__).joinpath("templates/style.css").read_text(encoding="utf-8")
_STYLE_HASH = base64.b64encode(hashlib.sha256(STYLE.encode()).digest()).decode()
CONTENT_POLICY = (
    f"default-src 'none'; style-src 'sha256-{_STYLE_HASH}'; img-src data:; "
    "form-action 'self'; base-uri 'none'"
)


def renderer(package: str = __package__) -> Callable[..., str]:
    """`render(template, **values)` for a package whose templates extend `page.html`."""
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(p) for p in (package, __package__)]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"style": Markup(STYLE), "content_policy": CONTENT_POLICY}
    environment.filters |= {
        "number": number,
        "percent": percent,
        "when": when,
        "visible": printable,
    }

    def render(template: str, /, **values: Any) -> str:
        return environment.get_template(template).render(values)

    return render


def number(value: float | None) -> str:
    if value is None:
        return "–"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.1%}"


def when(moment: float | str) -> str:
    return (moment if isinstance(moment, str) else iso(moment))[:19].replace("T", " ")


render = renderer()
