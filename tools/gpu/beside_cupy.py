"""Times a made-up job on a device and in CuPy, in the command's usual precision.

    beside_cupy.py AIRY DEVICE TIMES.json COMMAND KEY=VALUE...

The keys are those of `airy bench`. The device's times are kept. Without CuPy, or for a job that it
has no script for, the row says so.
"""

import json
import subprocess
import sys
from pathlib import Path

PEERS = Path(__file__).resolve().parents[1] / "peers"
IN_SINGLE = ("integrate", "deconvolve", "image")


def main(airy: str, device: str, times: str, command: str, *keys: str) -> None:
    precision = "single" if command in IN_SINGLE else "double"
    options = ["--device", device, "--precision", precision, "-o", times, "--overwrite"]
    subprocess.run([airy, "bench", command, *keys, *options], check=True)
    seconds = json.loads(Path(times).read_text())[0]["seconds"]
    script = [sys.executable, str(PEERS / f"{command}_cupy.py"), f"precision={precision}", *keys]
    peer = subprocess.run(script, stdout=subprocess.PIPE, text=True).stdout.strip()
    ratio = f"{float(peer):.3f} s: {float(peer) / seconds:.1f}x" if peer else "(no time)"
    print(f"{seconds:.3f} s, beside CuPy {ratio}")


if __name__ == "__main__":
    main(*sys.argv[1:])
