"""Sound events, and operations on lists of them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace


@dataclass(frozen=True, order=True, slots=True)
class Event:
    """Class `label` is active from `onset` to `offset`, in seconds. `confidence` is a detection's highest score."""

    onset: float
    offset: float
    label: str
    confidence: float = 1.0

    def shift_times(self, seconds: float) -> Event:
        """Return the event shifted later by `seconds`."""
        return Event(self.onset + seconds, self.offset + seconds, self.label, self.confidence)

    def overlaps(self, other: Event) -> bool:
        """Return whether both events have the same label and an intersection of positive duration."""
        return self.label == other.label and self.onset < other.offset and other.onset < self.offset


def merge_events(events: Iterable[Event], *, touching: bool = True) -> list[Event]:
    """Return sorted events in which overlapping ones of a class are merged, and adjacent ones too if `touching`."""
    result: list[Event] = []
    for event in sorted(events, key=lambda event: (event.label, event.onset)):
        last = result[-1] if result and result[-1].label == event.label else None
        if last and (event.onset < last.offset or (touching and event.onset == last.offset)):
            result[-1] = Event(
                last.onset, max(last.offset, event.offset), last.label, max(last.confidence, event.confidence)
            )
        else:
            result.append(event)
    return sorted(result)


def clip_events(events: Iterable[Event], seconds: float) -> list[Event]:
    """Return the events clipped to the interval from 0 to `seconds`, without those that lie outside it."""
    return [
        replace(event, onset=max(0.0, event.onset), offset=min(seconds, event.offset))
        for event in events
        if event.offset > 0 and event.onset < seconds
    ]
