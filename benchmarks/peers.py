"""Running R."""

import shutil
import subprocess


def run_r(script: str, folder: str = ".") -> str:
    return subprocess.run(
        ["Rscript", "-e", script], cwd=folder, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def has_robustbase() -> bool:
    found = (
        shutil.which("Rscript") and not subprocess.run(["Rscript", "-e", "library(robustbase)"]).returncode
    )
    if not found:
        print("R's robustbase is skipped: it is not installed")
    return bool(found)
