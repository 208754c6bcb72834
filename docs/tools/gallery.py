"""Makes the pictures of docs/gallery.md, by running the commands that the page shows."""

import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

DOCS = Path(__file__).parents[1]


def main() -> None:
    commands = re.findall(r"^robfw .*", (DOCS / "gallery.md").read_text("utf-8"), re.MULTILINE)
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(DOCS.parent / "experiments", Path(folder) / "experiments")
        for command in commands:
            subprocess.run([sys.executable, "-m", *shlex.split(command)], cwd=folder, check=True)
        for picture in Path(folder).glob("*.png"):
            shutil.copy(picture, DOCS / "pictures")


if __name__ == "__main__":
    main()
