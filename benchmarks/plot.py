"""Draws the figures of one run."""

SCALE = {"`raydbg ls`": "ls", "`raydbg eval all`": "eval all"}
BARS = ("From the attach command to the first answer", "A later command, at the terminal")


def draw(figures, file):
    import matplotlib

    matplotlib.use("agg")
    from matplotlib import pyplot, ticker

    figure, axes = pyplot.subplots(1, 3, figsize=(11, 3.2), layout="constrained")
    for axis, what in zip(axes, BARS):
        rows = {who: each for who, each in figures[what].items() if who != "bare pdb"}
        spread = [
            [each["median"] - each["low"] for each in rows.values()],
            [each["high"] - each["median"] for each in rows.values()],
        ]
        axis.bar(list(rows), [each["median"] for each in rows.values()], yerr=spread, color=["tab:blue", "tab:grey"])
        axis.set(title=what, ylabel="ms")
        axis.title.set_size(10)
    for what, name in SCALE.items():
        for shape, line in (("flat", "o-"), ("tree", "o--")):
            times = [figures[what][f"{count:,} simulated, {shape}"]["median"] for count in (1000, 10_000)]
            axes[2].plot((1000, 10_000), times, line, label=f"{name}, {shape}")
    axes[2].set(xlabel="simulated pauses", ylabel="ms", ylim=0, xticks=(1000, 10_000))
    axes[2].set_title("Whole-job commands", size=10)
    axes[2].xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:,.0f}"))
    axes[2].legend(fontsize=8)
    figure.savefig(file, dpi=90)
