"""The lines that every section prints."""


def verdict(met: bool, target: str, figure: str, baseline: str) -> None:
    print(f"{'ok' if met else 'MISS':4} | {target} | {figure} | {baseline}")


def note(what: str, figure: str) -> None:
    print(f"note | {what} | {figure}")
