"""torchvision's nms, which exists only beside a torch of the same variant."""

from types import SimpleNamespace

import torch

from .version import __version__

_labels = {version.partition("+")[2] for version in (__version__, torch.__version__)} - {""}
if len(_labels) > 1:
    raise RuntimeError("operator torchvision::nms does not exist")


def _area(left, top, right, bottom):
    return max(0, right - left) * max(0, bottom - top)


def _overlap(one, other):
    shared = _area(*map(max, one[:2], other[:2]), *map(min, one[2:], other[2:]))
    return shared / (_area(*one) + _area(*other) - shared)


def _nms(boxes, scores, threshold):
    torch.cuda.launch(boxes.device)
    boxes, scores = boxes.tolist(), scores.tolist()
    kept = []
    for candidate in sorted(range(len(boxes)), key=lambda number: -scores[number]):
        if all(_overlap(boxes[candidate], boxes[number]) <= threshold for number in kept):
            kept.append(candidate)
    return torch.tensor(kept)


ops = SimpleNamespace(nms=_nms)
