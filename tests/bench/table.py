"""The table that the benchmark prints, in Markdown."""


def heading():
    print("| What | Measured | Target, at most |\n|---|---|---|")


def row(what, figure, target):
    print(f"| {what} | {figure} | {target} |", flush=True)
