"""The example study that ships with the package."""

from pathlib import Path
from shutil import copyfile

ASSETS = Path(__file__).with_name("assets")
FILES = ("example.toml", "example.csv")


def write_example(folder: str | Path) -> Path:
    """Copy the example study and its data into a folder, and return the study's path."""
    folder = Path(folder)
    for name in FILES:
        if (folder / name).exists() and (folder / name).read_bytes() != (ASSETS / name).read_bytes():
            raise FileExistsError(
                f"{folder / name} exists and differs from the example. Name another folder."
            )
    folder.mkdir(parents=True, exist_ok=True)
    for name in FILES:
        copyfile(ASSETS / name, folder / name)
    return folder / FILES[0]
