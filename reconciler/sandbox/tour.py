"""The demo's guided tour. A step is a function that changes something and checks the answer; add it to STEPS."""

from collections.abc import Callable
from dataclasses import dataclass

from reconciler.model.objects import ObjectKey
from reconciler.sandbox.stage import Stage

STOREFRONT = ObjectKey("apps", "Deployment", "storefront", "storefront")
BANNER = ObjectKey("", "ConfigMap", "storefront", "banner")
CHECKOUT = ObjectKey("apps", "Deployment", "checkout", "checkout")


@dataclass(frozen=True)
class Step:
    title: str
    run: Callable[[Stage], None]


def deploy(stage: Stage) -> None:
    stage.show("kubectl apply -f applications")
    for app in ("storefront", "checkout", "search", "gateway"):
        _expect_settled(stage, app)
    stage.expect("reports, a manual app, is OutOfSync", lambda: stage.verdict("reports")[0] == "OutOfSync")
    stage.show("kubectl get applications -n argocd")


def run_hook_and_waves(stage: Stage) -> None:
    _expect_settled(stage, "orders")
    stage.expect("its sync has ended", lambda: stage.status("orders")["operationState"]["phase"] == "Succeeded")
    steps = stage.status("orders")["operationState"]["syncResult"]["resources"]
    stage.check("the migration ran first", steps[0].get("hookType") == "PreSync")
    stage.show("reconciler app get orders")


def sync_on_request(stage: Stage) -> None:
    stage.show("reconciler app sync reports")
    _expect_settled(stage, "reports")


def revert_hand_edit(stage: Stage) -> None:
    stage.check("storefront has 3 replicas, as in Git", _replicas(stage, STOREFRONT) == 3)
    stage.show("kubectl -n storefront scale deployment/storefront --replicas=10")
    stage.expect("storefront is back at 3 replicas", lambda: _replicas(stage, STOREFRONT) == 3)
    _expect_settled(stage, "storefront")


def keep_ignored_field(stage: Stage) -> None:
    in_git = _image(stage, CHECKOUT)
    stage.show("kubectl -n checkout scale deployment/checkout --replicas=7")
    stage.show("kubectl -n checkout set image deployment/checkout web=nginx:hotfix")
    stage.expect(f"the image is back at {in_git}", lambda: _image(stage, CHECKOUT) == in_git)
    _expect_settled(stage, "checkout")
    stage.check("checkout still has 7 replicas, though Git says 2", _replicas(stage, CHECKOUT) == 7)


def sync_commit(stage: Stage) -> None:
    stage.check("the banner ConfigMap exists", stage.cluster.get(BANNER) is not None)
    manifest = stage.repo / "apps/storefront/deployment.yaml"
    manifest.write_text(manifest.read_text().replace(_image(stage, STOREFRONT), "nginx:1.28"))
    stage.show("git rm apps/storefront/banner.yaml")
    stage.show("git commit --all --message 'Move to nginx 1.28 and drop the banner'")
    commit = stage.run("git rev-parse HEAD")
    stage.expect("storefront runs nginx:1.28", lambda: _image(stage, STOREFRONT) == "nginx:1.28")
    stage.expect("the banner ConfigMap is pruned", lambda: stage.cluster.get(BANNER) is None)
    stage.expect(f"storefront is at {commit[:7]}", lambda: stage.status("storefront")["sync"].get("revision") == commit)
    _expect_settled(stage, "storefront")
    stage.show("reconciler app list")


STEPS = (
    Step("The example apps are deployed from Git: plain YAML, Helm and Kustomize", deploy),
    Step("A migration hook runs, then two waves; Flower shows each as it happens", run_hook_and_waves),
    Step("A manual app syncs when asked", sync_on_request),
    Step("A hand scale from 3 to 10 is reverted", revert_hand_edit),
    Step("An ignored field is left alone while another is healed", keep_ignored_field),
    Step("A commit is synced, and an object that left Git is pruned", sync_commit),
)


def _expect_settled(stage: Stage, app: str) -> None:
    stage.expect(f"{app} is Synced and Healthy", lambda: stage.verdict(app) == ("Synced", "Healthy"))


def _replicas(stage: Stage, deployment: ObjectKey) -> int:
    return int(stage.read(deployment)["spec"]["replicas"])


def _image(stage: Stage, deployment: ObjectKey) -> str:
    return str(stage.read(deployment)["spec"]["template"]["spec"]["containers"][0]["image"])
