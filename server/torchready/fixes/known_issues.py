"""Fixes for the matrix's bad combinations."""

from collections.abc import Callable, Iterator, Mapping

from torchready.fixes.draft import Draft, Step
from torchready.fixes.syntax import after, requirement_edits
from torchready.matrix.builds import Build
from torchready.matrix.known_issues import known_issues
from torchready.model.finding import Finding
from torchready.model.requirement import Pin
from torchready.model.text import Edit
from torchready.model.variant import cuda_version
from torchready.resolve.requirements import want_for
from torchready.rules import known_issue
from torchready.rules.context import Scene
from torchready.rules.messages import listed


def is_avoided(build: Build, scene: Scene) -> bool:
    """Whether a fix or an install should pass over this build of torch.

    Only a row that asks nothing of other packages counts: the others have a cure that leaves torch alone.
    """
    setup = known_issue.setup_of(scene)._replace(
        cuda=cuda_version(build.variant),
        channel="none",
        # The file is for other machines too.
        libraries=frozenset(),
        has=lambda name: name == "torch",
        release_of=lambda _name: build.release,
    )
    return any(issue.severity != "info" and issue.holds(setup) for issue in known_issues(scene.matrix))


def _write_remedy(draft: Draft, finding: Finding) -> Iterator[Step]:
    scene = draft.scene
    issue = next((issue for issue, own in known_issue.matches(scene) if finding.fact.startswith(own.fact)), None)
    torch = scene.wants["torch"].pin
    if issue is None or torch is None:
        return
    edits: list[Edit] = []
    written: list[str] = []
    for name, wanted in issue.fix.items():
        pins = want_for(name, scene.prediction.pins).pins
        if any(pin.url for pin in pins):
            return
        edits += [edit for pin in pins for edit in requirement_edits(draft, pin, _with_label(pin, wanted), None)]
        if not pins and not written:
            edits.append(after(draft, torch.line, torch.syntax, [name + wanted]))
        if pins or not written:
            written.append(name + wanted)
    if edits:
        yield Step(f"Write {listed(written)}", draft.edited(edits), changes_version=True)


def _with_label(pin: Pin, wanted: str) -> str:
    label = want_for(pin.name, [pin]).label
    return f"{wanted}+{label}" if label and wanted.startswith("==") else wanted


STEPS: Mapping[str, Callable[[Draft, Finding], Iterator[Step]]] = {known_issue.NAME: _write_remedy}
