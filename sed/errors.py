"""The errors that users can act on."""

import re
from collections.abc import Sequence


class SedError(Exception):
    """Invalid input. The message names the cause and its location."""


class TrainingFailed(SedError):
    """One training diverged or made no positive prediction. Other trainings can continue."""


def format_name_list(names: Sequence[str], max_count: int = 3) -> str:
    """Join the first `max_count` names with commas, and state how many are omitted."""
    return ", ".join(names[:max_count]) + (f" and {len(names) - max_count} more" if len(names) > max_count else "")


def combine_problems(problems: Sequence[str], max_count: int = 10) -> SedError:
    """Return one error that lists the first `max_count` problems, one per line."""
    lines = list(problems[:max_count])
    if len(problems) > max_count:
        lines.append(f"and {len(problems) - max_count} more; `sedlab check` lists all")
    return SedError("\n".join(lines))


def redact_credentials(url: str) -> str:
    """Return `url` without its user information and query, either of which may hold credentials."""
    return re.sub(r"(?<=://)[^/].*@|\?.*", "", url)
