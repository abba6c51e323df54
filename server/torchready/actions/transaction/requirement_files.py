"""An install request as the requirements file and the constraints file that the installer is given.

In a file, an option means what it does in the project's own, and `${VARIABLES}` reach no command line.
"""

from collections.abc import Iterable, Sequence

from packaging.requirements import Requirement

from torchready.actions.transaction.install_request import InstallRequest


def requirement_lines(request: InstallRequest, requirements: Sequence[str]) -> list[str]:
    """Return the lines of the requirements file. They include `constraints.txt`, which must lie beside it."""
    lines = [f"--index-url {request.index_url}"] if request.index_url else []
    lines += [f"--extra-index-url {url}" for url in request.extra_index_urls]
    lines += [f"--find-links {url}" for url in (*request.find_links, *request.mirror_links)]
    lines += [f"--{name} {value}".rstrip() for name, value in request.options]
    lines += [f"--constraint {address}" for address in request.constraint_files]
    if constraint_lines(request, requirements):
        lines.append("--constraint constraints.txt")
    lines += request.locations
    return lines + [_with_hashes(_constrained(Requirement(text), request), request) for text in requirements]


def constraint_lines(request: InstallRequest, requirements: Sequence[str]) -> list[str]:
    names = {Requirement(text).name for text in requirements}
    constraints = map(Requirement, request.constraints)
    return [_with_hashes(constraint, request) for constraint in constraints if constraint.name not in names]


def _constrained(requirement: Requirement, request: InstallRequest) -> Requirement:
    """Merge a requirement with its constraints, which an old pip would let stand in its place."""
    if requirement.url:
        return requirement
    for constraint in map(Requirement, request.constraints):
        if constraint.name != requirement.name:
            continue
        # With a hash, pip wants one exact version and nothing more. Whether that fits is checked afterwards.
        operators = [clause.operator for clause in constraint.specifier]
        is_exact = operators == ["=="] and "*" not in str(constraint.specifier)
        if constraint.url or (is_exact and requirement.name in request.hashes):
            return constraint
        requirement.specifier &= constraint.specifier
    return requirement


def _with_hashes(requirement: Requirement, request: InstallRequest) -> str:
    hashes = request.hashes.get(requirement.name, ())
    return " ".join([str(requirement), *(f"--hash={value}" for value in hashes)])


def write_lines(path: str, lines: Iterable[str]) -> None:
    text = "".join(f"{line}\n" for line in lines)
    # Without the mark, pip reads the file in the locale's encoding.
    with open(path, "w", encoding="ascii" if text.isascii() else "utf-8-sig") as file:
        file.write(text)
