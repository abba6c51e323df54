"""An order as the requirements file and the constraints file that the installer is given.

In a file, an option means what it does in the project's own, and `${VARIABLES}` reach no command line.
"""

from collections.abc import Iterable, Sequence

from packaging.requirements import Requirement

from torchready.actions.transaction.install_request import InstallRequest


def requirement_lines(order: InstallRequest, wanted: Sequence[str]) -> list[str]:
    """Includes `constraints.txt`, which must lie beside it."""
    lines = [f"--index-url {order.index_url}"] if order.index_url else []
    lines += [f"--extra-index-url {url}" for url in order.extra_index_urls]
    lines += [f"--find-links {url}" for url in (*order.find_links, *order.mirror_links)]
    lines += [f"--{name} {value}".rstrip() for name, value in order.options]
    lines += [f"--constraint {address}" for address in order.constraint_files]
    if constraint_lines(order, wanted):
        lines.append("--constraint constraints.txt")
    return lines + [_with_hashes(_constrained(Requirement(text), order), order) for text in wanted]


def constraint_lines(order: InstallRequest, wanted: Sequence[str]) -> list[str]:
    names = {Requirement(text).name for text in wanted}
    constraints = map(Requirement, order.constraints)
    return [_with_hashes(each, order) for each in constraints if each.name not in names]


def _constrained(wanted: Requirement, order: InstallRequest) -> Requirement:
    """An old pip lets a constraint stand in place of the requirement, so the two are made one."""
    if wanted.url:
        return wanted
    for constraint in map(Requirement, order.constraints):
        if constraint.name != wanted.name:
            continue
        # With a hash, pip wants one exact version and nothing more. Whether that fits is checked afterwards.
        is_exact = [one.operator for one in constraint.specifier] == ["=="] and "*" not in str(constraint.specifier)
        if constraint.url or (is_exact and wanted.name in order.hashes):
            return constraint
        wanted.specifier &= constraint.specifier
    return wanted


def _with_hashes(requirement: Requirement, order: InstallRequest) -> str:
    hashes = order.hashes.get(requirement.name, ())
    return " ".join([str(requirement), *(f"--hash={value}" for value in hashes)])


def write_lines(path: str, lines: Iterable[str]) -> None:
    text = "".join(f"{line}\n" for line in lines)
    # Without the mark, pip reads the file in the locale's encoding.
    with open(path, "w", encoding="ascii" if text.isascii() else "utf-8-sig") as file:
        file.write(text)
