"""Build the README, the notebooks and the manual as linked HTML pages in build/site.

Mathematics becomes MathML here, so the pages need no script and no network.
"""

import base64
import re
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from html import escape
from pathlib import Path
from urllib.parse import unquote, urlsplit

import nbformat
from bs4 import BeautifulSoup
from jinja2 import Environment
from markdown_it import MarkdownIt
from math_core import LatexToMathML
from mdit_py_plugins.dollarmath import dollarmath_plugin
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_by_name

from uqlib.report.settings import project_root

HERE = Path(__file__).parent
_LATEX = LatexToMathML(continue_on_error=True)


@dataclass
class Page:
    path: Path  # relative to the site, which mirrors the checkout so that relative links hold
    title: str
    body: BeautifulSoup


def _mathematics(latex: str, options: dict[str, bool]) -> str:
    # MathML Core has no equation numbers, so the paper's number is set as text after the equation.
    latex = re.sub(r"\\tag\{(.*?)\}", r"\\qquad\\text{(\1)}", latex)
    return _LATEX.convert_with_local_state(latex, displaystyle=options["display_mode"])


def _code(source: str, language: str, attributes: str = "") -> str:
    return highlight(source, get_lexer_by_name(language or "text"), HtmlFormatter(nowrap=True))


_MARKDOWN = MarkdownIt("commonmark", {"highlight": _code}).enable("table")
_MARKDOWN.use(dollarmath_plugin, double_inline=True, renderer=_mathematics)


def _output(output: nbformat.NotebookNode, images: Path) -> str:
    data = output.get("data", {})
    if "image/png" in data:
        images.mkdir(parents=True, exist_ok=True)
        image = images / f"{len(list(images.iterdir())) + 1}.png"
        image.write_bytes(base64.b64decode(data["image/png"]))
        return f'<img src="{images.name}/{image.name}" alt="Figure {image.stem} of this notebook">'
    if "text/markdown" in data:
        return _MARKDOWN.render(data["text/markdown"])
    return data.get("text/html") or f"<pre>{escape(data.get('text/plain') or output.get('text', ''))}</pre>"


def _notebook(path: Path, images: Path) -> Iterator[str]:
    for cell in nbformat.read(path, as_version=4).cells:
        if cell.cell_type == "markdown":
            yield _MARKDOWN.render(cell.source)
        elif cell.cell_type == "code":
            yield f'<pre class="cell"><code>{_code(cell.source, "python")}</code></pre>'
            yield from (f'<div class="output">{_output(output, images)}</div>' for output in cell.outputs)


def _page_path(source: Path) -> Path:
    return source.with_name("index.html") if source.name == "README.md" else source.with_suffix(".html")


def _render(source: Path, root: Path, site: Path) -> Page:
    path, is_notebook = _page_path(source.relative_to(root)), source.suffix == ".ipynb"
    if is_notebook:
        html = "\n".join(_notebook(source, site / path.with_suffix("")))
    else:
        html = _MARKDOWN.render(source.read_text(encoding="utf-8"))
    body = BeautifulSoup(html, "html.parser")
    for heading in body.select("h1, h2, h3, h4"):
        # Jupyter and GitHub name anchors differently, and links are written for the one that shows the file.
        text = heading.get_text()
        heading["id"] = (text if is_notebook else re.sub(r"[^\w\- ]", "", text.lower())).replace(" ", "-")
    for table in body.select("table"):
        table.wrap(body.new_tag("div", attrs={"class": "scroll"}))
    title = body.h1.get_text() if body.h1 else source.stem
    return Page(path, f"{source.name[:2]}. {title}" if is_notebook else title, body)


def _connect(page: Page, pages: dict[Path, Page], root: Path, site: Path) -> Iterator[str]:
    """Point links at pages, copy the other files that they name, and report those that lead nowhere."""
    for tag in page.body.select("a[href], img[src]"):
        attribute = "href" if tag.name == "a" else "src"
        url = urlsplit(str(tag[attribute]))
        if url.scheme or url.netloc:
            continue
        target = (root / page.path.parent / unquote(url.path)).resolve() if url.path else root / page.path
        name = target.relative_to(root) if target.is_relative_to(root) else None
        if name and target.suffix in (".md", ".ipynb", ".html") and (linked := pages.get(_page_path(name))):
            tag[attribute] = url._replace(path=url.path and _page_path(Path(url.path)).as_posix()).geturl()
            if url.fragment and not linked.body.find(id=unquote(url.fragment)):
                yield f"{page.path}: {linked.path} has no section {unquote(url.fragment)}"
        elif name and target.is_file():
            (site / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(target, site / name)
        elif name and target.is_dir():
            tag.unwrap()  # a folder can be browsed in the repository, but not on a static site
        elif not (name and (site / name).is_file()):
            yield f"{page.path}: nothing at {url.path}"


def build(root: Path) -> list[str]:
    """Write the site, and return its broken links and formulae."""
    site = root / "build" / "site"
    shutil.rmtree(site, ignore_errors=True)
    site.mkdir(parents=True)
    patterns = {"Start": "README.md", "Notebooks": "notebooks/*.ipynb", "Manual": "docs/*.md"}
    menu = {
        group: [_render(source, root, site) for source in sorted(root.glob(pattern))]
        for group, pattern in patterns.items()
    }
    pages = {page.path: page for group in menu.values() for page in group}
    template = Environment(autoescape=True).from_string((HERE / "site.html").read_text(encoding="utf-8"))
    colours = HtmlFormatter(style="friendly").get_token_style_defs("code")
    problems: list[str] = []
    for page in pages.values():
        problems += _connect(page, pages, root, site)
        problems += [f"{page.path}: {error['title']}" for error in page.body.select(".math-core-error")]
        (site / page.path).parent.mkdir(exist_ok=True)
        up = "../" * (len(page.path.parts) - 1)
        html = template.render(page=page, body=page.body.decode(), menu=menu, up=up, colours=colours)
        (site / page.path).write_text(html, encoding="utf-8")
    return problems


if __name__ == "__main__":
    broken = build(project_root())
    print(f"Open {project_root() / 'build' / 'site' / 'index.html'}")
    sys.exit("\n".join(broken) or None)
