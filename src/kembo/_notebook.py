"""A figure that a notebook can show. Importing this loads Matplotlib."""

import io

from matplotlib.figure import Figure


class ShownFigure(Figure):
    """A notebook learns to draw a plain Figure only once pyplot has made one."""

    def _repr_png_(self) -> bytes:
        data = io.BytesIO()
        self.savefig(data, format="png")
        return data.getvalue()
