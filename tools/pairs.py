"""A notebook's two files: the .py that is edited, and the executed .ipynb that is read."""

import ast
import re
from contextlib import suppress
from itertools import zip_longest
from pathlib import Path
from typing import Any

import jupytext
import nbformat
from nbformat import NotebookNode

from uqlib.choices import require_known
from uqlib.files import write_text
from uqlib.report.claims import FEWEST_SEEDS, TOO_FEW_SEEDS
from uqlib.report.settings import assignments, claims_digest

KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}


def select(folder: Path, wanted: list[str]) -> list[Path]:
    """The sources named by number or in full; all of them if none is named."""
    sources = sorted(folder.glob("[0-9][0-9]_*.py"))
    by_number = {source.name[:2]: source.stem for source in sources}
    names = [by_number.get(word.zfill(2), word) for text in wanted for word in text.replace(",", " ").split()]
    for name in names:
        require_known(name, by_number.values(), "notebook")
    return [source for source in sources if not names or source.stem in names]


def read_source(source: Path) -> NotebookNode:
    notebook = jupytext.read(source, fmt="py:percent")
    notebook.metadata = {"kernelspec": KERNEL}
    return notebook


def code_cells(notebook: NotebookNode) -> list[NotebookNode]:
    return [cell for cell in notebook.cells if cell.cell_type == "code" and cell.source.strip()]


def _content(cell: NotebookNode) -> tuple[str, str, list[str]]:
    return cell.cell_type, cell.source.strip(), sorted(cell.metadata.get("tags", []))


def problems(source: Path) -> list[str]:
    """Why the committed notebook is not a clean, complete, full-size run of its source."""
    executed = source.with_suffix(".ipynb")
    if not executed.exists():
        return ["has no .ipynb"]
    notebook = nbformat.read(executed, as_version=4)
    pairs = zip_longest(map(_content, read_source(source).cells), map(_content, notebook.cells))
    found = [f"cell {index} differs from the .py" for index, (a, b) in enumerate(pairs, 1) if a != b][:1]
    code = code_cells(notebook)
    if [cell.execution_count for cell in code] != list(range(1, len(code) + 1)):
        found.append("was not executed from top to bottom")
    for cell in code:
        for output in cell.outputs:
            if flaw := _flaw(output, source):
                found.append(f"the output of cell [{cell.execution_count}] {flaw}")
    return found


def _is_noise(output: NotebookNode) -> bool:
    return output.get("name") == "stderr" or any("widget" in kind for kind in output.get("data", {}))


def _flaw(output: NotebookNode, source: Path) -> str | None:
    texts = [text for kind, text in output.get("data", {}).items() if kind.startswith("text/")]
    paths = rf"{re.escape(str(source.parents[1]))}/|site-packages|(?<![\w.])/(home|Users|root|tmp)/"
    if output.output_type == "error" or _is_noise(output):
        return "holds an error, a warning or a progress bar"
    if re.search(paths, "\n".join([output.get("text", ""), *texts])):
        return "shows a path of the machine that ran it"
    if results := output.get("metadata", {}).get("uqlib"):
        if results["size"] == "quick":
            return "comes from a run at quick size"
        if results.get("claims_digest", "") != claims_digest(source):
            return f"was not judged by the present claims/{source.name}"
        if any(claim["verdict"] == TOO_FEW_SEEDS for claim in results["claims"]):
            return f"has a claim with fewer than {FEWEST_SEEDS} seeds"
    return None


def publish(run: Path, source: Path, seconds: float) -> list[str]:
    """Write a run beside its source, without papermill's marks or noise. Returns the noise."""
    notebook = nbformat.read(run, as_version=4)
    language = {"name": "python", "pygments_lexer": "ipython3"}
    notebook.metadata = {"kernelspec": KERNEL, "language_info": language, "seconds": round(seconds)}
    noise = []
    for cell in code_cells(notebook):
        noise += [output.get("text", "a progress bar") for output in cell.outputs if _is_noise(output)]
        cell.outputs = [output for output in cell.outputs if not _is_noise(output)]
    _write(notebook, source)
    return noise


def update_prose(source: Path) -> None:
    """Carry edits of prose, tags, comments and layout into the .ipynb, which needs no new run."""
    notebook, executed = read_source(source), nbformat.read(source.with_suffix(".ipynb"), as_version=4)
    new, old = code_cells(notebook), code_cells(executed)
    if [ast.dump(ast.parse(cell.source)) for cell in new] != [
        ast.dump(ast.parse(cell.source)) for cell in old
    ]:
        raise ValueError(f"The code of {source.stem} has changed: make refresh ONLY={source.name[:2]}")
    for cell, run in zip(new, old, strict=True):
        cell.outputs, cell.execution_count = run.outputs, run.execution_count
    notebook.metadata = executed.metadata
    _write(notebook, source)


def _write(notebook: NotebookNode, source: Path) -> None:
    for index, cell in enumerate(notebook.cells):
        cell.id = f"cell-{index}"  # random identifiers would fill every diff
        cell.metadata = {"tags": cell.metadata.tags} if cell.metadata.get("tags") else {}
    write_text(nbformat.writes(notebook) + "\n", source.with_suffix(".ipynb"))
    source.touch()  # JupyterLab refuses to open a pair whose .ipynb is the newer file


def parse_parameters(sources: list[Path], settings: list[str]) -> dict[Path, dict[str, Any]]:
    """Give each `name=value` to the notebooks that have that parameter, checking its name and type."""
    defaults = {source: _defaults(source) for source in sources}
    parameters: dict[Path, dict[str, Any]] = {source: {} for source in sources}
    for setting in settings:
        name, equals, text = setting.partition("=")
        if not equals:
            raise ValueError(f"Write a parameter as name=value, not {setting!r}.")
        require_known(name, sorted({known for names in defaults.values() for known in names}), "parameter")
        for source in sources:
            if name in defaults[source]:
                parameters[source][name] = _typed(name, text, defaults[source][name])
    return parameters


def _defaults(source: Path) -> dict[str, Any]:
    cells = [cell for cell in read_source(source).cells if "parameters" in cell.metadata.get("tags", [])]
    defaults: dict[str, Any] = {}
    for name, expression in assignments("\n".join(cell.source for cell in cells)).items():
        if isinstance(expression, ast.Call) and ast.unparse(expression.func) == "size":
            expression = expression.args[0]
        defaults[name] = None  # a computed default tells nothing of the type
        with suppress(ValueError):
            defaults[name] = ast.literal_eval(expression)
    return defaults


def _typed(name: str, text: str, default: Any) -> Any:
    if isinstance(default, str):
        return text
    try:
        value = ast.literal_eval({"true": "True", "false": "False"}.get(text, text))
    except ValueError, SyntaxError:
        value = text
    alike = {float: (float, int), list: (list, tuple), tuple: (list, tuple)}
    if default is not None and type(value) not in alike.get(type(default), (type(default),)):
        raise ValueError(f"Parameter {name!r} takes a value like {default!r}, not {text!r}.")
    return value
