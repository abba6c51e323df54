import pytest

from tests.support.targets import ADA, MATRIX, target
from torchready.matrix.add_on_labels import BuildTag, read_label, read_page, read_wheel_url
from torchready.matrix.values import matches, satisfies, series, version
from torchready.model.variant import cuda_version
from torchready.resolve.add_on_wheels import is_tied_to_torch, page_for, wheels_for

FLASH = "https://github.com/Dao-AILab/flash-attention/releases/download"
TABLE = MATRIX.data("add-ons")


@pytest.mark.parametrize(
    ("name", "label", "tag"),
    [
        ("pyg-lib", "pt212cu130", BuildTag((2, 12), "cuda", (13, 0))),
        ("pyg-lib", "pt210cpu", BuildTag((2, 10), "cpu")),
        ("pyg-lib", "pt212", BuildTag((2, 12))),
        ("torch-scatter", "pt113cu117", BuildTag((1, 13), "cuda", (11, 7))),
        ("torch-scatter", "pt20cu118", BuildTag((2, 0), "cuda", (11, 8))),
        ("gsplat", "pt24cu124", BuildTag((2, 4), "cuda", (12, 4))),
        ("natten", "torch2120cu130", BuildTag((2, 12), "cuda", (13, 0))),
        ("natten", "torch210cu121", BuildTag((2, 1), "cuda", (12, 1))),
        ("other", "torch260cu124", BuildTag((2, 6), "cuda", (12, 4))),
        ("other", "torch201cu118", BuildTag((2, 0), "cuda", (11, 8))),
        ("other", "torch210cu128", BuildTag((), "cuda", (12, 8))),
        ("flash-attn", "cu12torch2.8cxx11abiTRUE", BuildTag((2, 8), "cuda", (12,), "new")),
        ("flash-attn", "cu118torch2.0cxx11abifalse", BuildTag((2, 0), "cuda", (11, 8), "old")),
        ("flash-attn", "cu12.8torch2.10.0cxx11abiTRUE", BuildTag((2, 10), "cuda", (12, 8), "new")),
        ("flash-attn", "cu.13.0.torch.2.13", BuildTag((2, 13), "cuda", (13, 0))),
        ("flash-attn", "cu130torch2.10", BuildTag((2, 10), "cuda", (13, 0))),
        ("flash-attn", "rocm62torch2.5cxx11abiFALSE", BuildTag((2, 5), "rocm", (), "old")),
        ("nunchaku", "cu12.8torch2.9", BuildTag((2, 9), "cuda", (12, 8))),
        ("nunchaku", "torch2.7", BuildTag((2, 7))),
        ("pytorch3d", "pt2.5.1cu124", BuildTag((2, 5), "cuda", (12, 4))),
        ("sageattention", "cu128torch2.7.0", BuildTag((2, 7), "cuda", (12, 8))),
        ("sageattention", "cu128torch2.9.0andhigher.post4", BuildTag((2, 9), "cuda", (12, 8), or_newer=True)),
        ("dgl", "cu92", BuildTag((), "cuda", (9, 2))),
        ("other", "git1a2b3c", BuildTag()),
        ("other", "opt21", BuildTag()),
        ("other", "", BuildTag()),
    ],
)
def test_a_label_is_read(name, label, tag):
    assert read_label(name, label, MATRIX) == tag


@pytest.mark.parametrize(
    ("address", "package", "torch", "cuda"),
    [
        ("https://data.pyg.org/whl/torch-2.12.0+cu130.html", "pyg-lib", (2, 12), (13, 0)),
        ("https://data.pyg.org/whl/torch-2.5.1%2Bcu124.html", "torch-sparse", (2, 5), (12, 4)),
        ("https://pytorch-geometric.com/whl/torch-1.7.0.html", "torch-sparse", (1, 7), ()),
        ("https://download.openmmlab.com/mmcv/dist/cu121/torch2.4/index.html", "mmcv", (2, 4), (12, 1)),
        ("https://download.openmmlab.com/mmcv/dist/cu111/torch1.9.0/index.html", "mmcv-full", (1, 9), (11, 1)),
        ("https://data.dgl.ai/wheels/torch-2.4/cu124/repo.html", "dgl", (2, 4), (12, 4)),
        ("https://data.dgl.ai/wheels/cu118/repo.html", "dgl", (), (11, 8)),
        ("https://nvidia-kaolin.s3.us-east-2.amazonaws.com/torch-2.8.0_cu129.html", "kaolin", (2, 8), (12, 9)),
        ("https://docs.gsplat.studio/whl/pt24cu124", "gsplat", (2, 4), (12, 4)),
        ("https://whl.natten.org", "natten", (), ()),
        (
            "https://dl.fbaipublicfiles.com/pytorch3d/packaging/wheels/py38_cu113_pyt1110/download.html",
            "pytorch3d",
            (1, 11),
            (11, 3),
        ),
    ],
)
def test_a_page_is_read(address, package, torch, cuda):
    page = read_page(address, MATRIX)
    assert package in page.names
    assert (page.tag.torch, page.tag.cuda) == (torch, cuda)


@pytest.mark.parametrize(
    "address",
    ["https://example.org/whl/torch-2.8.0+cu128.html", "./wheels", "https://data.pyg.org/whl/torch-${T}.html"],
)
def test_another_address_says_nothing(address):
    assert read_page(address, MATRIX) is None


def test_the_folder_of_a_wheel_stands_in_for_its_label():
    url = "https://data.pyg.org/whl/torch-1.11.0%2Bcu113/torch_scatter-2.0.9-cp39-cp39-linux_x86_64.whl"
    assert read_wheel_url("torch-scatter", url, MATRIX) == BuildTag((1, 11), "cuda", (11, 3))
    assert read_wheel_url("detectron2", "git+https://github.com/facebookresearch/detectron2.git", MATRIX) is None


@pytest.mark.parametrize(
    ("torch", "variant", "release", "label"),
    [
        ("2.8.0", "cu128", "2.8.3.post1", "cu12torch2.8cxx11abiTRUE"),
        ("2.6.0", "cu124", "2.7.4.post1", "cu12torch2.6cxx11abiFALSE"),
        ("2.6.0", "cu126", "2.8.3.post1", "cu12torch2.6cxx11abiTRUE"),
        ("2.0.1", "cu117", "2.6.3", "cu118torch2.0cxx11abiFALSE"),
        ("2.11.0", "cu130", "2.8.3", "cu13torch2.10cxx11abiTRUE"),
    ],
)
def test_the_newest_wheel_of_flash_attn(torch, variant, release, label):
    python = (3, 10) if torch == "2.0.1" else (3, 12)
    wheel = wheels_for("flash-attn", torch, variant, target(ADA, python=python), MATRIX)[0]
    tag = f"cp3{python[1]}"
    assert wheel.url == f"{FLASH}/v{release}/flash_attn-{release}+{label}-{tag}-{tag}-linux_x86_64.whl"


@pytest.mark.parametrize(
    ("name", "torch", "variant", "page"),
    [
        ("torch-scatter", "2.7.1", "cu128", "https://data.pyg.org/whl/torch-2.7.0+cu128.html"),
        ("mmcv", "2.3.1", "cu121", "https://download.openmmlab.com/mmcv/dist/cu121/torch2.3/index.html"),
        ("dgl", "2.4.0", "cpu", "https://data.dgl.ai/wheels/torch-2.4/repo.html"),
        ("kaolin", "2.5.1", "cu124", "https://nvidia-kaolin.s3.us-east-2.amazonaws.com/torch-2.5.1_cu124.html"),
    ],
)
def test_the_page_for_a_torch(name, torch, variant, page):
    wheel = wheels_for(name, torch, variant, target(ADA), MATRIX)[0]
    assert wheel.page == page == page_for(name, torch, variant, target(ADA), MATRIX)
    assert not wheel.needs_label


def test_a_page_for_every_torch_needs_the_label():
    wheel = wheels_for("natten", "2.12.1", "cu130", target(ADA), MATRIX)[0]
    assert (wheel.release, wheel.label, wheel.needs_label) == ("0.21.6", "torch2120cu130", True)


@pytest.mark.parametrize(
    ("name", "torch", "variant", "on"),
    [
        ("torch-scatter", "2.13.0", "cu126", target(ADA)),
        ("flash-attn", "2.8.0", "cu128", target(ADA, platform="windows-x86_64")),
        ("flash-attn", "2.8.0", "cpu", target()),
        ("flash-attn", "2.9.1", "cu128", target(ADA, python=(3, 14))),
        ("numpy", "2.8.0", "cu128", target(ADA)),
    ],
)
def test_no_wheel_is_made_up(name, torch, variant, on):
    assert wheels_for(name, torch, variant, on, MATRIX) == []


@pytest.mark.parametrize("name", sorted({row["name"] for row in TABLE["wheels"]}))
def test_every_address_and_label_reads_back_as_its_torch(name):
    offered = 0
    for torch, variant in {(build.release, build.variant) for build in MATRIX.builds("torch", "linux-x86_64").all()}:
        for wheel in wheels_for(name, torch, variant, target(python=(3, 8 if name == "pytorch3d" else 10)), MATRIX):
            if wheel.on_pypi:
                continue
            offered += 1
            tag = read_wheel_url(name, wheel.url, MATRIX) if wheel.url else read_page(wheel.page, MATRIX).tag
            tag = read_label(name, wheel.label, MATRIX).completed_by(tag)
            assert tag.torch == series(version(torch))
            assert tag.cuda[:1] in ((), (cuda_version(variant) or ())[:1])
    assert offered


def test_every_row_of_wheels_is_for_a_torch_that_exists():
    for row in TABLE["wheels"]:
        builds = MATRIX.builds("torch", row["platforms"].split()[0]).all()
        assert any(satisfies(one.release, row["torch"]) and matches(one.variant, row["variants"]) for one in builds), (
            row
        )


@pytest.mark.parametrize(
    ("name", "release", "tied"),
    [
        ("flash-attn", None, True),
        ("pytorch3d", None, True),
        ("mmcv", None, True),
        ("mmcv", "1.7.2", False),
        ("sageattention", None, False),
        ("sageattention", "2.2.0", True),
        ("dgl", None, True),
        ("dgl", "1.1.3", False),
        ("gsplat", None, False),
        ("deepspeed", None, False),
        ("ctranslate2", None, False),
    ],
)
def test_which_releases_are_tied_to_one_torch(name, release, tied):
    assert is_tied_to_torch(name, MATRIX, release) is tied
