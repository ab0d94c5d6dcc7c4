"""Puts labels on a plot so that none overlaps another or leaves the frame."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.text import Annotation
from numpy.typing import NDArray

from peakline.report.figures import add_fonts
from peakline.report.roofline.geometry import Line, Point, between

Pixels = NDArray[np.float64]

# Lengths are in points. Costs are in covered stretches of line, each one _STEP long.
_STEP = 2.0
_PAD = 1.5
_DOT_COST, _LEADER_COST = 4.0, 6.0
_FEW_DOTS = 300
_NEAR = 6.0
_DISTANCES = (_NEAR, 16.0, 30.0, 48.0, 70.0, 95.0, 125.0)
# In order of preference: below and right of a dot, the roof is not in the way.
_ANGLES = np.radians([-45, -90, 0, 135, 90, 180, 45, -135, -20, -70, 110, 160, 20, 70, -110, -160])
_DIRECTIONS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])


class _Spot(NamedTuple):
    anchor: Point  # in data
    offset: Pixels  # from the anchor to the label's centre
    cost: float
    leader: Pixels | None = None  # from the anchor to the label's edge


class Labeller:
    """Each label takes the free spot that hides least. The axes must have their final size."""

    def __init__(
        self, axes: Axes, lines: Iterable[Line], dots: list[Point], named: Iterable[Point]
    ) -> None:
        """Labels avoid the lines and the dots where they can, and never cover a named dot."""
        self._axes = axes
        self._point = axes.figure.dpi / 72
        self._boxes: Pixels = np.empty((0, 2, 2))  # lower left and upper right corners
        reach = np.array([[-2.5], [2.5]]) * self._point
        self._reserved = np.reshape([self._pixels(point) + reach for point in named], (-1, 2, 2))
        self._obstacles: Pixels = np.empty((0, 2))
        self._costs: Pixels = np.empty(0)
        self._flat_lines: list[float] = []  # their heights
        for line in lines:
            self._avoid(self._along(self._pixels(line.start), self._pixels(line.end)), 1.0)
            if line.start[1] == line.end[1]:
                self._flat_lines.append(self._pixels(line.start)[1])
        grid = 2 * _STEP * self._point
        cells = np.round(self._axes.transData.transform(np.reshape(dots, (-1, 2))) / grid)
        distinct = np.unique(cells, axis=0)
        cost = _DOT_COST * _FEW_DOTS / max(len(distinct), _FEW_DOTS)  # one of a cloud matters less
        self._avoid(distinct * grid, cost)

    def label_line(self, text: str, start: Point, end: Point, **style: Any) -> bool:
        """Write along a line, as near to its start as there is room. False if there is none."""
        label, size = self._measure(text, style)
        run = self._pixels(end) - self._pixels(start)
        length = float(np.hypot(*run))
        angle = float(np.arctan(run[1] / run[0]))
        normal = np.array([-np.sin(angle), np.cos(angle)])
        inset = min((size[0] / 2 + 4 * self._point) / length, 0.5)
        spots = [
            _Spot(
                between(start, end, share),
                side * normal * (size[1] / 2 + gap * self._point),
                2 * share + (1 - side) + gap / 3,
            )
            for share in np.linspace(inset, 1 - inset, 24)
            for side in self._sides(start, end, size[1])
            for gap in (2.0, _NEAR)  # the wider one clears a dot on the line
        ]
        return self._settle(label, size, angle, spots)

    def label_point(self, text: str, point: Point, **style: Any) -> bool:
        """Write beside a point, or further off with a leader. False if there is no room."""
        label, size = self._measure(text, style)
        spots = []
        to_centre = np.clip(2 * _DIRECTIONS, -1, 1) * size / 2
        for distance in _DISTANCES:
            for rank, edge in enumerate(_DIRECTIONS * distance * self._point):
                leader = edge if distance > _NEAR else None
                spots.append(_Spot(point, edge + to_centre[rank], distance / 5 + rank / 10, leader))
        return self._settle(label, size, 0.0, spots)

    def _sides(self, start: Point, end: Point, height: float) -> list[int]:
        """Above (1) and below (-1), unless a label there would seem to be another line's."""
        if start[1] != end[1]:
            return [1, -1]  # slopes are told apart by colour
        gaps = (np.array(self._flat_lines) - self._pixels(start)[1]) / height
        needed = {1: 1.25, -1: 3.0}  # a label just above a line is read as its label
        return [
            side
            for side, room in needed.items()
            if not ((side * gaps > 0.1) & (side * gaps < room)).any()
        ]

    def _measure(self, text: str, style: dict[str, Any]) -> tuple[Annotation, Pixels]:
        label = self._axes.annotate(
            text,
            (self._axes.get_xlim()[0], self._axes.get_ylim()[0]),
            xytext=(0, 0),
            textcoords="offset points",
            annotation_clip=False,
            ha="center",
            va="center",
            rotation_mode="anchor",
            parse_math=False,
            usetex=False,
            in_layout=False,
            bbox={"facecolor": "white", "edgecolor": "none", "alpha": 0.75, "pad": 0.4},
            zorder=6,
            **style,
        )
        add_fonts(label)
        return label, np.array(label.get_window_extent().size)

    def _settle(self, label: Annotation, size: Pixels, angle: float, spots: list[_Spot]) -> bool:
        cos, sin = np.cos(angle), np.sin(angle)
        turn = np.array([[cos, -sin], [sin, cos]])
        anchors = self._axes.transData.transform(np.reshape([s.anchor for s in spots], (-1, 2)))
        centres = anchors + np.reshape([spot.offset for spot in spots], (-1, 2))
        reach = np.abs(turn) @ size / 2 + _PAD * self._point
        boxes = np.stack([centres - reach, centres + reach], axis=1)
        costs = self._hidden(centres @ turn, self._obstacles @ turn, size)
        costs += [spot.cost for spot in spots]
        low, high = self._axes.bbox.get_points()
        inside = ((boxes[:, 0] >= low) & (boxes[:, 1] <= high)).all(axis=1)
        taken = np.concatenate([self._boxes, self._reserved])
        free = np.flatnonzero(inside & ~_touch(boxes[:, 0], boxes[:, 1], taken))
        ranked = free[np.argsort(costs[free], kind="stable")]
        if not ranked.size:
            label.remove()
            return False
        clear = (i for i in ranked if not self._crosses_label(anchors[i], spots[i].leader))
        best = next(clear, ranked[0])
        spot = spots[best]
        label.xy, label.xyann = spot.anchor, tuple(spot.offset / self._point)
        label.set_rotation(float(np.degrees(angle)))
        self._boxes = np.concatenate([self._boxes, boxes[best : best + 1]])
        if spot.leader is not None:
            self._lead(spot.anchor, spot.leader)
        return True

    def _hidden(self, centres: Pixels, obstacles: Pixels, size: Pixels) -> Pixels:
        """What a label would hide at each centre. Coordinates run along and across the label."""
        along, across = size / 2 + _STEP * self._point * np.array([1, 0.5])
        xs, ys = (np.abs(centres[:, [axis]] - obstacles[:, axis]) for axis in (0, 1))
        return np.asarray(((xs < along) & (ys < across)) @ self._costs)

    def _crosses_label(self, anchor: Pixels, leader: Pixels | None) -> bool:
        if leader is None:
            return False
        path = self._along(anchor, anchor + leader)
        return bool(_touch(path, path, self._boxes).any())

    def _lead(self, point: Point, leader: Pixels) -> None:
        anchor = self._pixels(point)
        self._avoid(self._along(anchor, anchor + leader), _LEADER_COST)
        line = {"arrowstyle": "-", "linewidth": 0.5, "color": "0.25", "shrinkA": 0, "shrinkB": 2}
        self._axes.annotate(
            "",
            point,
            xytext=tuple(leader / self._point),
            textcoords="offset points",
            arrowprops=line,
            in_layout=False,
            zorder=5,
        )

    def _pixels(self, point: Iterable[float]) -> Pixels:
        return np.asarray(self._axes.transData.transform(tuple(point)))

    def _along(self, start: Pixels, end: Pixels) -> Pixels:
        steps = int(np.hypot(*(end - start)) / (_STEP * self._point)) + 2
        return np.linspace(start, end, steps)

    def _avoid(self, points: Pixels, cost: float) -> None:
        self._obstacles = np.concatenate([self._obstacles, points])
        self._costs = np.concatenate([self._costs, np.full(len(points), cost)])


def _touch(lows: Pixels, highs: Pixels, boxes: Pixels) -> NDArray[np.bool]:
    """Whether each rectangle, given by its corners, meets any of the boxes."""
    meet = (lows[:, None] < boxes[:, 1]) & (highs[:, None] > boxes[:, 0])
    return np.asarray((meet[..., 0] & meet[..., 1]).any(axis=1))
