import json

import pytest

from tpu_magic.cli import main

COLAB = "jax==0.7.2\nlibtpu==0.0.21.1\ntorch==2.9.0+cpu\ntorch-xla==2.9.0\n"


@pytest.fixture
def doctor(tmp_path, capsys):
    def run(*options, environ="", packages="", pci=None, encoding="utf-8"):
        (tmp_path / "environ").write_text(environ, encoding)
        (tmp_path / "requirements.txt").write_text(packages, encoding)
        (tmp_path / "python-version").write_text("3.13.15\n", encoding)
        for address, ids in (pci or {}).items():
            folder = tmp_path / "sys/bus/pci/devices" / address
            folder.mkdir(parents=True)
            for name, value in zip(("vendor", "device", "subsystem_device"), ids, strict=False):
                (folder / name).write_text(f"{value}\n")
        return main(["doctor", "--root", str(tmp_path), *options]), capsys.readouterr().out

    return run


def test_colabs_stock_image_is_healthy(doctor):
    status, out = doctor(
        environ="COLAB_RELEASE_TAG=x", packages=COLAB, pci={"0000:00:04.0": ("0x1ae0", "0x0063")}
    )

    assert status == 0
    assert out == (
        "tpu-magic: Found a TPU. torch and torch_xla match.\n"
        "  Platform: Colab\n"
        "  TPU:      1 v5e chip, 1 device\n"
        "  Python:   3.13\n"
        "  Packages: torch 2.9.0+cpu, torch_xla 2.9.0, jax 0.7.2, libtpu 0.0.21.1\n"
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "torch", ["torch==2.13.0+cpu", "torch @ https://x/torch-2.13.0%2Bcpu-cp313-cp313-linux.whl"]
)
def test_a_mismatched_pair_is_an_error(doctor, torch, encoding):
    status, out = doctor("--json", packages=f"{torch}\r\ntorch_xla==2.9.0", encoding=encoding)

    [finding] = json.loads(out)["findings"]
    assert (status, finding["cause"]) == (1, "abi-mismatch")
    assert finding["title"].startswith("torch 2.13.0+cpu and torch_xla 2.9.0")


@pytest.mark.parametrize(
    ("pci", "chips", "devices"),
    [
        ({"0:4.0": ("0x1ae0", "0x0027", "0x004f")}, ["v3"], 2),
        ({"0:4.0": ("0x1ae0", "0x0076"), "0:4.1": ("0x1ae0", "0x0076")}, ["7x"], 2),
        ({"0:4.0": ("0x1ae0", "0x0042"), "0:5.0": ("0x10de", "0x0063")}, [], 0),
    ],
)
def test_chips_are_counted_not_pci_entries(doctor, pci, chips, devices):
    machine = json.loads(doctor("--json", pci=pci)[1])["machine"]

    assert (machine["chips"], machine["devices"]) == (chips, devices)


def test_kaggle_is_not_taken_for_colab_and_its_tokens_stay_out(doctor):
    environ = "COLAB_RELEASE_TAG=x\nKAGGLE_KERNEL_RUN_TYPE=Batch\nKAGGLE_USER_SECRETS_TOKEN=hush"

    _, out = doctor("--json", environ=environ)

    assert json.loads(out)["machine"]["platform"] == "Kaggle"
    assert "hush" not in out


def test_a_version_that_cannot_be_compared_is_not_called_a_match(doctor):
    assert "match" not in doctor(packages="torch==2.8.0\ntorch_xla==nightly")[1]
