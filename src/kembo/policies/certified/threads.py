"""One BLAS thread, at a cost that suits rounds of well under a millisecond."""

from kembo._threads import _controller


class one_thread:
    """threadpoolctl's own limiter describes every library on each entry, which would be a fifth of a round."""

    def __enter__(self) -> None:
        counts = ((each, each.num_threads) for each in _controller().lib_controllers if each.user_api == "blas")
        self._changed = [(library, count) for library, count in counts if count != 1]
        for library, _ in self._changed:
            library.set_num_threads(1)

    def __exit__(self, *exception: object) -> None:
        for library, count in self._changed:
            library.set_num_threads(count)
