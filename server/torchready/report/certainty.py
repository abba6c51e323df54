"""How sure a fact of the matrix is, in a reader's words."""

from torchready.matrix.values import Evidence

CERTAINTY_LABEL = "How sure"
CERTAINTY: dict[Evidence, str] = {
    "seen": "confirmed from the published files",
    "reported": "stated in documentation or in users' reports",
    "inferred": "not confirmed, but inferred from similar versions",
    "recalled": "not confirmed, and based on general knowledge",
}
