"""Build the environment of scripts/run with nothing but Python and pip."""

from __future__ import annotations

import asyncio
import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def pip(python: str | Path, *arguments: str | Path) -> None:
    command = [python, "-m", "pip", "install", "--quiet", "--no-warn-script-location", *arguments]
    quiet = {"PIP_ROOT_USER_ACTION": "ignore", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
    subprocess.run([str(word) for word in command], check=True, env={**os.environ, **quiet})


def create(spec: Path, home: Path) -> None:
    tools, prefix = home / "tools", home / "prefix"
    pip(sys.executable, "--upgrade", "--target", tools, "py-rattler>=0.22,<0.31", "pyyaml")
    sys.path.insert(0, str(tools))
    import rattler
    import yaml

    environment = yaml.safe_load(spec.read_text(encoding="utf-8"))
    entries = environment["dependencies"]
    from_conda = [entry for entry in entries if isinstance(entry, str)]
    from_pip = [name for entry in entries if isinstance(entry, dict) for name in entry["pip"]]

    async def install() -> None:
        system = rattler.VirtualPackage.detect()
        records = await rattler.solve(environment["channels"], from_conda, virtual_packages=system)
        await rattler.install(records, prefix, show_progress=sys.stderr.isatty())

    # Starting afresh drops what the file no longer lists; the packages come from a cache.
    shutil.rmtree(prefix, ignore_errors=True)
    asyncio.run(install())
    python = prefix / "bin" / "python"
    if from_pip:
        pip(python, *from_pip)
    pip(python, "--no-deps", "--no-build-isolation", "--editable", ROOT)
    # Importing these compiles the kernels, which every rank of the first run would otherwise do.
    kernels = "bands, pointwise, runs, toeplitz, transfers"
    imports = f"import petsc_riesz.numerics.bases; from petsc_riesz.loops import {kernels}"
    subprocess.run([python, "-Ic", imports], check=True)


def main(spec: Path, home: Path, stamp: str) -> None:
    home.mkdir(parents=True, exist_ok=True)
    record = home / "stamp"
    with (home / "lock").open("w") as lock:
        # Under `mpiexec scripts/run ...` every rank arrives here at once.
        fcntl.flock(lock, fcntl.LOCK_EX)
        if record.exists() and record.read_text() == stamp:
            return
        print(f"Creating the environment in {home}; this takes a few minutes, once.", flush=True)
        record.unlink(missing_ok=True)
        create(spec, home)
        record.write_text(stamp)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3])
