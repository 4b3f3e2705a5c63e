"""A plain `pip install`, far from the checkout, brings all that `install` and `up` need."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from reconciler.sandbox.control_plane import ControlPlane
from reconciler.sandbox.process import Process
from tests.support.kubectl import Kubectl
from tests.support.local_run import deploy_greeting, environment, run, up_command, wait_until_up
from tests.support.repos import GitRepo

pytestmark = [pytest.mark.system, pytest.mark.timeout(900)]

CHECKOUT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """The working tree as a commit, so that uncommitted changes are tested too."""
    copy = GitRepo(tmp_path_factory.mktemp("project"))
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=CHECKOUT, text=True).split("\0"):
        if (CHECKOUT / name).is_file():
            (copy.path / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, copy.path / name)
    copy.commit({})
    return copy


def from_wheel(project, directory):
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--outdir", directory, project.path], check=True)
    return next(directory.glob("*.whl"))


def from_git(project, directory):
    return f"git+{project.url}"


@pytest.mark.parametrize("requirement", [from_wheel, from_git])
def test_the_installed_command_syncs_an_app(requirement, project, repo, tools, tmp_path):
    venv = tmp_path / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    pip = [sys.executable, "-m", "pip", "--python", venv / "bin/python", "install", "--quiet", "--no-compile"]
    subprocess.run([*pip, "-c", CHECKOUT / "constraints.txt", requirement(project, tmp_path)], check=True)
    assert list(venv.glob("lib/*/site-packages/reconciler/examples/applications/storefront.yaml"))
    reconciler = [venv / "bin/reconciler"]

    with ControlPlane(tmp_path / "cluster", tools, controllers=False) as plane:
        env = environment(plane, "argocd", tmp_path / "cache", tools) | {"PYTHONPATH": ""}
        code, output = run(up_command(reconciler), env, tmp_path)
        assert (code, "run `reconciler install` first" in output) == (2, True), output
        code, output = run([*reconciler, "install"], env, tmp_path)
        assert code == 0, output
        with Process(up_command(reconciler), tmp_path / "up.log", env=env, cwd=tmp_path) as up:
            wait_until_up(up)
            deploy_greeting(Kubectl(plane), repo, "argocd")
            code, output = run([*reconciler, "app", "sync", "greeting"], env, tmp_path)
            assert code == 0, output
    shutil.rmtree(venv)
