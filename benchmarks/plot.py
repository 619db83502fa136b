"""Draws the figures of one run."""

COLOURS = {"raydbg": "tab:blue", "Ray legacy": "tab:orange", "Ray debugpy": "tab:red", "bare pdb": "tab:grey"}
PANELS = {
    "At the terminal (ms)": {
        "From the attach command to the first answer": "first answer",
        "A later command, pasted back to back": "command,\nback to back",
        "A later command, from Enter on an idle link": "command,\nidle link",
    },
    "Call-heavy code (times slower)": {
        "Call-heavy code after `c`, with one `b` that is never hit": "one breakpoint,\nnever hit",
        "Call-heavy code after an editor detaches": "after an editor\ndetaches",
    },
}
SCALE = {"`raydbg ls`": ("ls", "tab:green"), "`raydbg eval all`": ("eval all", "tab:purple")}
NEEDED = {*SCALE, *(what for panel in PANELS.values() for what in panel)}
_BAR = 0.27


def _error_bars(figures):
    below = [figure["median"] - figure["low"] for figure in figures]
    above = [figure["high"] - figure["median"] for figure in figures]
    return [below, above]


def _bars(axis, title, panel, figures):
    for place, what in enumerate(panel):
        peers = [who for who in COLOURS if who in figures[what]]
        for index, who in enumerate(peers):
            figure = figures[what][who]
            x = place + (index - (len(peers) - 1) / 2) * _BAR
            axis.bar(x, figure["median"], _BAR, yerr=_error_bars([figure]), color=COLOURS[who], label=who)
    axis.set(title=title, yscale="log", xticks=range(len(panel)), xticklabels=list(panel.values()))
    axis.set_ylim(bottom=0.1)
    axis.yaxis.set_major_formatter("{x:,g}")
    handles, labels = axis.get_legend_handles_labels()
    axis.legend(dict(zip(labels, handles)).values(), dict.fromkeys(labels), fontsize=8)


def _lines(axis, figures):
    counts = (1000, 10_000)
    for what, (name, colour) in SCALE.items():
        for shape, line in (("flat", "o-"), ("tree", "s--")):
            points = [figures[what][f"{count:,} simulated, {shape}"] for count in counts]
            medians = [point["median"] for point in points]
            axis.errorbar(counts, medians, _error_bars(points), fmt=line, color=colour, label=f"{name}, {shape}")
    axis.set(title="Whole-job commands (ms)", xlabel="simulated pauses", ylim=0, xticks=counts)
    for side in (axis.xaxis, axis.yaxis):
        side.set_major_formatter("{x:,.0f}")
    axis.legend(fontsize=8, loc="upper left")


def draw(figures, file):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 3.4), layout="constrained")
    *for_bars, for_lines = figure.subplots(1, len(PANELS) + 1)
    for axis, (title, panel) in zip(for_bars, PANELS.items()):
        _bars(axis, title, panel, figures)
    _lines(for_lines, figures)
    figure.savefig(file, dpi=90, metadata={"Software": None})
