"""Reading back what was drawn."""

import io
from xml.etree import ElementTree

import matplotlib
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

AWKWARD = ["$x_1$", "_hidden", "<script>", r"$\nope$"]


def new_axes(columns=1):
    return Figure((5 * columns, 4), dpi=60, layout="constrained").subplots(1, columns)


def texts(ax):
    """The words in the figure, as a reader sees them."""
    buffer = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(buffer, format="svg")
    return [element.text for element in ElementTree.fromstring(buffer.getvalue()).findall(".//{*}text")]


def colours_at(ax, points):
    """``[points, 3]`` rendered colours at points in data coordinates."""
    canvas = FigureCanvasAgg(ax.figure)
    canvas.draw()
    x, y = ax.transData.transform(points).astype(int).T
    return np.asarray(canvas.buffer_rgba())[-1 - y, x, :3] / 255


def nearest(colours, palette):
    """The position of each colour's closest match."""
    return np.linalg.norm(colours[:, None] - matplotlib.colors.to_rgba_array(palette)[:, :3], axis=2).argmin(axis=1)


def lines(ax):
    return {line.get_label(): line for line in ax.lines if line.get_gid() != "intervals"}


def bars(ax):
    """``[lines, points, 2]`` ends of intervals."""
    return np.array([line.get_ydata().reshape(-1, 3)[:, :2] for line in ax.lines if line.get_gid() == "intervals"])
