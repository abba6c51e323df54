"""Files that are installed on top of something else, which has brought torch first."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

from torchready.backends.registry import (
    backend_of,
    required_backend,
    runtime_version,
)
from torchready.checker.route import RouteResult, check_route
from torchready.checker.route_chains import (
    keeps_torch,
)
from torchready.checker.route_downgrade import Downgrade
from torchready.checker.route_intent import (
    is_for_other_machines,
    is_specific,
    names_gpu_build,
    takes_torch_from_our_vendor,
)
from torchready.checker.sub_projects import SubProjectSummaries
from torchready.model.finding import Advice
from torchready.model.paths import name_of, relative
from torchready.model.requirement import TORCH_BACKEND
from torchready.project.mentions import Mention
from torchready.project.route import Route
from torchready.resolve.context import CheckContext
from torchready.rules import missing_index, platform_unsupported_package


class EarlierInstalls:
    """Whatever may have brought torch before one of a sub-project's files is installed."""

    def __init__(
        self,
        results: Sequence[RouteResult],
        mentions: Sequence[Mention],
        summaries: SubProjectSummaries,
        context: CheckContext,
    ) -> None:
        self._results = results
        self._mentions = mentions
        self._summaries = summaries
        self._context = context

    def downgrade_of(self, result: RouteResult) -> Downgrade | None:
        tests = (
            self._compiled_from_a_faulty_source,
            self._optional_part_for_other_systems,
            self._after_a_mention,
            self._after_a_vendors_command,
            self._given_its_index_by_a_command,
            self._on_top_of_another_file,
            self._after_uv_backend_auto,
            self._installed_by_a_script_elsewhere,
            self._installed_by_an_image,
        )
        for test in tests:
            if downgrade := test(result):
                return downgrade
        return None

    def is_failing_supplement(self, result: RouteResult) -> bool:
        """Tell whether a file such as `requirements-rocm.txt` fails only as it leaves torch to another file.

        It must not be reported in that file's place, or each would clear the other.
        """
        if result.route.role != "manifest" or not result.fails or not is_specific(result):
            return False
        return self._on_top_of_another_file(result) is not None and self._after_a_mention(result) is None

    def _compiled_from_a_faulty_source(self, result: RouteResult) -> Downgrade | None:
        """Leave the faults of a generated `requirements.txt` to its `requirements.in`, which can be edited."""
        faults = result.failing_rules
        if not result.route.root.generator or not faults:
            return None
        for source in self._by_lock_path.get(result.route.path, ()):
            if faults <= source.failing_rules:
                name = name_of(source.route.path)
                return Downgrade(f"it is compiled from {name}", Advice(f"Correct {name}, and compile it again."))
        return None

    def _optional_part_for_other_systems(self, result: RouteResult) -> Downgrade | None:
        """Clear a `deploy/requirements.txt` with tensorrt on a Mac, where another file is what installs torch."""
        route, torch = result.route, result.install.requirements.get("torch")
        if route.kind != "requirements" or (torch and not torch.via):
            return None
        lacking = (one for one in result.findings if one.rule == platform_unsupported_package.NAME and one.fails)
        if not any(finding.data.package for finding in lacking):
            return None
        if self._summaries.first_torch_manifest(route.project, only_above=_is_main_file(route)) is None:
            return None
        return Downgrade(
            "it adds packages for other systems to another file", Advice("This is meant for other machines.")
        )

    def _after_a_mention(self, result: RouteResult) -> Downgrade | None:
        """Trust a launcher that installs torch first, or a sentence that says to, where there is no command to read."""
        torch = result.install.requirements.get("torch")
        if torch is None or not result.fails or names_gpu_build(result):
            return None
        # A mere sentence clears only a file that leaves the choice of torch open.
        is_open = torch.via is not None and not (result.route.locked and result.route.syncs_its_lock)
        for_here = (mention for mention in self._mentions if mention.intended_for.includes(self._context.target.os))
        mentions = [mention for mention in for_here if mention.installs or is_open]
        for mention in mentions:
            if mention.path in self._files_with_gpu_commands:
                continue
            routes = (route for route in mention.routes if self._may_suit(route, mention))
            if any(_prepares_for(check_route(route, self._context), result) for route in routes):
                return _in_favour_of_mention(mention)
        unread = [mention for mention in mentions if self._names_our_vendor(mention, result)]
        if not any(mention.routes for mention in mentions):
            unread += [mention for mention in mentions if not mention.vendors]
        return _in_favour_of_mention(unread[0])._replace(unjudged_instructions=unread[0].path) if unread else None

    def _after_a_vendors_command(self, result: RouteResult) -> Downgrade | None:
        """Leave a file unjudged that keeps the torch of an earlier command for, say, AMD's nightlies for this GPU."""
        if not result.fails or names_gpu_build(result):
            return None
        for step in self._steps_after_vendors_commands:
            if result.route.path not in step.route.paths or step.route.before is None:
                continue
            # Which release the command brings is not known, so any bound may replace it.
            if any(one.specifier or one.url for one in step.install.requirements.values()):
                continue
            command = step.route.before
            name = relative(command.path, command.project)
            return Downgrade(
                f"{name} has torch installed first",
                Advice(f"Install torch first, as {name} says for your {result.install.target.gpu_names}."),
                file_is_used=True,
                install_uses_route=True,
                unjudged_instructions=command.path,
            )
        return None

    def _given_its_index_by_a_command(self, result: RouteResult) -> Downgrade | None:
        """Clear a pin such as +cu121 whose index a command names, though a private one beside it hides the outcome."""
        failure = result.install.prediction.failure
        if failure is None or failure.kind != missing_index.NAME or not failure.requirement.label:
            return None
        for command in self._results:
            route, prediction = command.route, command.install.prediction
            if route.role != "command" or result.route.path not in route.paths or not prediction.unknown:
                continue
            has_index = any(source.directory == failure.requirement.label for source in prediction.sources.pytorch)
            if has_index and not is_for_other_machines(command):
                name = relative(route.path, route.project)
                advice = Advice(f"Install it with the command in {name}, which names that index.")
                return Downgrade(f"{name} installs it with its index", advice, unjudged_instructions=route.path)
        return None

    def _names_our_vendor(self, mention: Mention, file: RouteResult) -> bool:
        """Tell whether a launcher, or a comment in the file itself, takes torch from the maker of this GPU."""
        required = required_backend(self._context.target)
        if required is None or required.name not in mention.vendors:
            return False
        return mention.installs or mention.path == file.route.path

    def _may_suit(self, route: Route, mention: Mention) -> bool:
        """Tell whether an install that a launcher implies is worth judging: it has some for each vendor."""
        required = required_backend(self._context.target)
        if required is None or not mention.installs:
            return True
        return any(backend_of(name_of(option.value)) is required for option in route.root.options)

    def _on_top_of_another_file(self, result: RouteResult) -> Downgrade | None:
        """Clear `demo/requirements.txt` with only `timm`, or a `requirements-test.txt` that keeps the main torch."""
        route, torch = result.route, result.install.requirements.get("torch")
        if torch is None or route.kind != "requirements" or route.root.options or route.locked:
            return None
        if torch.via:
            first = self._summaries.first_torch_manifest(route.project, only_above=_is_main_file(route))
        else:
            first = self._main_file_kept_by(result)
        if first is None:
            return None
        name = relative(first, route.project)
        advice = Advice(f"Install {name} first, which lists torch.")
        return Downgrade(f"it is installed on top of {name}", advice, file_is_used=True)

    def _main_file_kept_by(self, result: RouteResult) -> str | None:
        if _is_main_file(result.route) or is_specific(result):
            return None
        return next((main.route.path for main in self._main_files if keeps_torch(result, main)), None)

    def _after_uv_backend_auto(self, result: RouteResult) -> Downgrade | None:
        """Clear a file after a command with uv's `--torch-backend auto`, if the build that uv would choose fits."""
        if not result.fails or names_gpu_build(result):
            return None
        for command, chosen in self._uv_auto_commands:
            if _prepares_for(chosen, result):
                advice = Advice(f"On this machine, use {command.instruction}.")
                return Downgrade(f"{command.instruction} brings a torch that fits", advice, file_is_used=True)
        return None

    def _installed_by_a_script_elsewhere(self, result: RouteResult) -> Downgrade | None:
        """Clear a `backend/requirements.txt` that the top folder's `install.sh` installs after a torch that fits."""
        route = result.route
        script = self._summaries.script_installing(route.path, route.project) if result.fails else None
        if script is None:
            return None
        name = relative(script, route.project)
        advice = Advice(f"On this machine, install it as {name} does.")
        return Downgrade(f"{name} installs it with a torch that fits", advice, install_uses_route=True)

    def _installed_by_an_image(self, result: RouteResult) -> Downgrade | None:
        """Clear a file that a working Dockerfile installs, on Linux with no sign of an install outside Docker."""
        if self._context.environment or result.install.target.os != "linux":
            return None
        dockerfile = self._summaries.dockerfile_installing(result.route.path)
        if dockerfile is None:
            return None
        name = relative(dockerfile, result.route.project)
        advice = Advice(
            f"The Docker image that {name} builds works here. Outside Docker, run `torchready install`.", "install"
        )
        return Downgrade(f"the image of {name} installs it", advice, file_is_used=True, install_uses_route=True)

    @cached_property
    def _by_lock_path(self) -> dict[str | None, list[RouteResult]]:
        by_lock_path = defaultdict(list)
        for result in self._results:
            by_lock_path[result.route.lock_path].append(result)
        return by_lock_path

    @cached_property
    def _main_files(self) -> list[RouteResult]:
        return [result for result in self._results if _is_main_file(result.route) and is_torch_manifest(result)]

    @cached_property
    def _files_with_gpu_commands(self) -> set[str]:
        """The files with a command for this machine. They were weighed as alternatives, so their mentions are not."""
        for_here = (result for result in self._results if not is_for_other_machines(result))
        return {result.route.path for result in for_here if names_gpu_build(result)}

    @cached_property
    def _steps_after_vendors_commands(self) -> list[RouteResult]:
        """The commands that keep an unknown torch, which the one before them took from this GPU's maker."""
        unknown = [one for one in self._results if one.route.role == "command" and one.install.prediction.unknown]
        for_here = (one for one in unknown if not one.fails and not is_for_other_machines(one))
        vendors = {one.route.key for one in for_here if takes_torch_from_our_vendor(one)}
        keeping = (one for one in unknown if "torch" in one.install.prediction.inherited)
        return [one for one in keeping if one.route.before and one.route.before.key in vendors]

    @cached_property
    def _uv_auto_commands(self) -> list[tuple[Route, RouteResult]]:
        """Each command with `--torch-backend auto`, and its result with the index that uv would choose."""
        commands = []
        for result in self._results:
            if result.route.role != "command" or is_for_other_machines(result):
                continue
            if chosen := _with_backend_chosen_by_uv(result.route, self._context):
                commands.append((result.route, chosen))
        return commands


def _in_favour_of_mention(mention: Mention) -> Downgrade:
    name = relative(mention.path, mention.project)
    if mention.installs:
        advice = Advice(f"{name} installs a GPU build of torch first, so start with that.")
    else:
        advice = Advice(f"Install torch first, as {name} says.")
    return Downgrade(f"{name} has torch installed first", advice, file_is_used=True)


def _prepares_for(first: RouteResult, file: RouteResult) -> bool:
    return first.is_known_to_fit and keeps_torch(file, first)


def _is_main_file(route: Route) -> bool:
    return name_of(route.path).lower() == "requirements.txt"


def is_torch_manifest(result: RouteResult) -> bool:
    """Tell whether a manifest is for this machine, and asks for torch by name, or by a pinned companion."""
    requirements = result.install.requirements
    torch = requirements.get("torch")
    if result.route.role != "manifest" or torch is None:
        return False
    if torch.via and not (_is_main_file(result.route) and any(one.exact for one in requirements.values())):
        return False
    return not is_for_other_machines(result)


def _with_backend_chosen_by_uv(command: Route, context: CheckContext) -> RouteResult | None:
    """Check a command as uv runs it: with the newest index that the driver allows and that has a match."""
    target, matrix = context.target, context.matrix
    auto = [option for option in command.options if option.setting == TORCH_BACKEND and option.value == "auto"]
    backend = required_backend(target)
    if not auto or backend is None or target.driver.state != "ok":
        return None
    # uv knows only the plain directories, and none such as "cu117_pypi_cudnn".
    indexes = [name for name in matrix.indexes.directories if name.isalnum() and backend_of(name) is backend]
    for index in sorted(indexes, key=runtime_version, reverse=True):
        if backend.driver_gap(index, target, matrix):
            continue
        options = tuple(option._replace(value=index) if option is auto[0] else option for option in command.options)
        result = check_route(command._replace(options=options), context)
        if result.install.prediction.failure is None:
            return result
    return None
