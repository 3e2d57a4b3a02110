"""`dsguard explain LOG`: the likely causes behind a crash log."""

import json

from dsguard.core.smoke_results import Explanation, LikelyCause
from dsguard.smoke.diagnosis.causes import Cause, cause_named, matches
from dsguard.smoke.diagnosis.tracebacks import blamed_frame, is_user_code, one_line, tracebacks_in

_MOST_CAUSES = 4


def explain_log(content: bytes) -> Explanation:
    log = content.decode(json.detect_encoding(content), "replace").replace("\r\n", "\n")  # PowerShell writes UTF-16
    causes = [_likely(match.cause, match.quote) for match in matches(log)[:_MOST_CAUSES]]
    frames = [blamed_frame(traceback.frames) for traceback in tracebacks_in(log + "\n")]
    frame = next((frame for frame in frames[::-1] if frame and is_user_code(frame)), None)
    source = one_line(f"{frame.file}:{frame.line}") if frame else None
    return Explanation(causes or [_likely(cause_named("unknown"), None)], source)


def _likely(cause: Cause, evidence: str | None) -> LikelyCause:
    return LikelyCause(cause.name, cause.summary, evidence and one_line(evidence), cause.hint, cause.confirm)
