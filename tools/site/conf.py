"""Sphinx's settings for `make site`: the README, the executed notebooks, the manual and the docstrings."""

import ast
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

import nbformat
from docutils import nodes
from math_core import LatexError, LatexToMathML
from myst_parser.mdit_to_docutils.base import default_slugify
from nbformat import NotebookNode
from sphinx.application import Sphinx
from sphinx.util.logging import getLogger
from sphinx.writers.html5 import HTML5Translator

project = html_title = "uqlib"
extensions = ["myst_nb", "sphinx.ext.autodoc"]
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs", "docs/*", "notebooks", "notebooks/*.ipynb"]

nb_execution_mode = "off"  # the committed outputs are the validated ones
nb_code_prompt_show, nb_code_prompt_hide = "Show the code", "Hide the code"
myst_enable_extensions = ["dollarmath"]
myst_dmath_double_inline = True
myst_heading_anchors = 4

default_role = "code"  # docstrings quote code as Markdown does
suppress_warnings = ["docutils"]  # and are plain text, not reStructuredText
autodoc_default_options = {"members": True, "member-order": "bysource"}
autodoc_typehints = "none"
autodoc_preserve_defaults = True
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_math_renderer = "mathml"
html_show_copyright = html_copy_source = False
html_static_path, html_css_files = ["site.css"], ["site.css"]

MENU = """
```{toctree}
:hidden:
:glob:
:caption: Notebooks
notebooks/*
```
```{toctree}
:hidden:
:glob:
:caption: Manual
PAGES
docs/*
CHANGELOG*
```
"""
ENTRIES = ("report.finish(", "report.check(", "report.claim(", "report.finding(")
LATEX = LatexToMathML()


def with_github_anchors(text: str, in_notebook: bool) -> str:
    """Links into a notebook name a heading as Jupyter does, whereas MyST names it as GitHub does."""
    page = r"(?:[^()\s]*\.ipynb)?" if in_notebook else r"[^()\s]*\.ipynb"
    return re.sub(rf"(\]\({page}#)([^()\s]+)", lambda link: link[1] + default_slugify(unquote(link[2])), text)


def menu(readme: str) -> str:
    """The manual's pages come in the order of the README's table of them."""
    pages = re.findall(r"\]\((docs/\w+)\.md\)", readme.partition("\n## Documentation")[2])
    return MENU.replace("PAGES", "\n".join(dict.fromkeys(pages)))


def is_bookkeeping(cell: NotebookNode) -> bool:
    """It opens the notebook's report, or holds nothing but imports and entries in that."""
    return cell.source.startswith(("report = ", "report, paper = ")) or all(
        isinstance(line, ast.Import | ast.ImportFrom) or ast.unparse(line).startswith(ENTRIES)
        for line in ast.parse(cell.source).body
    )


def site_cells(cell: NotebookNode) -> Iterator[NotebookNode]:
    """Fold bookkeeping, and turn Markdown outputs into cells, so that their headings and links count."""
    yield cell
    if cell.cell_type != "code":
        return
    if is_settings := "parameters" in cell.metadata.get("tags", ()):
        cell.metadata.mystnb = {
            "code_prompt_show": "Show the settings",
            "code_prompt_hide": "Hide the settings",
        }
    if is_settings or is_bookkeeping(cell):
        cell.metadata.tags = ["hide-input"]
    outputs, cell.outputs = cell.outputs, []
    for output in outputs:
        if text := output.get("data", {}).get("text/markdown"):
            yield nbformat.v4.new_markdown_cell(text)
            # Later outputs go to a cell whose input is not shown. MyST-NB would skip an empty one.
            cell = nbformat.v4.new_code_cell("pass", metadata={"tags": ["remove-input"]})
            yield cell
        else:
            cell.outputs.append(output)


def prepare(app: Sphinx, name: str, source: list[str]) -> None:
    if name.startswith("notebooks/"):
        notebook = nbformat.reads(source[0], as_version=4)
        notebook.cells[0].source = notebook.cells[0].source.replace("# ", f"# {Path(name).name[:2]}. ", 1)
        notebook.cells = [part for cell in notebook.cells for part in site_cells(cell)]
        for cell in notebook.cells:
            if cell.cell_type == "markdown":
                cell.source = with_github_anchors(cell.source, in_notebook=True)
        source[0] = nbformat.writes(notebook)
    else:
        source[0] = with_github_anchors(source[0], in_notebook=False) + (
            menu(source[0]) if name == root_doc else ""
        )


def write_mathml(page: HTML5Translator, node: nodes.Element) -> None:
    """Browsers set MathML themselves, so formulae need no script and no network."""
    # MathML Core has no equation numbers, so the paper's number is set as text after the equation.
    latex = re.sub(r"\\tag\{(.*?)\}", r"\\qquad\\text{(\1)}", node.astext())
    try:
        page.body.append(
            LATEX.convert_with_local_state(latex, displaystyle=isinstance(node, nodes.math_block))
        )
    except LatexError as error:
        getLogger(__name__).warning(f"cannot set the formula {latex}: {error}", location=node)
    raise nodes.SkipNode


def name_figures(app: Sphinx, page: nodes.document, name: str) -> None:
    """A notebook's figure has no alternative text, and a screen reader would spell out its file's hash."""
    for section in reversed(list(page.findall(nodes.section))):  # the innermost first
        for image in section.findall(nodes.image):
            image.setdefault(
                "alt", f'A figure of the section "{section[0].astext()}", whose text describes it'
            )


def add_index(app: Sphinx, error: Exception | None) -> None:
    if error is None:
        shutil.copyfile(app.outdir / f"{root_doc}.html", app.outdir / "index.html")


def setup(app: Sphinx) -> None:
    app.add_html_math_renderer("mathml", (write_mathml, None), (write_mathml, None))
    app.connect("source-read", prepare)
    app.connect("doctree-resolved", name_figures)
    app.connect("build-finished", add_index)
