"""Checks that a failure is still found under the command, by its reports or by the sanitizer."""

import re
import subprocess
import time

from copies import COMMAND, within
from lines import verdict


def hangs(static_runtime: str) -> None:
    for way, stuck in [("eager", "stuck<5>"), ("graph", "graph 0x")]:
        words = within(20, [*COMMAND, "--stall", "1", "--abort", static_runtime, "hang", way])
        pipe = subprocess.PIPE
        with subprocess.Popen(words, stdout=pipe, stderr=subprocess.STDOUT, text=True) as child:
            assert child.stdout
            child.stdout.readline()
            began = time.monotonic()
            report = child.stdout.readline()
            after = time.monotonic() - began
            report += child.stdout.read()
        named = re.search(r"stuck for \S+ in (.*), on ", report)
        name = named[1] if named else report
        met = after <= 1.2 and stuck in name and child.returncode == 124
        target = f"a hung kernel, {way}: reported within 1.2 times the limit, and named"
        verdict(met, target, f"{after:.2f} s, {name}", "a limit of 1 s")


def sanitizer(static_runtime: str) -> None:
    sanitized = ["compute-sanitizer", "--error-exitcode", "1"]
    ways = [sanitized, [*sanitized, *COMMAND], [*COMMAND, *sanitized]]
    pipe = subprocess.PIPE
    children = [
        subprocess.Popen(within(60, [*way, static_runtime]), stdin=pipe, stdout=pipe, text=True)
        for way in ways
    ]
    plain, *ours = (child.communicate("0 0\n1 0\n2 0\n3 0\n")[0] for child in children)
    met = ours == [plain, plain] and not any(child.returncode for child in children)
    summaries = [output.strip().splitlines()[-1].strip("= ") for output in [plain, *ours]]
    verdict(met, "under compute-sanitizer: as before", "; ".join(summaries[1:]), summaries[0])
