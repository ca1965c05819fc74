"""Where a notebook runs, at which size, and with which parameters."""

import ast
import hashlib
import os
from pathlib import Path


def switch(variable: str) -> bool:
    """Read an on/off environment variable."""
    value = os.environ.get(variable, "")
    if value not in ("", "0", "1"):
        raise ValueError(f"{variable} is {value!r}; set it to 1 or 0")
    return value == "1"


def size[Setting](full: Setting, *, quick: Setting) -> Setting:
    """A setting's value at the current size, which is no parameter because nbval cannot pass any."""
    return quick if switch("UQLIB_QUICK") else full


def project_root() -> Path:
    """The checkout that holds the working directory."""
    for folder in (Path.cwd(), *Path.cwd().parents):
        if (folder / "data" / "papers").is_dir():
            return folder
    raise FileNotFoundError(f"the notebooks need a checkout of uqlib, and {Path.cwd()} is not inside one")


def claims_file(source: Path) -> Path:
    """The script that judges the claims of the notebook with this source."""
    return source.parent / "claims" / source.name


def claims_digest(source: Path) -> str:
    """A digest of that script's text, by which an executed notebook shows the version that judged it."""
    script = claims_file(source)
    if not script.exists():
        return ""
    return hashlib.sha256(script.read_text(encoding="utf-8").encode()).hexdigest()


def assignments(source: str) -> dict[str, ast.expr]:
    """The names that a cell assigns, with the expression given to each."""
    return {
        target.id: statement.value
        for statement in ast.parse(source).body
        if isinstance(statement, ast.Assign)
        for target in statement.targets
        if isinstance(target, ast.Name)
    }
