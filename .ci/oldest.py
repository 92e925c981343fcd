"""Hold each dependency at the oldest release series that pyproject.toml allows.

python .ci/oldest.py            prints that as pip constraints
python .ci/oldest.py --check    fails unless those are the versions that this Python has
"""

import re
import sys
import tomllib
from importlib.metadata import version
from pathlib import Path

project = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())["project"]
extras = project["optional-dependencies"]
for requirement in (*project["dependencies"], *extras["plot"], *extras["dask"]):
    name, floor = re.fullmatch(r"([\w-]+)(?:\[.*\])?>=([\d.]+)", requirement).groups()
    if "--check" not in sys.argv:
        print(f"{name}=={floor}.*")
    elif not f"{version(name)}.".startswith(f"{floor}."):
        sys.exit(f"{name} is at {version(name)}, so this run would not prove the floor of {floor}.")
