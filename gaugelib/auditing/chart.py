"""The figure in an audit's report."""

import io

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure

from gaugelib.auditing.findings import Findings
from gaugelib.figures import style

DESCRIPTION = (
    "Four plots: the singular values; mean change of cosine against kappa, with any prediction;"
    " the share of nearest neighbours that random gauges change; and the most that chosen ones can."
)


def draw(found: Findings) -> bytes:
    """Return the figure as a PNG, leaving matplotlib's settings and open figures alone."""
    with mpl.rc_context():
        style.use_style()
        figure = Figure(figsize=(style.WIDTH, 4.8))
        spectrum, cosines, flips, fragile = figure.subplots(2, 2).flat
        values = np.maximum(found.cloud.singular_values, 1e-17)
        spectrum.semilogy(np.arange(len(values)) + 1, values, ".-", markersize=3, linewidth=1)
        spectrum.set(title="Spread", xlabel="direction", ylabel="singular value / largest")

        kappas = [each.kappa for each in found.sweep]
        for ax, name in [(cosines, "mean_abs_delta_cos"), (flips, "top1_flip_rate")]:
            measured = [getattr(each, name) for each in found.sweep]
            mean, std = [m.mean for m in measured], [m.std_over_gauges or 0 for m in measured]
            if found.stretches:
                ax.errorbar(kappas, mean, std, fmt="o", color=style.GAUGED, label="mean ± s.d.")
            else:
                ax.text(0.5, 0.5, "no stretch\nwas tried", ha="center", transform=ax.transAxes)
            ax.set(xscale="log", xlabel="strength κ", xticks=kappas, xticklabels=map(str, kappas))
            ax.minorticks_off()
        if found.general:
            predicted = np.array([each.predicted_abs_delta_cos for each in found.sweep])
            cosines.plot(kappas, predicted, color=style.INK, linewidth=1, label="predicted")
            cosines.legend(loc="lower right")
        cosines.set(title="Cosines, random gauges", ylabel="mean |Δcos|", ylim=(0, None))
        flips.set(title="Nearest neighbours, random gauges", ylabel="share changed", ylim=(0, 1))

        least = np.array(found.fragility.percentiles, dtype=float)
        fragile.step(least, np.linspace(0, 1, 101), where="pre", color=style.GAUGED)
        fragile.set(title="Nearest neighbours, chosen gauges", xlim=(1, 3), ylim=(0, 1))
        fragile.set(xlabel="strength κ", ylabel="share with κ* below κ")
        if not found.general:
            fragile.set(title="Nearest neighbours, any linear map", ylabel="most that can change")
        if not (least < 3).any():
            fragile.text(2, 0.5, "no gauge this weak\nchanges any", ha="center", va="center")
        png = io.BytesIO()
        figure.savefig(png, format="png", metadata={"Software": None})
    return png.getvalue()
