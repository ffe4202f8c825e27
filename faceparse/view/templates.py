"""The HTML pages. Whatever is put into them stays text."""

import jinja2

from faceparse.wording import clock, counted, plain


def template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("faceparse.view", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"counted": counted, "number": "{:,}".format, "clock": clock, "plain": plain}
    return environment.get_template(name)
