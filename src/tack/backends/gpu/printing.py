"""Writing out what a call on a GPU has printed."""

import sys

import numpy as np

from tack.ir.nodes import Transcript
from tack.ir.texts import format_words
from tack.runtime.plan import Call


def write_transcript(transcript: Transcript, call: Call) -> None:
    """It waits for the call. A check that failed in it is left for the next wait."""
    assert call.scratch is not None
    scratch = np.empty(call.scratch.size, np.uint8)
    call.scratch.read_into(scratch)
    memory = scratch[call.offsets[transcript.buffer] :][: transcript.buffer.nbytes].view(np.uint32)
    cursor = int(memory[0])
    words, position, texts = memory[:cursor].tolist(), 1, []
    while position < min(cursor, transcript.room):
        template, types = transcript.lines[words[position]]
        starts = range(position + 1, position + 1 + 2 * len(types), 2)
        texts.append(format_words(template, types, [words[k] | words[k + 1] << 32 for k in starts]))
        position = starts.stop
    sys.stdout.write("".join(texts))
    if position < cursor:
        problem = f"a call on a GPU printed more than it has room for, and only {len(texts):,} of"
        print(f"tack: {problem} its prints are shown", file=sys.stderr)
