"""Sphinx's settings for make_site.py."""

from docutils import nodes
from latex2mathml.converter import convert
from sphinx.application import Sphinx
from sphinx.writers.html5 import HTML5Translator

project = html_title = "cestkit"
extensions = ["myst_parser"]
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
smartquotes = False  # it would turn the -- of an option into a dash

html_theme = "furo"
html_static_path = html_css_files = ["site.css"]
html_math_renderer = "mathml"
html_show_search_summary = False  # a page that is opened as a file may not fetch others
html_copy_source = html_show_copyright = html_use_index = False


def write_formula(writer: HTML5Translator, node: nodes.Element) -> None:
    """Browsers draw MathML themselves, while MathJax would be fetched from the network."""
    writer.body.append(convert(node.astext(), display="block" if isinstance(node, nodes.math_block) else "inline"))
    raise nodes.SkipNode


def setup(app: Sphinx) -> None:
    app.add_html_math_renderer("mathml", (write_formula, None), (write_formula, None))
