"""One panel's traces and layout as plain dictionaries, which Plotly validates once for the whole figure."""

from dataclasses import dataclass, field
from typing import Any

from viz import theme

TEXT_SIZE, TITLE_SIZE = 17, 21
"""Font sizes that can be read from the back of a room at 1280 x 720."""


@dataclass
class Subplot:
    index: int
    x_axis: dict[str, Any] = field(default_factory=dict)
    y_axis: dict[str, Any] = field(default_factory=dict)
    traces: list[dict[str, Any]] = field(default_factory=list)
    shapes: list[dict[str, Any]] = field(default_factory=list)
    annotations: list[dict[str, Any]] = field(default_factory=list)

    @property
    def suffix(self) -> str:
        return str(self.index + 1) if self.index else ""

    def add_trace(self, trace_type: str, name: str | None = None, /, **trace: Any) -> None:
        """Add a trace; it is listed in the legend if it has a `name`."""
        axes = {"xaxis": f"x{self.suffix}", "yaxis": f"y{self.suffix}"}
        legend = {"name": name, "legendgroup": name, "showlegend": name is not None}
        self.traces.append({"type": trace_type, "hoverinfo": "skip", **axes, **legend, **trace})

    def add_annotation(
        self, text: str, x: float, y: float, *, x_reference: str = "", y_reference: str = "", **style: Any
    ) -> None:
        """Add text. A reference of "domain" makes that coordinate a fraction of the subplot."""
        self.annotations.append(
            {
                "text": text,
                "x": x,
                "y": y,
                "xref": f"x{self.suffix} {x_reference}".strip(),
                "yref": f"y{self.suffix} {y_reference}".strip(),
                "showarrow": False,
                "font": {"size": TEXT_SIZE},
                **style,
            }
        )

    def add_reference_line(self, name: str, *, x: float | None = None, y: float | None = None) -> None:
        """A dashed reference line right across the panel, named in the legend."""
        line = {"color": theme.TRUTH, "width": 3, "dash": "dash"}
        coordinates = (
            {"x0": x, "x1": x, "y0": 0, "y1": 1, "xref": f"x{self.suffix}", "yref": f"y{self.suffix} domain"}
            if y is None
            else {
                "x0": 0,
                "x1": 1,
                "y0": y,
                "y1": y,
                "xref": f"x{self.suffix} domain",
                "yref": f"y{self.suffix}",
            }
        )
        self.shapes.append({"type": "line", "line": line, **coordinates})
        self.add_trace("scatter", name, x=[x], y=[y], mode="lines", line=line)
