"""Draw docs/performance.svg from the first table of docs/performance.md."""

import re
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).resolve().parents[1] / "docs"

if __name__ == "__main__":
    table = re.split(r"\| --- .*\n", (DOCS / "performance.md").read_text())[1].partition("\n\n")[0]
    cells = [line.strip("| ").split(" | ") for line in table.splitlines()]
    seconds, names = zip(*sorted((float(row[1]), row[0]) for row in cells), strict=True)
    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "tensorbake"}
    figure, axes = plt.subplots(figsize=(8, 3.2), layout="constrained")
    colors = ["#1f6feb" if name.startswith("tensorbake") else "#a8b1bd" for name in names]
    axes.bar_label(axes.barh(names, seconds, color=colors), padding=3)
    axes.invert_yaxis()
    axes.set_xlabel("Seconds for 5,000 photographs on two cores")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "performance.svg", metadata={"Date": None, "Creator": None})
