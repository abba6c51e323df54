"""The commands that build torch and torchvision and put them in the project."""

from collections.abc import Iterator
from typing import NamedTuple

from torchready.actions.build.choice import BuildTools
from torchready.model.numbers import dotted
from torchready.model.shell import Shell
from torchready.model.toolchain import Compiler
from torchready.rules.compiler_unsupported import cxx_of
from torchready.session.session import Session

_FOLDER = "torch-build"
_WHEELS = "wheels"
# The label still satisfies an exact pin, and keeps the build from being taken for a published one.
_LABEL = "+local"


class BuildStep(NamedTuple):
    title: str
    commands: list[str]


def steps(choice: BuildTools, session: Session, shell: Shell) -> list[BuildStep]:
    data, recipe, environment = choice.matrix.data("toolchain")["build"], choice.recipe, session.context.environment
    # A wheel fits only the Python that made it.
    interpreter = environment.interpreter if environment else None
    python = shell.program(interpreter) if interpreter else _usual_python(choice, shell)
    folder = [shell.change_folder(), f"mkdir {_FOLDER}", f"cd {_FOLDER}"]
    own_mkl = choice.machine.toolchain.mkl or choice.target.arch != "x86_64" or choice.machine.os == "macos"
    tools = " ".join(map(shell.quoted, [*recipe.tools, *(() if own_mkl else data["mkl"])]))
    wheel = recipe.command.format(wheels=shell.native(f"../{_WHEELS}"))
    found = [
        BuildStep(
            "Make a folder and a venv for the build", [*folder, f"{python} -m venv venv", shell.activate("venv")]
        ),
        BuildStep(
            f"Get the source of torch {choice.release}",
            [*_clone(data["torch"], choice.release, shell), "git submodule update --init --recursive"],
        ),
        BuildStep(
            "Install what the build needs",
            [f"python -m pip install {words}" for words in ("--upgrade pip", recipe.requirements, tools)],
        ),
        BuildStep("Choose what to build, and with what", list(_settings(choice, shell))),
        BuildStep("Build the wheel, which can take hours", [wheel, "cd .."]),
    ]
    built = [f"torch=={choice.release}{_LABEL}"]
    if choice.torchvision:
        commands = [
            f"python -m pip install --find-links {_WHEELS} {built[0]} pillow",
            *_clone(data["torchvision"], choice.torchvision, shell),
            shell.set("BUILD_VERSION", choice.torchvision + _LABEL),
            # Without a GPU at hand, torchvision would leave its CUDA operators out.
            *([shell.set("FORCE_CUDA", "1")] if choice.cuda else []),
        ]
        found.append(BuildStep(f"Build torchvision {choice.torchvision} against it", [*commands, wheel, "cd .."]))
        built.append(f"torchvision=={choice.torchvision}{_LABEL}")
    return [*found, _install(built, python, session, shell), _verify(session, shell)]


def _usual_python(choice: BuildTools, shell: Shell) -> str:
    version = str(choice.target.python or "3")
    return f"py -{version}" if shell.on_windows else f"python{version}"


def _clone(url: str, release: str, shell: Shell) -> list[str]:
    long_paths = "--config core.longpaths=true " if shell.on_windows else ""
    return [f"git clone {long_paths}--depth 1 --branch v{release} {url}", f"cd {url.rpartition('/')[2]}"]


def _settings(choice: BuildTools, shell: Shell) -> Iterator[str]:
    toolchain, compiler, toolkit, cudnn = choice.machine.toolchain, choice.compiler, choice.toolkit, choice.cudnn
    values = {"PYTORCH_BUILD_VERSION": choice.release + _LABEL, "PYTORCH_BUILD_NUMBER": "1", "BUILD_TEST": "0"}
    values["USE_CUDA"] = "1" if choice.cuda else "0"
    if choice.cuda and choice.capabilities:
        values["TORCH_CUDA_ARCH_LIST"] = ";".join(map(dotted, choice.capabilities))
    folders = {"MKLROOT": toolchain.mkl_root}
    if toolkit and toolkit.root:
        folders["CUDA_HOME"] = toolkit.root
        folders["CUDA_PATH"] = toolkit.root if shell.on_windows else None
    if cudnn:
        folders |= {"CUDNN_INCLUDE_DIR": cudnn.include, "CUDNN_LIB_DIR": cudnn.library}
    if shell.on_windows:
        yield from _developer_prompt(compiler, shell)
        values["DISTUTILS_USE_SDK"] = "1"
    elif compiler and compiler.path and compiler != (toolchain.compilers or (None,))[0]:
        values |= {"CC": compiler.path, "CXX": cxx_of(compiler), "CUDAHOSTCXX": cxx_of(compiler)}
    values |= {name: shell.native(folder) for name, folder in folders.items() if folder}
    yield from (shell.set(name, value) for name, value in values.items())
    if toolkit and toolkit.root and toolkit.root != toolchain.nvcc:
        yield shell.prepend_to_path([f"{toolkit.root}/bin"])


def _developer_prompt(compiler: Compiler | None, shell: Shell) -> Iterator[str]:
    studio, found, _ = (compiler.path or "" if compiler else "").partition("/VC/Tools/MSVC/")
    if not (compiler and compiler.version and found):
        comment = "rem" if shell.name == "cmd" else "#"
        yield f"{comment} Work in Visual Studio's developer prompt for x64."
        return
    toolset = f"-vcvars_ver={dotted(compiler.version[:2])}"
    if shell.name == "cmd":
        yield f"call {shell.program(f'{studio}/VC/Auxiliary/Build/vcvarsall.bat')} x64 {toolset}"
        return
    module = shell.quoted(shell.native(f"{studio}/Common7/Tools/Microsoft.VisualStudio.DevShell.dll"))
    yield f"Import-Module {module}"
    yield (
        f"Enter-VsDevShell -VsInstallPath {shell.quoted(shell.native(studio))} -SkipAutomaticLocation"
        f" -DevCmdArguments '-arch=x64 -host_arch=x64 {toolset}'"
    )


def _install(built: list[str], python: str, session: Session, shell: Shell) -> BuildStep:
    environment, commands = session.context.environment, ["deactivate"]
    interpreter = environment.interpreter if environment else None
    if interpreter is None:
        venv = f"{session.folder}/.venv"
        commands.append(f"{python} -m venv {shell.quoted(shell.native(venv))}")
        interpreter = f"{venv}/Scripts/python.exe" if shell.on_windows else f"{venv}/bin/python"
    if environment and environment.kind == "uv":
        installer = f"uv pip install --python {shell.quoted(shell.native(interpreter))}"
    else:
        installer = f"{shell.program(interpreter)} -m pip install"
    commands.append(f"{installer} --find-links {_WHEELS} {' '.join(built)}")
    return BuildStep(f"Install {'both' if len(built) > 1 else 'it'} into the project", commands)


def _verify(session: Session, shell: Shell) -> BuildStep:
    environment = session.context.environment
    named = f" --env {shell.quoted(shell.native(environment.root))}" if environment else ""
    commands = [shell.change_folder(session.folder), f"torchready verify{named}"]
    return BuildStep('Test it, here or with "Verify GPU" in VS Code', commands)
