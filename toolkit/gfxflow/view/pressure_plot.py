"""Live registers over a function's addresses, with its loops, spills and steps of occupancy."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from gfxflow.view.annotations import CostMark
from gfxflow.view.picture import Picture
from gfxflow.view.plots import chart
from gfxflow.view.text import clip, count
from gfxflow.view.theme import colour

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

_PRESSURE_LINES = (
    ("vgprs", "VGPRs", "blue", "-"),
    ("agprs", "AGPRs", "green", ":"),
    ("sgprs", "SGPRs", "amber", "--"),
)
_SPILL_ROWS = (
    (CostMark.SPILL, "v", 0.075),
    (CostMark.RELOAD, "^", 0.03),
)  # with heights in the axes
_TEXT_WIDTH = 44
_STEPS_BELOW = 2
_NEAR = 2  # a step is drawn within this factor of the peak
_STEP_GAP = 0.07  # of the axes' height, which a label needs


class Band(NamedTuple):
    """Addresses ``[start, stop)`` at one depth of loops."""

    start: int
    stop: int
    depth: int


class Backdrop(NamedTuple):
    """What a plot shows besides the curves."""

    loops: Sequence[Band] = ()
    spills: Mapping[int, CostMark] = {}
    steps: Mapping[int, int] = {}
    """By waves per SIMD, the most vector registers that allow them."""
    is_unified: bool = False
    """Whether VGPRs and AGPRs count together."""
    note: str = ""


def pressure_plot(title: str, pressure: "pd.DataFrame", peak: int, backdrop: Backdrop) -> Picture:
    """Plot live registers over addresses, marking the row at position ``peak``."""

    def draw(axes: "Axes") -> None:
        from matplotlib.ticker import FuncFormatter, MaxNLocator, MultipleLocator

        ordered = pressure.sort_values("address")
        addresses = ordered["address"].to_numpy()
        for column, label, hue, dashes in _PRESSURE_LINES:
            live = ordered[column].to_numpy()
            if column != "agprs" or live.any():
                look = {"color": colour(hue), "linestyle": dashes, "drawstyle": "steps-post"}
                axes.plot(addresses, live, label=f"{label} (peak {live.max()})", lw=1.3, **look)  # type: ignore[arg-type]
        files = ordered[["vgprs", "agprs"]].to_numpy()
        is_summed = backdrop.is_unified and files[:, 1].any()
        vectors = files.sum(axis=1) if is_summed else files.max(axis=1)
        if is_summed:
            label = f"both (peak {vectors.max()})"
            axes.step(addresses, vectors, where="post", label=label, lw=0.9, color=colour("ink"))
        row = pressure.iloc[peak]
        height = (sum if is_summed else max)((row["vgprs"], row["agprs"]))
        span = max(int(addresses[-1] - addresses[0]), 4)
        late = row["address"] - addresses[0] > span / 2
        axes.plot(row["address"], height, "o", color=colour("red"))
        axes.annotate(
            f"peak at {row['address']:#x}: {clip(row['text'], _TEXT_WIDTH)}",
            (row["address"], height),
            (-4 if late else 4, 7),
            textcoords="offset points",
            ha="right" if late else "left",
            color=colour("red"),
            bbox={"facecolor": colour("paper"), "edgecolor": "none", "alpha": 0.85, "pad": 1},
        )
        highest = max(vectors.max(), ordered["sgprs"].max())
        steps = _near_steps(backdrop.steps, vectors.max(), highest)
        _bands(axes, backdrop.loops)
        _spills(axes, backdrop.spills)
        _steps(axes, steps)
        axes.set_title(backdrop.note, {"fontsize": 8, "fontweight": "normal"}, loc="right")
        top = max([highest * 1.18, *(most * 1.05 for most in steps.values())])
        axes.set(ylim=(0, top + 1), ylabel="live registers", xmargin=0.01)
        axes.xaxis.set_major_locator(MultipleLocator(max(1 << (span // 8).bit_length(), 4)))
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{int(value):#x}"))
        axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.grid(axis="y")
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.12), ncols=7, columnspacing=1)

    return chart(title, draw)


def _bands(axes: "Axes", bands: Sequence[Band]) -> None:
    for number, depth in enumerate(sorted({band.depth for band in bands})):
        axes.broken_barh(
            [(band.start, band.stop - band.start) for band in bands if band.depth == depth],
            (0, 1),
            transform=axes.get_xaxis_transform(),
            facecolor=colour("yellow"),
            alpha=min(0.05 + 0.08 * depth, 0.35),
            label=None if number else "in a loop",
        )


def _spills(axes: "Axes", spills: Mapping[int, CostMark]) -> None:
    for mark, marker, height in _SPILL_ROWS:
        if places := [address for address, each in spills.items() if each is mark]:
            axes.plot(
                places,
                [height] * len(places),
                marker,
                transform=axes.get_xaxis_transform(),
                color=colour(mark.value.hue),
                markersize=3.5,
                label=count(len(places), mark.value.name),
            )


def _near_steps(steps: Mapping[int, int], peak: int, highest: int) -> dict[int, int]:
    """Choose the step that holds the peak and the next ones down, as far as labels have room."""
    ranked = sorted(steps.items(), key=lambda step: -step[1])
    holding = [step for step in ranked if peak <= step[1] <= _NEAR * max(peak, highest)][-1:]
    below = [step for step in ranked if peak / _NEAR <= step[1] < peak][:_STEPS_BELOW]
    kept: dict[int, int] = {}
    for waves, most in holding + below:
        if all(other - most >= _STEP_GAP * max(highest, other) for other in kept.values()):
            kept[waves] = most
    return kept


def _steps(axes: "Axes", steps: Mapping[int, int]) -> None:
    for waves, most in steps.items():
        axes.axhline(most, color=colour("muted"), lw=0.8, linestyle=(0, (6, 3)), zorder=1.5)
        label, place = f"{count(waves, 'wave')} ≤ {most}", axes.get_yaxis_transform()
        axes.text(1.008, most, label, transform=place, va="center", color=colour("muted"))
