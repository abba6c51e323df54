"""Addresses as they stand in project files, which may be malformed and may hold passwords."""

import re

_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")
_AFTER_CREDENTIALS = re.compile(r"(?P<host>[^/?#]*)(?P<path>[^?#]*)")
_CLEAR_HOST = r"(?:(?:[\w-]+\.)+[A-Za-z]{2,}|[0-9]+(?:\.[0-9]+){3}|localhost|\[[0-9A-Fa-f:]+\])(?::[0-9]+)?"
"""What is hardly anything but a host. A name without a dot may as well be a user, or a branch."""
_TOKEN_IN_PATH = r"(?<=/t/)[\w-]{16,}|(?<=/)(?=\w{0,99}[A-Z])(?=\w{0,99}[a-z])(?=\w{0,99}[0-9])[A-Za-z0-9]{16,}(?=/)"
_ONLY_VARIABLES = r"(?:(?:(?:[\w.-]+|\$\{[A-Z0-9_]+\}):)?\$\{[A-Z0-9_]+\}@)?"
_OTHER_SECRETS = (
    # password = "x", as in a source of PDM's
    r"""(?i)(passw(?:or)?d["']?\s*[=:]\s*(["']))(?!\$\{\w+\}\2)(?:\\.|(?!\2).)+""",
    # UV_INDEX_OWN_PASSWORD=x, ENV HF_TOKEN x, --password x, poetry config http-basic.own me x
    r"""((?:PASSWORD|TOKEN|SECRET)=|ENV \w{0,99}(?:PASSWORD|TOKEN|SECRET) +"""
    r"""|--password[ =]|http-basic\.\S{1,99} +\S+ +)"""
    r"""(?!["']?\$\{?\w+\}?["']?(?!\S))(?:"[^"]*"|'[^']*'|\S)+""",
    # --proxy me:x@host:3128
    r"""(-proxy[ =]+["']?|(?i:_proxy)=["']?)(?!\w+://)\S{1,999}(?=@)""",
)


def host_and_path(url: str) -> tuple[str, str]:
    """Split an address, leaving out its credentials and query. The host is empty for a local path."""
    if not (scheme := _SCHEME.match(url)):
        return "", url.replace("\\", "/")
    rest = url[scheme.end() :]
    parts = _AFTER_CREDENTIALS.match(rest, _host_start(rest))
    assert parts is not None
    if scheme.group().lower() == "file://" and re.match("/[A-Za-z]:(?:/|$)", parts["path"]):
        # In file:///C:/wheels, the slash before the drive is no part of the path.
        return parts["host"].lower(), parts["path"][1:]
    return parts["host"].lower(), parts["path"]


def without_credentials(url: str) -> str:
    """Leave out an address's user and password. The user `git` stays, as it is no secret and SSH needs it."""
    if not (scheme := _SCHEME.match(url)):
        return url
    rest = url[scheme.end() :]
    start = _host_start(rest)
    return url if rest[:start] == "git@" else scheme.group() + rest[start:]


def _host_start(rest: str) -> int:
    """Return where the host begins in what follows `://`.

    People leave any character of a password unescaped, and a path may hold an @ too. So past a /, ? or #, an @ ends
    the credentials if two of these hold: a colon comes before it, no host does, and a host follows it. That is so in
    `me:a/b@nexus/whl` and `a/b@example.org/whl`, and not in `me:x@example.org/a.git@v1`.
    """
    if "@" not in rest or rest.startswith("/"):
        return 0
    start = 0
    first_word = _first_word(rest)
    colon = first_word.find(":")
    end_of_authority = len(re.split("[/?#]", first_word, maxsplit=1)[0])
    host_with_path, host = re.compile(f"{_CLEAR_HOST}/"), re.compile(rf"{_CLEAR_HOST}(?![\w.-])")
    follows_a_host = bool(host_with_path.match(rest))
    for at in re.finditer(r"@(?=\S)", rest):
        follows_a_colon = 0 <= colon < at.start()
        leads_to_a_host = bool(host.match(rest, at.end()))
        if at.start() < len(first_word):
            signs = [follows_a_colon, not follows_a_host, leads_to_a_host]
            ends_credentials = at.start() < end_of_authority or signs.count(True) > 1
        else:
            # Past a space there may be a comment with someone's mail address.
            ends_credentials = follows_a_colon and not follows_a_host
        if ends_credentials:
            start, follows_a_host = at.end(), bool(host_with_path.match(rest, at.end()))
    return start


def _first_word(text: str) -> str:
    return re.split(r"\s", text, maxsplit=1)[0]


def unescaped(path: str) -> str:
    return re.sub("%([0-7][0-9A-Fa-f])", lambda escape: chr(int(escape[1], 16)), path)


def file_name(url: str) -> str:
    return unescaped(host_and_path(url)[1].rpartition("/")[2]).partition("[")[0]


def is_pypi_file(url: str) -> bool:
    """Tell whether an address is of a file on PyPI, by the layout of its path, which mirrors share."""
    return re.search("/packages/[0-9a-f]{2}/[0-9a-f]{2}/", url) is not None


def redacted(text: str) -> str:
    """Hide the passwords in a text, and the credentials, tokens and queries of its URLs."""
    if "://" in text:
        # Each match runs to the end of the line, or to the word that holds the next URL.
        text = re.sub(r"(?<=://)\S+(?:[^\S\n]+(?!\S*://)\S+)*", _hidden, text)
    if "@" in text:
        # pip takes what follows a space in a password for a word of its own.
        text = re.sub(rf"(?<!\S)[^\s:]+(?=@{_CLEAR_HOST}/)", "***", text)
    if any(word in text.lower() for word in ("passw", "token", "secret", "proxy", "http-basic")):
        for pattern in _OTHER_SECRETS:
            text = re.sub(pattern, r"\1***", text)
    return text


def _hidden(after_scheme: re.Match[str]) -> str:
    rest = after_scheme.group()
    start = _host_start(rest)
    word = _first_word(rest[start:])
    tail = rest[start + len(word) :]
    # A shell cuts an address short at the ; or & in its password, which leaves `me:abc`.
    if not start and re.match(r"[^/:\[]+:(?![0-9]+\b|[$%{<])\S", word):
        return f"***{tail}"
    address, _, query = re.sub(r"(?<=://).{0,999}@", "***@", word).partition("?")
    address = re.sub(_TOKEN_IN_PATH, "***", address)
    credentials = rest[:start] if re.fullmatch(_ONLY_VARIABLES, rest[:start]) else "***@"
    hidden_query = "?***" if query else ""
    return f"{credentials}{address}{hidden_query}{tail}"
