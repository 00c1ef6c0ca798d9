"""Random programs get the same codes and data with the command as without."""

import pytest
from commands import output
from outcomes import plain_output


def by_seed(printed):
    return [part.splitlines() for part in printed.split("seed ")[1:]]


# With one connection, all streams share a hardware queue.
@pytest.mark.parametrize(("seeds", "connections"), [(range(12), 8), (range(12, 18), 1)])
def test_the_command_changes_no_code_and_no_data(built, seeds, connections, monkeypatch):
    monkeypatch.setenv("CUDA_DEVICE_MAX_CONNECTIONS", str(connections))
    words = [built("random_program"), *seeds]
    expected, got = by_seed(plain_output(*words)), by_seed(output(*words))
    assert len(expected) == len(got) == len(seeds)
    for seed, expected_lines, lines in zip(seeds, expected, got, strict=True):
        assert expected_lines.count("wrong data") == 0, f"seed {seed} is wrong without the command"
        # A diff of the whole lists would take pytest minutes.
        for number, (expected_line, line) in enumerate(zip(expected_lines, lines, strict=True)):
            assert line == expected_line, f"seed {seed}, after {lines[:number][-8:]}"
