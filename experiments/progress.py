"""A sweep's progress bar, and its estimate of the time left."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence

import tqdm

_SETTLING_SECONDS = 2.0  # of training, before its pace is trusted


class Stopped(BaseException):
    """Ends a worker's run when the sweep is interrupted."""


class Pace:
    """Estimates the seconds left from the work done since training began.

    Start-up and the first compilation come before the first report of work, so they do not count.
    """

    def __init__(self, total: float) -> None:
        self._total = total
        self._first: tuple[float, float] | None = None

    def seconds_left(self, done: float, now: float) -> float | None:
        """None until the pace is known."""
        if self._first is None:
            self._first = (done, now)
        first_done, first_time = self._first
        if now - first_time < _SETTLING_SECONDS or done <= first_done:
            return None
        return (self._total - done) * (now - first_time) / (done - first_done)


class Progress:
    """A bar over the runs' estimated seconds, by key, so that it allows for their sizes."""

    def __init__(self, seconds: Mapping[str, float]) -> None:
        self.stopped = False
        self._seconds = seconds
        self._shares = dict.fromkeys(seconds, 0.0)
        self._lock = threading.Lock()
        total = sum(seconds.values()) * (1 + 1e-9)
        self._pace = Pace(total)
        self._bar = tqdm.tqdm(
            desc=f"0 of {len(seconds)} runs",
            total=total,
            postfix="compiling",
            bar_format="{desc} {percentage:3.0f}%|{bar:20}| {elapsed} so far{postfix}",
            mininterval=2,
            miniters=0,
        )

    def move(self, keys: Sequence[str], share: float) -> None:
        """Records that `share` of each of these runs is done."""
        if self.stopped:
            raise Stopped
        with self._lock:
            gained = sum((share - self._shares[key]) * self._seconds[key] for key in keys)
            self._shares |= dict.fromkeys(keys, share)
            finished = sum(share == 1 for share in self._shares.values())
            left = self._pace.seconds_left(self._bar.n + gained, time.monotonic())
            state = "training" if left is None else f"about {tqdm.tqdm.format_interval(left)} left"
            self._bar.set_description_str(f"{finished} of {len(self._shares)} runs", refresh=False)
            self._bar.set_postfix_str(state, refresh=False)
            self._bar.update(gained)

    def of(self, keys: Sequence[str], training_share: float) -> Callable[[int, int], None]:
        """The `progress` of `train`, for runs whose work is `training_share` training."""
        return lambda step, steps: self.move(keys, training_share * step / steps)

    def close(self) -> None:
        self._bar.close()
