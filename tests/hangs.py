"""Lets a test meet a real hang without waiting for it, and without a timeout that a busy machine could reach."""

from tunekit.measure.process import Worker

_BRIEF_S = 0.5


def give_up_soon(monkeypatch, launch="", build=""):
    """A worker gets little time to launch, or to build, a source with that macro, such as "MODE 4". All else gets the
    time that was asked for it. Returns a list that gathers the times that were asked for the hangs.
    """
    call, asked_s = Worker.call, []

    def holds(builds, macro):
        return macro and any(f"#define {macro}\n" in each.source for each in builds)

    def impatient(self, request, timeout_s):
        launched = [plan.build for plan in getattr(request, "plans", ())]
        if holds(launched, launch) or holds(getattr(request, "builds", ()), build):
            asked_s.append(timeout_s)
            timeout_s = _BRIEF_S
        return call(self, request, timeout_s)

    monkeypatch.setattr(Worker, "call", impatient)
    return asked_s
