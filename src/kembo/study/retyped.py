"""A setting that was printed, and so rounded, and then typed back in."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from kembo.runs.history import History
from kembo.space import Space
from kembo.study.wording import setting, spans_of

_NEAR = 1e-4  # a share of a control's range, which is more than printing moves a setting


def as_tried(space: Space, history: History, params: Mapping[str, Any]) -> dict[str, Any]:
    """These settings of some controls, or else those of the latest trial that would be printed as these."""
    spans, columns = spans_of(space), [space.column(name) for name in params]
    typed = [space.parameters[name]._encode(value, name) for name, value in params.items()]
    gaps = np.abs(history.points[:, columns] - typed)
    if gaps.any(axis=1).all():
        for point in history.points[np.all(gaps <= [_NEAR * spans.get(name, 0) for name in params], axis=1)][::-1]:
            tried = space.decode(point)
            if all(
                setting(tried[name], spans.get(name, 0)) == setting(at, spans.get(name, 0))
                for name, at in params.items()
            ):
                return {name: tried[name] for name in params}
    return dict(params)
