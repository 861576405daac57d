"""The picture of a free run."""

import numpy as np
from matplotlib.figure import Figure

from nncontrol.identification.score import Score
from nncontrol.reports.figures import plain, stacked_axes


def plot_free_run(score: Score, title: str) -> Figure:
    """Measured against simulated for each output, with the error and the inputs."""
    record = score.record
    figure, axes = stacked_axes(2 * len(record.outputs) + 1)
    time = np.arange(len(record)) * record.period
    # Lines stop where a run does, so that none is drawn across a restart.
    hidden = np.where(score.scored & np.append(score.scored[1:], True) & ~score.restarts, 0.0, np.nan)
    for i, name in enumerate(record.outputs):
        signal, error = axes[2 * i : 2 * i + 2]
        measured, simulated, arx = record.y[:, i], score.simulated[:, i] + hidden, score.arx[:, i] + hidden
        signal.plot(time, measured, color="0.15", linewidth=1.6, label="measured")
        signal.plot(time, simulated, color="C1", linewidth=1, label=f"model, RMSE {score.rmse[i]:.3g}")
        error.plot(time, simulated - measured, color="C1", linewidth=1)
        for ax, line in ((signal, arx), (error, arx - measured)):
            if score.arx_rmse[i] > 2 * max(score.constant_rmse[i], score.rmse[i]):
                ax.set_ylim(ax.get_ylim())  # a runaway baseline must not flatten the rest
            ax.plot(time, line, color="C0", linewidth=0.8, zorder=1, label=f"linear ARX, RMSE {score.arx_rmse[i]:.3g}")
        signal.set_ylabel(plain(name))
        signal.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, frameon=False, borderaxespad=0)
        error.set_ylabel("error")
    for i, (name, u) in enumerate(zip(record.inputs, record.u.T, strict=True)):
        axes[-1].plot(time, u, color=f"C{i + 2}", linewidth=1, drawstyle="steps-post", label=plain(f" {name}"))
    axes[-1].legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=4, frameon=False, borderaxespad=0)
    axes[-1].set(xlabel="time (s)", ylabel="input")
    figure.suptitle(title, x=0.01, ha="left")
    return figure
