"""The short cuts through a report's indexes give what a walk through the whole project gives."""

import random

import pytest

from tests.check.test_rechecking import CONTEXTS, TEXTS, FilesInMemory, context_for, loaded
from torchready.model.machine import Driver
from torchready.rules.compile_need import brings_toolkit
from torchready.rules.installed import InstalledEnvironment
from torchready.session.checking import check_everywhere

pytestmark = pytest.mark.slow

LINUX = CONTEXTS["linux"]
MACHINES = {**CONTEXTS, "no-driver": LINUX._replace(target=LINUX.target.with_driver(Driver("none")))}
OTHER_TARGETS = [context_for("windows", "GTX 1080", name="laptop")]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("machine", MACHINES)
def test_the_findings_in_a_file_are_those_of_the_whole_report(machine, seed):
    chance, context = random.Random(seed), MACHINES[machine]
    texts = {path: chance.choice(choices) for path, choices in TEXTS.items()}
    project, report = loaded(texts), None
    for _ in range(25):
        edited = chance.choice(list(TEXTS))
        texts[edited] = chance.choice(TEXTS[edited])
        project = project.updated(FilesInMemory(texts), [edited])
        if chance.random() < 0.2:
            project = loaded(texts, earlier=project)
        report = check_everywhere(project, context, OTHER_TARGETS[:seed], report)

        for path in TEXTS:
            expected = [finding for finding in report.findings if finding.span and finding.span.path == path]
            assert report.findings_in(path) == expected, texts
        if report.environment:
            installs = [result.install for result in report.own_routes]
            among_all = InstalledEnvironment(context, context.environment, context.installed, installs)
            assert report.environment.install is among_all.install, texts


def test_a_conda_environment_has_the_toolkit_of_any_of_its_routes():
    installed = CONTEXTS["working-environment"]
    context = installed.with_environment(installed.environment._replace(kind="conda"))
    texts = {
        "/w/a/environment.yml": "dependencies:\n  - pytorch\n",
        "/w/b/environment.yml": "dependencies:\n  - pytorch\n  - cuda-nvcc\n",
    }
    assert brings_toolkit(check_everywhere(loaded(texts), context, [], None).environment)
