"""The function that CPU code calls when a check fails, just before it abandons its chunk."""

from tack.ir.faults import FaultRecord


def _word(position: int) -> str:
    return f"getelementptr i32, ptr %record, i64 {int(position)}"


# Of several threads that fail, the first takes the record.
SOURCE = f"""
define internal void @tack_fault(ptr %record, i32 %site, i64 %index, i64 %extent)
    noinline cold nounwind {{
  %flag = {_word(FaultRecord.IS_TAKEN)}
  %was = atomicrmw xchg ptr %flag, i32 1 monotonic
  %is_first = icmp eq i32 %was, 0
  br i1 %is_first, label %fill, label %done
fill:
  %site.word = {_word(FaultRecord.SITE)}
  %index.words = {_word(FaultRecord.INDEX)}
  %extent.words = {_word(FaultRecord.EXTENT)}
  store i32 %site, ptr %site.word
  store i64 %index, ptr %index.words, align 4
  store i64 %extent, ptr %extent.words, align 4
  br label %done
done:
  ret void
}}
"""
