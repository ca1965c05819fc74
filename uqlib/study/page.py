"""The HTML report: the study notebook, run by papermill on a study's tables, with its code left out."""

from dataclasses import replace
from html import escape
from string import Template
from typing import Any

import jupytext
import nbformat
import papermill
from bs4 import BeautifulSoup
from markdown_it import MarkdownIt
from papermill.engines import Engine, NotebookExecutionManager, papermill_engines

from uqlib.files import write_text
from uqlib.study.display import collecting
from uqlib.study.example import ASSETS
from uqlib.study.findings import Findings

NOTEBOOK = ASSETS / "10_your_own_study.py"
KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}


class _InThisProcess(Engine):
    """A kernel would import every library again and read the tables back, which takes longer than drawing."""

    @classmethod
    def execute_managed_notebook(
        cls, nb_man: NotebookExecutionManager, kernel_name: str, **options: Any
    ) -> None:
        names = {"findings": options["findings"]}
        cells = [cell for cell in nb_man.nb.cells if cell.cell_type == "code"]
        for cell in cells:
            if "findings" not in cell.metadata.tags:  # the cell that would load them
                with collecting() as pieces:
                    exec(cell.source, names)
                cell.outputs = [
                    nbformat.v4.new_output("display_data", {"text/html": html}) for html in pieces
                ]
        for count, cell in enumerate(cells, 1):
            cell.execution_count = count


papermill_engines.register("uqlib", _InThisProcess)


def write_report(findings: Findings) -> None:
    """Write report.html, and report.ipynb for those who want to change it, beside saved findings."""
    notebook = jupytext.read(NOTEBOOK)
    notebook.cells = [cell for cell in notebook.cells if "lesson" not in cell.metadata.get("tags", ())]
    notebook.metadata = nbformat.from_dict({"kernelspec": KERNEL})
    tables = replace(findings, results={})  # as they are when loaded
    executed = papermill.execute_notebook(
        notebook, None, {"results": "."}, engine_name="uqlib", progress_bar=False, findings=tables
    )
    del executed.metadata["papermill"]  # it holds the notebook itself, as its input
    for cell in executed.cells:
        del cell.metadata["papermill"]  # timings, which this engine does not take
    write_text(nbformat.writes(executed), findings.report.with_suffix(".ipynb"))

    parts, markdown = [], MarkdownIt()
    for cell in executed.cells:
        if cell.cell_type == "markdown":
            parts.append(markdown.render(cell.source))
        parts += [output.data["text/html"] for output in cell.get("outputs", ())]
    page = Template((ASSETS / "report.html").read_text("utf-8"))
    body = _with_contents("\n".join(parts))
    write_text(page.substitute(title=escape(findings.title), body=body), findings.report)


def _with_contents(html: str) -> str:
    """With a list of the sections before the first, and so under the answer."""
    body = BeautifulSoup(html, "html.parser")
    headings, contents = body.find_all("h2"), body.new_tag("nav", attrs={"aria-label": "Contents"})
    for number, heading in enumerate(headings, 1):
        heading["id"] = f"section-{number}"
        contents.append(body.new_tag("a", href=f"#{heading['id']}", string=heading.get_text()))
    headings[0].insert_before(contents)
    return str(body)
