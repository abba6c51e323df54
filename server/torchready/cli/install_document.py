"""What `install` has planned and done, as JSON."""

import os
from collections.abc import Iterator

from packaging.requirements import Requirement

from torchready.actions.install.download_size import download_size
from torchready.actions.install.opening import gpu_support, reasons, what_changes
from torchready.actions.install.plan import InstallPlan
from torchready.actions.install.wording import (
    addresses_of,
    commands_of,
    new_packages,
    notes_of,
    other_hosts,
    reinstalled,
    uses_default_index,
)
from torchready.cli.install_outcome import InstallOutcome, InstallRecord
from torchready.model.numbers import dotted
from torchready.model.paths import relative
from torchready.report.diff import edited_file
from torchready.report.documents import render_document
from torchready.report.results import JsonObject
from torchready.report.verification import verification_fields
from torchready.system.fs import project_path


def render_install_document(record: InstallRecord, outcome: InstallOutcome) -> str:
    first, *further = record.plans if outcome.state == "planned" else record.carried_out
    changed = record.changed_versions().items()
    fields = {
        "outcome": outcome.state,
        "plan": _plan(first),
        "further_plans": [_plan(plan) for plan in further],
        "environment": _shown(record.environment_root) if record.environment_root else None,
        "changed_packages": [{"name": name, "before": old, "after": new} for name, (old, new) in changed],
        "edited": [{"path": _shown(path)} for path in record.edited_files()],
        "verification": verification_fields(outcome.verification) if outcome.verification else None,
        "left_to_do": outcome.left_to_do,
    }
    return render_document("install", fields)


def _plan(plan: InstallPlan) -> JsonObject:
    size = download_size(plan)
    return {
        "summary": None if plan.is_empty else what_changes(plan),
        "reasons": [] if plan.is_empty else reasons(plan),
        "into": _environment(plan),
        "path": _shown(plan.route.route.path) if plan.route else None,
        "torch": _torch(plan),
        "removals": _installed(plan, list(plan.removed)),
        "additions": list(_additions(plan)),
        "may_break": _installed(plan, [*plan.stranded, *(text.partition(" ")[0] for text in plan.broken_dependents)]),
        "sources": addresses_of(plan),
        "uses_default_index": uses_default_index(plan),
        "other_hosts": other_hosts(plan, os.environ),
        "download": size._asdict() if size else None,
        "commands": list(commands_of(plan, os.environ)),
        "files": [edited_file(plan.edits, path, _shown(path)) for path in plan.edits.after],
        "notes": list(notes_of(plan, os.environ)),
        "refusal": plan.refusal,
    }


def _environment(plan: InstallPlan) -> JsonObject:
    if venv := plan.new_venv:
        return {"path": _shown(venv.path), "python": dotted(venv.base.version), "is_new": True}
    environment = plan.context.environment
    if environment is None:
        return {"path": None, "python": None, "is_new": True}
    python = dotted(environment.python.version) if environment.python else None
    return {"path": _shown(environment.root), "python": python, "is_new": False}


def _torch(plan: InstallPlan) -> JsonObject | None:
    support = gpu_support(plan)
    if support is None:
        return None
    build = plan.builds.get("torch")
    return {
        "version": build.release if build else None,
        "variant": build.variant if build else None,
        "uses_gpu": support.uses_gpu,
        "message": support.sentence,
    }


def _installed(plan: InstallPlan, names: list[str]) -> list[JsonObject]:
    installed = plan.context.environment.packages if plan.context.environment else {}
    return [{"name": name, "version": installed[name].version} for name in dict.fromkeys(names) if name in installed]


def _additions(plan: InstallPlan) -> Iterator[JsonObject]:
    def addition(name: str, requirement: str, role: str) -> JsonObject:
        return {"name": name, "requirement": requirement, "role": role}

    for name, text in new_packages(plan).items():
        is_named_in_words = plan.sync is not None and name in plan.builds
        yield addition(name, f"{name}=={plan.builds[name].release}" if is_named_in_words else text, "main")
    for package in _installed(plan, reinstalled(plan)):
        yield addition(package["name"], f"{package['name']}=={package['version']}", "reinstall")
    for text in plan.request.optional:
        yield addition(Requirement(text).name, text, "optional")
    for search in plan.searches:
        yield addition(search.name, search.request.requirements[0], "add-on")
    for other in plan.others.wanted:
        yield addition(other.name, str(other), "other")


def _shown(path: str) -> str:
    return relative(project_path(path), project_path("."))
