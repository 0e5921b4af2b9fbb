"""Writing each event as an audio file."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path, PurePath

import soundfile

from sed.annotations.events import Event
from sed.audio.reading import open_audio
from sed.audio.start_times import CLIP_STEM
from sed.errors import SedError
from sed.outputs import OutputKind, check_output, write_output

# Characters that a directory name cannot have on some file system, or that would hide the directory.
_UNSAFE_CHARACTERS = re.compile(r'[<>:"/\\|?*%\x00-\x1f]|^\.|[. ]$')
_MAX_WAV_VALUES = 1_000_000_000  # a WAV file holds 4 GiB


@dataclass(frozen=True)
class ClipDestination:
    """Where the clips of one recording go: `directory/LABEL/recording_path_START-END.wav`.

    Attributes:
        recording_path: The recording's path relative to the common directory of all recordings.
        margin: Seconds of audio to add before and after each event, as far as the recording has them.
        channel: The only channel to write, counted from 1, or None for all.
    """

    directory: Path
    recording_path: PurePath
    margin: float = 0.0
    channel: int | None = None

    def plan_clips(self, events: Iterable[Event], seconds: float) -> dict[Path, tuple[float, float]]:
        """Return the start and the end of each clip by its path, for a recording that is `seconds` long."""
        clips = {}
        for event in events:
            start, end = max(0.0, event.onset - self.margin), min(seconds, event.offset + self.margin)
            label = _UNSAFE_CHARACTERS.sub(lambda match: f"%{ord(match[0]):02X}", event.label)
            if start < end:
                clips[self.directory / label / f"{self.recording_path}_{start:08.3f}-{end:08.3f}.wav"] = start, end
        return clips


def is_exported_clip(path: PurePath) -> bool:
    """Return whether a file is named as `write_clips` names it."""
    return path.suffix == ".wav" and CLIP_STEM.fullmatch(path.stem) is not None


def write_clips(source: Path | bytes, events: Iterable[Event], seconds: float, destination: ClipDestination) -> None:
    """Write the samples of each event at the recording's sample rate, in one pass and in constant memory.

    Args:
        source: The recording, or its bytes.
        seconds: Its duration.

    Raises:
        SedError: If the recording is unreadable, or a clip would replace a file that is not an unchanged clip.
    """
    if not (clips := destination.plan_clips(events, seconds)):
        return
    if isinstance(source, Path) and source.is_fifo():
        raise SedError(f"{source}: a pipe cannot be read again for `--clips`; pass the audio on stdin, as -")
    for path in clips:
        check_output(path, OutputKind.CLIP)
    subtype, channel = _select_subtype(source), destination.channel
    with open_audio(source) as audio, ExitStack() as cleanup:
        waiting = deque(
            sorted((round(start * audio.rate), round(end * audio.rate), path) for path, (start, end) in clips.items())
        )
        open_clips: list[tuple[int, int, soundfile.SoundFile, ExitStack]] = []
        position = 0
        for block in audio.blocks:
            block, block_end = block[:, channel - 1 : channel] if channel else block, position + len(block)
            while waiting and waiting[0][0] < block_end:
                start, end, path = waiting.popleft()
                stack = cleanup.enter_context(ExitStack())
                file = stack.enter_context(_open_clip(path, audio.rate, block.shape[1], end - start, subtype))
                open_clips.append((start, end, file, stack))
            for start, end, file, stack in open_clips:
                file.write(block[max(0, start - position) : end - position])
                if end <= block_end:
                    stack.close()
            open_clips, position = [clip for clip in open_clips if clip[1] > block_end], block_end
            if not waiting and not open_clips:
                break


def _select_subtype(source: Path | bytes) -> str:
    """Return a WAV sample format that holds the decoded samples exactly."""
    with (
        suppress(soundfile.LibsndfileError),
        BytesIO(source) if isinstance(source, bytes) else source.open("rb") as file,
    ):
        if (subtype := soundfile.info(file).subtype) in ("PCM_16", "PCM_24"):
            return subtype
    return "FLOAT"


@contextmanager
def _open_clip(path: Path, rate: int, channels: int, sample_count: int, subtype: str) -> Iterator[soundfile.SoundFile]:
    container = "WAV" if sample_count * channels <= _MAX_WAV_VALUES else "RF64"
    with (
        write_output(path, OutputKind.CLIP) as temporary_path,
        temporary_path.open("wb") as binary_file,
        soundfile.SoundFile(
            binary_file.fileno(), "w", rate, channels, subtype, format=container, closefd=False
        ) as file,
    ):
        yield file
