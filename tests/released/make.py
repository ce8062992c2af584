"""Stores small stopped and finished jobs of the airy in $AIRY, for test_released_files.py.

    python tests/released/make.py tests/released/version_N.tar.xz

Run it once for each release, in the environment that CTest gives that test.
"""

import json
import os
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

sys.path[:0] = [str(Path(__file__).parents[1] / folder) for folder in (".", "common")]
import small_jobs
from conftest import airy, write_telescope


def store(folder, job, looks=0):
    """Leaves the inputs and the stopped run in the folder, and the whole result in finished/."""
    Path(folder, "finished").mkdir(parents=True)
    os.chdir(folder)
    if job is small_jobs.vis:
        write_telescope()
    words = [str(word) for word in job()]
    inputs = set(Path().iterdir())
    airy(*words, "--threads", 1)
    for path in set(Path().iterdir()) - inputs:
        shutil.move(path, "finished")
    small_jobs.stop(*words, writes=0 if looks else None, looks=looks)
    Path("large.npy").unlink(missing_ok=True)
    Path("words.json").write_text(json.dumps(words))


def without_owner(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


archive = Path(sys.argv[1]).resolve()
with tempfile.TemporaryDirectory() as top, tarfile.open(archive, "w:xz") as tar:
    for name, job in (small_jobs.JOBS | small_jobs.FURTHER_JOBS).items():
        store(Path(top, name), job, looks=4 if name.endswith("_iteration") else 0)
        tar.add(Path(top, name), name, filter=without_owner)
