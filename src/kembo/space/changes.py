"""What a control keeps from before a change of plan, so that the earlier runs can be encoded and learned from."""

import numpy as np

from kembo.space.parameters import Parameter, Span, span_around

# A range that shrinks by more than the first factor keeps its span, or the earlier runs would lie too far outside
# 0 to 1 to tell the model anything. The span is at most the second factor wider, or detail in the new range is lost.
_MUCH_NARROWER, _WIDEST_SPAN = 2.0, 4.0


def span_after(now: Parameter, before: Parameter, span: Span | None) -> Span | None:
    """The span that a control needs, given what it was and the span that it had then."""
    present, past = now._extent, span or before._extent
    if present is None or past is None or not (now._ordered or before._ordered):
        return None
    low, high = min(present[0], past[0]), max(present[1], past[1])
    if not now._ordered:
        return (low, high) if low < high else span_around(low, False)
    now = now._as_range()
    if low == high or (now.log and low <= 0):
        return None
    if now.low == now.high:
        return low, high
    start, end, first, last = now._natural(np.array([low, high, *present]))[:, 0]
    ratio = (end - start) / (last - first)
    if ratio <= _MUCH_NARROWER or past[1] - past[0] <= present[1] - present[0]:
        return None
    if ratio <= _WIDEST_SPAN * (1 + 1e-6):  # a span that was cut down before must come through unchanged
        return low, high
    share = (_WIDEST_SPAN - 1) / (ratio - 1)
    ends = np.array([first - share * (first - start), last + share * (end - last)])
    low, high = (np.exp(ends) if now.log else ends).tolist()
    return low, high
