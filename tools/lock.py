"""Write requirements.lock: the installed versions of everything that `.[dev]` needs."""

import tomllib
from importlib.metadata import requires, version

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from uqlib.report.settings import project_root

HEADER = """\
# The versions that the committed results were made with. `make lock` writes this file from .venv.
# Packages that only one platform needs (torch's CUDA libraries, appnope) are left to pip.
"""


def needed() -> set[str]:
    """The names of the project's dependencies, and of theirs."""
    project = tomllib.loads((project_root() / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    seen: set[tuple[str, str]] = set()
    pending = [("uqlib", ""), ("uqlib", "dev")]
    while pending:
        name, extra = entry = pending.pop()
        if entry in seen:
            continue
        seen.add(entry)
        if name == "uqlib":
            lines = project["optional-dependencies"][extra] if extra else project["dependencies"]
        else:
            lines = requires(name) or []
        for requirement in map(Requirement, lines):
            wanted = requirement.marker is None or requirement.marker.evaluate({"extra": extra})
            if wanted and not requirement.name.startswith(("nvidia", "cuda", "triton", "appnope", "pywin")):
                pending += [(canonicalize_name(requirement.name), more) for more in ("", *requirement.extras)]
    return {name for name, _ in seen} - {"uqlib"}


if __name__ == "__main__":
    # Public versions only: a local tag such as +cpu names a build that the package index does not hold.
    pins = [f"{name}=={Version(version(name)).public}\n" for name in sorted(needed())]
    (project_root() / "requirements.lock").write_text(HEADER + "".join(pins), encoding="utf-8")
