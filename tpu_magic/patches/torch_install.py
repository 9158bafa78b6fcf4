"""Install cells for a torch and a torch_xla that match. Every pin comes from the release table."""

from tpu_magic.findings import Patch
from tpu_magic.machine.snapshot import Machine
from tpu_magic.machine.torch_releases import Release, releases, series
from tpu_magic.patches import build

# pip prefers 2.9.0+cpu from here to PyPI's 2.9.0, which brings gigabytes of CUDA.
_CPU_BUILDS = ("--extra-index-url", "https://download.pytorch.org/whl/cpu")


def move_torch(machine: Machine) -> Patch:
    """Keep torch_xla if it is a release for this Python; otherwise take the newest pair."""
    release = _release_of_installed_torch_xla(machine) or _newest(machine)
    return _install(machine, release)


def move_torch_xla(machine: Machine) -> Patch | None:
    """Keep torch, if it has a torch_xla."""
    wanted = series(machine.packages["torch"])
    fitting = [each for each in _installable(machine.python) if series(each.torch) == wanted]
    if not fitting or not machine.runs_tpu_wheels:
        return None
    patch = _install(machine, fitting[-1])
    return None if patch == move_torch(machine) else patch


def reinstall_both(machine: Machine) -> Patch:
    """For versions that agree but were built differently. pip would leave such a pair alone."""
    release = _release_of_installed_torch_xla(machine) or _newest(machine)
    return _install(machine, release, "--force-reinstall")


def template_for(python: str | None) -> Patch:
    """For an error from another machine, whose packages cannot be seen."""
    choices = _installable(python)
    release = (choices or releases())[-1]
    first, *_, last = release.libtpu_by_python
    pins = (
        f"torch=={release.torch} torchvision=={release.torchvision} torch_xla=={release.torch_xla}"
    )
    too_old = f"# This pair needs Python {first} to {last}, not the error's {python}.\n"
    return build.template(
        "Install a matching torch and torch_xla",
        "# Run %tpu_doctor where the error happened: it writes this cell for that machine.\n"
        f"{'' if choices else too_old}"
        "# The newest pair follows. Keep your torch_xla if you can, as libtpu must suit it.\n"
        f"%pip install {pins} {' '.join(_CPU_BUILDS)}",
        restart=True,
    )


def _install(machine: Machine, release: Release, *options: str) -> Patch:
    if not machine.runs_tpu_wheels:
        raise build.WithheldError("No install cell: torch_xla has wheels only for x86-64 Linux.")
    installed = machine.packages
    pins = {"torch": release.torch, "torch_xla": release.torch_xla}
    notes = (
        ["Kaggle needs its internet switch on for this."] if machine.platform == "Kaggle" else []
    )

    moves_torch = bool(options) or series(installed.get("torch")) != series(release.torch)
    if moves_torch:
        companions = {"torchvision": release.torchvision, "torchaudio": release.torch}
        pins |= {name: version for name, version in companions.items() if name in installed}
        if "torch_tpu" in installed:
            notes.append("torch_tpu needs a newer torch, and will stop working.")
    else:
        del pins["torch"]

    libtpu = release.libtpu_by_python.get(machine.python or "")
    if libtpu and series(installed["torch_xla"]) != series(release.torch_xla):
        pins["libtpu"] = libtpu
        if "jax" in installed and installed.get("libtpu") != libtpu:
            notes.append("jax shares libtpu, and may stop working with this one.")

    wants_cpu_build = not machine.has_gpu or installed.get("torch", "").endswith("+cpu")
    index = _CPU_BUILDS if moves_torch and wants_cpu_build else ()
    title = (
        f"Install torch {release.torch} with torch_xla {release.torch_xla}"
        if moves_torch
        else f"Keep torch, and install torch_xla {release.torch_xla}"
    )
    requirements = [f"{name}=={version}" for name, version in pins.items()]
    return build.install(title, [*options, *requirements, *index], notes)


def _release_of_installed_torch_xla(machine: Machine) -> Release | None:
    version = machine.packages["torch_xla"]
    usable = [each for each in releases() if machine.python in (None, *each.libtpu_by_python)]
    exact = [each for each in usable if each.torch_xla == version.partition("+")[0]]
    return exact[0] if exact else None


def _newest(machine: Machine) -> Release:
    installed, newest = series(machine.packages["torch_xla"]), series(releases()[-1].torch_xla)
    if installed and newest and installed > newest:
        raise build.WithheldError(
            "No install cell: this torch_xla is newer than any that tpu-magic knows. Install the "
            "torch that it was built with, then restart the kernel."
        )
    if choices := _installable(machine.python):
        return choices[-1]
    raise build.WithheldError(
        f"No install cell: no current torch_xla has a wheel for Python {machine.python}."
    )


def _installable(python: str | None) -> list[Release]:
    """The releases that pip can install on a Python, libtpu included."""
    return [
        release
        for release in releases()
        if any(libtpu and python in (None, key) for key, libtpu in release.libtpu_by_python.items())
    ]
