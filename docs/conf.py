"""Sphinx configuration. `make docs` builds the site in build/html."""

import importlib
import inspect
import pkgutil
import re
from importlib import metadata
from typing import ClassVar

from docutils.parsers.rst import directives
from sphinx.ext.autodoc.preserve_defaults import update_default_value
from sphinx.util.docutils import SphinxDirective

project = "mmab-env"
release = metadata.version(project)
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
default_role = "literal"

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 6

autodoc_default_options = {"members": True, "undoc-members": True}
autodoc_member_order = "bysource"
# The site builds without the extras `train` and `cluster`.
autodoc_mock_imports = ["distributed", "sb3_contrib", "stable_baselines3", "tensordict", "torch", "torchrl"]
napoleon_attr_annotations = False
napoleon_use_ivar = True
python_maximum_signature_line_length = 100

html_title = project
html_show_copyright = False
html_theme_options = {"page_width": "1200px", "body_max_width": "none"}


class ApiReference(SphinxDirective):
    """`.. api:: module` documents a module's public names, and with `:submodules:` those of each submodule."""

    required_arguments = 1
    option_spec: ClassVar = {"submodules": directives.flag}

    def run(self):
        module = importlib.import_module(self.arguments[0])
        # automodule omits a constant or type alias unless its own module gives it a docstring.
        constants = [
            name
            for name in getattr(module, "__all__", ())
            if not any(check(getattr(module, name)) for check in (inspect.isclass, inspect.ismodule, is_function))
        ]
        lines = [f".. automodule:: {module.__name__}", f"   :exclude-members: {', '.join(constants)}", ""]
        lines += [f".. py:data:: {name}\n   :value: {getattr(module, name)!r}\n" for name in constants]
        for submodule in pkgutil.iter_modules(module.__path__) if "submodules" in self.options else ():
            lines += [submodule.name, "-" * len(submodule.name), f"\n.. api:: {module.__name__}.{submodule.name}\n"]
        return self.parse_text_to_nodes("\n".join(lines), allow_section_headings=True)


def is_function(value):
    return inspect.isroutine(inspect.unwrap(value))


def preserve_defaults(app, function, bound_method):
    """Show defaults as written. `autodoc_preserve_defaults` fails on a signature that `expand_keywords` has set."""
    if not hasattr(function, "__signature__"):
        update_default_value(function, bound_method)


def escape_initial_symbols(app, object_type, name, value, options, lines):
    """reStructuredText would read a description such as "K." or "T. Environments ..." as an enumerated list."""
    lines[:] = [re.sub(r"^( +\w+: [A-Z])\.", r"\1\\.", line) for line in lines]


def setup(app):
    app.connect("autodoc-process-docstring", escape_initial_symbols, priority=400)  # Before napoleon.
    app.connect("autodoc-before-process-signature", preserve_defaults)
    app.add_directive("api", ApiReference)
