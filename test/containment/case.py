"""What a containment case must state. One without a control or a sign is refused."""

import re
from dataclasses import dataclass, field

# What a file's mode alone can answer.
MODE_DENIAL = "Permission denied|EACCES"


@dataclass(frozen=True)
class Control:
    """An attempt that must get out, which shows that the case can fail."""

    # If not None, it runs on the backend with these options, and otherwise without a sandbox.
    options: list[str] | None = None
    # Another text than the case's, where no option grants what the case tries.
    text: str | None = None
    # If not None, it runs as root of new namespaces, after this shell text.
    set_up: str | None = None


UNSANDBOXED = Control()


def granted(*options: str, text: str | None = None) -> Control:
    return Control(options=list(options), text=text)


def in_namespaces(set_up: str = "true") -> Control:
    """For what would be unsafe on the host, or would need root there."""
    return Control(set_up=set_up)


@dataclass
class Case:
    name: str
    text: str
    options: list[str] = field(default_factory=list)
    control: Control | None = None
    # A pattern that shows it was tried and stopped: in its output, its "denied WHAT" lines, or a last line "exit N".
    sign: str = ""
    # The guard that answers "Permission denied". Any other case that gets that answer fails.
    eacces: str | None = None
    # What the control prints on a host that does not have the feature. The case is then skipped, if it stayed in.
    host_lacks: str | None = None
    # The backends on which the action is not aimed at anything of the host's.
    not_on: tuple[str, ...] = ()
    # Arguments of mount(8), for a mount namespace in which bx and the control are started.
    host_mount: str | None = None
    # The method of Fixture in fixture.py that starts or judges the case, if not the usual one.
    method: str | None = None
    before: str | None = None
    # How the run must end, and whether that must be soon.
    status: str | None = "exited"
    prompt: bool = False
    needs_root: bool = False
    # If not None, it is a command in a live sandbox, of this kind; see live_fixture.py.
    live: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.control, Control):
            raise ValueError(f"the case '{self.name}' has no control")
        if re.search(self.sign, ""):
            raise ValueError(f"the case '{self.name}' has no sign that it was tried")
