"""Runs torch for real, step by step.

Usage: python verify.py EVENTS_FILE [REQUIRED_DEVICE_KIND]

Events are appended to the file as lines of JSON, because torch and start-up hooks write to stdout:
{"step": label, "output_size": bytes} before each step, then {"ok": detail} or {"error": summary, "traceback": text};
{"facts": {...}} whenever something is learnt; and {"done": true} after the last step.
"""

import os
import sys

# Before any other import: only the environment may supply modules, never this script's folder.
sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != os.path.dirname(os.path.realpath(__file__))]

import faulthandler
import importlib
import importlib.util
import json
import traceback
from typing import Any, Callable, Optional

# Of the largest value. TF32, which GPUs from Ampere on use for convolutions, is ten times closer than this.
TOLERANCE = 0.01


class Failure(Exception):
    """torch raised nothing, but its answer is wrong."""


class DeviceTest:
    """The steps of the test, each of which returns a few words on its outcome or raises."""

    def __init__(self, events_path: str, required: Optional[str]) -> None:
        self.events_path = events_path
        self.required = required
        self.torch: Any = None
        self.kind = "cpu"
        self.devices = ["cpu"]

    def run(self) -> None:
        self.step("import torch", self.import_torch)
        self.step("torch.rand(5, 3)", self.random_tensor)
        self.step("torch.cuda.is_available()", self.find_devices)
        for device in self.devices:
            if self.kind != "cpu":
                self.step(f"{device} name", self.name, device)
            # cuBLAS and cuDNN carry kernels of their own, so only these two show that torch has code for the GPU.
            self.step(f"{device} elementwise operation", self.elementwise, device)
            self.step(f"{device} reduction", self.reduction, device)
            self.step(f"{device} matrix product", self.matrix_product, device)
            self.step(f"{device} convolution and backward pass", self.convolution, device)
            if importlib.util.find_spec("torchvision"):
                self.step(f"{device} torchvision nms", self.nms, device)
        if importlib.util.find_spec("numpy"):
            self.step("exchange with NumPy", self.numpy_exchange)
        self.send(done=True)

    def step(self, label: str, action: Callable[..., str], *arguments: str) -> None:
        self.send(step=label, output_size=os.fstat(2).st_size)
        try:
            detail = action(*arguments)
        except (Exception, SystemExit) as error:
            summary = str(error) if isinstance(error, Failure) else f"{type(error).__name__}: {error}"
            self.send(error=summary, traceback=traceback.format_exc())
            leave(1)
        else:
            self.send(ok=detail)

    def send(self, **event: Any) -> None:
        with open(self.events_path, "a", encoding="ascii") as events:
            events.write(json.dumps(event) + "\n")

    def learn(self, **facts: Any) -> None:
        self.send(facts=facts)

    def import_torch(self) -> str:
        self.torch = importlib.import_module("torch")
        if getattr(self.torch, "__file__", None) is None:
            raise Failure("torch is a folder with no __init__.py")
        folder = os.path.dirname(self.torch.__file__)
        version = str(self.torch.__version__)
        self.learn(version=version, folder=folder, **{name: self.built_for(name) for name in ("cuda", "hip", "xpu")})
        return f"{version} from {folder}"

    def built_for(self, name: str) -> Optional[str]:
        version = getattr(self.torch.version, name, None)
        return str(version) if version else None

    def random_tensor(self) -> str:
        rows = self.torch.rand(5, 3).tolist()
        if [len(row) for row in rows] != [3] * 5 or not all(0 <= value < 1 for row in rows for value in row):
            raise Failure(f"wrong result: torch.rand(5, 3) gave {rows}")
        return ""

    def find_devices(self) -> str:
        torch = self.torch
        available = bool(torch.cuda.is_available())
        if available:
            self.kind = "rocm" if self.built_for("hip") else "cuda"
            self.devices = [f"cuda:{number}" for number in range(torch.cuda.device_count())]
        elif hasattr(torch, "xpu") and torch.xpu.is_available():
            self.kind = "xpu"
            self.devices = [f"xpu:{number}" for number in range(torch.xpu.device_count())]
        elif hasattr(torch.backends, "mps") and torch.backends.mps.is_available():
            self.kind = "mps"
            self.devices = ["mps"]
        self.learn(device=self.kind)
        if hasattr(torch.cuda, "get_arch_list"):
            self.learn(arch_list=list(torch.cuda.get_arch_list()))
        if not self.devices or self.required not in (None, self.kind):
            self.raise_why_unused()
        return f"True, {len(self.devices)} visible" if available else f"False, using {self.kind.upper()}"

    def raise_why_unused(self) -> None:
        if self.required == "cuda" and not self.built_for("cuda"):
            raise Failure(f"torch {self.torch.__version__} is not compiled with CUDA")
        # is_available() swallows the reason, and init() raises it.
        (self.torch.xpu if self.required == "xpu" else self.torch.cuda).init()
        raise Failure("No CUDA GPUs are available")

    def name(self, device: str) -> str:
        if self.kind == "mps":
            self.learn(gpu={"name": "Apple GPU", "capability": None})
            return "Apple GPU"
        backend, number = device.split(":")
        name = getattr(self.torch, backend).get_device_name(int(number))
        capability = self.torch.cuda.get_device_capability(int(number)) if self.kind == "cuda" else None
        self.learn(gpu={"name": name, "capability": capability})
        return f"{name} (sm_{capability[0]}{capability[1]})" if capability else str(name)

    def elementwise(self, device: str) -> str:
        left, right = self.torch.rand(32, 64), self.torch.rand(32, 64)
        product = left.to(device) * right.to(device)
        expected = [[a * b for a, b in zip(*rows)] for rows in zip(left.tolist(), right.tolist())]
        compare("the elementwise product", product, self.torch.tensor(expected))
        return "matches plain Python"

    def reduction(self, device: str) -> str:
        values = self.torch.rand(32, 64)
        total = values.to(device).sum()
        compare("the sum", total, self.torch.tensor(sum(map(sum, values.tolist()))))
        return "matches plain Python"

    def matrix_product(self, device: str) -> str:
        left, right = self.torch.randn(32, 64), self.torch.randn(64, 32)
        product = left.to(device).mm(right.to(device))
        if device != "cpu":
            compare("the matrix product", product, left.mm(right))
            return "matches the CPU"
        columns = list(zip(*right.tolist()))
        expected = [[sum(a * b for a, b in zip(row, column)) for column in columns] for row in left.tolist()]
        compare("the matrix product", product, self.torch.tensor(expected))
        return "matches plain Python"

    def convolution(self, device: str) -> str:
        torch = self.torch
        library = self.cudnn() if self.kind == "cuda" else ""
        images, weights, gradient = torch.randn(2, 4, 8, 8), torch.randn(8, 4, 3, 3), torch.randn(2, 8, 6, 6)

        def forward_and_backward(where: str) -> Any:
            inputs = [tensor.to(where).detach().requires_grad_() for tensor in (images, weights)]
            output = torch.nn.functional.conv2d(*inputs)
            output.backward(gradient.to(where))
            return output, inputs[0].grad, inputs[1].grad

        names = ("the convolution", "the input's gradient", "the weights' gradient")
        for name, result, expected in zip(names, forward_and_backward(device), forward_and_backward("cpu")):
            compare(name, result, expected)
        return "" if device == "cpu" else "matches the CPU" + library

    def cudnn(self) -> str:
        number = self.torch.backends.cudnn.version()
        if not number:
            return ", without cuDNN"
        # cuDNN 9 widened the minor version's field: 8902 is 8.9.2, and 90100 is 9.1.0.
        major, rest = divmod(number, 10000 if number >= 90000 else 1000)
        version = f"{major}.{rest // 100}.{rest % 100}"
        self.learn(cudnn=version)
        return f", cuDNN {version}"

    def nms(self, device: str) -> str:
        vision = importlib.import_module("torchvision")
        if not hasattr(vision, "ops"):
            return f"torchvision {vision.__version__} predates nms"
        # Not every torchvision has this operator for MPS and XPU, and that is no fault of the install.
        where = device if self.kind in ("cuda", "rocm") else "cpu"
        boxes = self.torch.tensor([[0.0, 0.0, 10.0, 10.0], [1.0, 1.0, 10.0, 10.0], [20.0, 20.0, 30.0, 30.0]])
        kept = vision.ops.nms(boxes.to(where), self.torch.tensor([0.9, 0.8, 0.7]).to(where), 0.5).tolist()
        if kept != [0, 2]:
            raise Failure(f"wrong result: nms kept the boxes {kept} instead of [0, 2]")
        if where != device:
            return f"torchvision {vision.__version__}, on the CPU"
        return f"torchvision {vision.__version__}"

    def numpy_exchange(self) -> str:
        numpy = importlib.import_module("numpy")
        values = self.torch.from_numpy(self.torch.tensor([1.0, 2.0]).numpy()).tolist()
        if values != [1.0, 2.0]:
            raise Failure(f"wrong result: [1.0, 2.0] came back from NumPy as {values}")
        return f"NumPy {numpy.__version__}"


def compare(name: str, result: Any, expected: Any) -> None:
    # The copy waits for the device, which is when the failure of a kernel may first be raised.
    error = (result.cpu() - expected).abs().max().item()
    # Written so that NaN fails.
    if not error <= TOLERANCE * expected.abs().max().item():
        raise Failure(f"wrong result: {name} is off by {error:.3g}")


def leave(status: int) -> None:
    """Skip Python's shutdown, in which a faulty driver can hang after the verdict is in."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


if __name__ == "__main__":
    faulthandler.enable()
    DeviceTest(sys.argv[1], sys.argv[2] if len(sys.argv) > 2 else None).run()
    leave(0)
