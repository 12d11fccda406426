"""The Jinja templates of an export."""

from typing import Any

import jinja2

from fusion_core.codegen.syntax import format_literal, format_string


def render_template(file_name: str, **variables: Any) -> str:
    """Render `templates/<file_name>.j2`. In C, users' text must pass the `c_string` filter."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("fusion_core.serving"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"c_string": format_string, "c_literal": format_literal}
    return environment.get_template(f"{file_name}.j2").render(variables)
