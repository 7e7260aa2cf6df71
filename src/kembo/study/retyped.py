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
    reach = [_NEAR * spans.get(name, 0) * (space.parameters[name]._levels == np.inf) for name in params]

    def printed(numbers: list[float]) -> list[float]:
        return [float(setting(float(at), spans.get(name, 0))) for name, at in zip(params, numbers, strict=True)]

    if any(reach) and printed(typed) == typed and (gaps := abs(history.points[:, columns] - typed)).any(axis=1).all():
        for point in history.points[np.all(gaps <= reach, axis=1)][::-1]:
            if printed(point[columns].tolist()) == typed:
                return {name: space.decode(point)[name] for name in params}
    return dict(params)
