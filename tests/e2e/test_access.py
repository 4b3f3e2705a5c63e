"""The server against every kind of caller, with a real control cluster, Redis, workers and OIDC provider."""

import json
import subprocess
import time

import jwt
import pytest
import urllib3

from reconciler import AppNotFound, PermissionDenied, Unreachable
from reconciler.access.project_tokens import RoleTokens
from reconciler.model.objects import ObjectKey
from reconciler.store import keys
from tests.support.appsets import LiveSet, application_set, listing, template
from tests.support.cli import Cli
from tests.support.manifests import config_map, deployment
from tests.support.oidc import CLIENT_SECRET, Provider, new_key
from tests.support.programs import ensure_argocd
from tests.support.real_argocd import ArgoCD
from tests.support.repos import GitRepo
from tests.support.server import Server, add_project, api_key, own_key, put, role_token, set_policy
from tests.support.stack import Stack, unique
from tests.support.waiting import wait_until

EVERYTHING = ["applications, *", "applicationsets, *", "logs, get"]
ROLES = {"ci": ["applications, get", "applications, sync"], "reader": ["applications, get"], "owner": EVERYTHING}
POLICY = ("g, platform, role:admin",)
RESTART = {"call": {"name": "restart", "on": {"kind": "Deployment"}}}
OPEN = {"POST /api/v1/sign-in", "POST /api/v1/sign-in/token"}
# What each route requires, aimed at billing's app and set.
ARGUMENTS = {
    "GET /api/v1/apps/{name}/commit": "?revision=HEAD",
    "GET /api/v1/apps/{name}/contains": "?source=0&revision=a&commit=b",
    "POST /api/v1/apps/{name}/dry-runs": {"objects": [config_map("a")]},
    "GET /api/v1/sets/{name}/change": "?token=t",
    "POST /api/v1/summaries": {"apps": ["ledger"]},
    "POST /api/v1/missing-workers": {"apps": ["ledger"]},
    "POST /api/v1/nudges": {"apps": ["ledger"]},
    "POST /api/v1/pauses": {"apps": ["ledger"], "seconds": 60},
    "PUT /api/v1/fleet/pause": {"seconds": 60},
    "POST /api/v1/requests": {"orders": {"ledger": {"action": "sync"}}},
    "POST /api/v1/apps/{name}/pause": {"seconds": 60},
    "POST /api/v1/apps/{name}/approve": {"token": "t"},
    "POST /api/v1/apps/{name}/actions": RESTART,
    "POST /api/v1/sets/{name}/approvals": {"tokens": ["t"]},
    "POST /api/v1/set-previews": {"manifest": application_set(listing("x"), template=template(project="billing"))},
}
# They answer anyone who is proven, with what that caller may see.
NARROWED = {
    *(f"GET /api/v1/{path}" for path in ("me", "apps", "app-names", "notifications", "sets", "definitions")),
    *(f"POST /api/v1/{path}" for path in ("summaries", "missing-workers", "nudges")),
}


@pytest.fixture(scope="module")
def stack(control_plane, cluster, tmp_path_factory):
    """The projects shop and billing. Billing has the app `ledger` and the set `ledgers`."""
    with Stack(control_plane, cluster, tmp_path_factory.mktemp("stack")) as stack:
        stack.server, stack.provider = Server(stack, env={"RECONCILER_SERVER_RATE": "1000"}), Provider(stack)
        put(stack, "ConfigMap", "argocd-cm", {"oidc.config": stack.provider.config})
        put(stack, "Secret", "argocd-secret", {"oidc.clientSecret": CLIENT_SECRET})
        set_policy(stack, *POLICY)
        for project in ("shop", "billing"):
            add_project(stack, project, **ROLES)
        stack.admin = stack.provider.token("1", groups=["platform"])
        stack.start_roles()
        repo = GitRepo(tmp_path_factory.mktemp("repo"))
        repo.commit({"app/a.yaml": [config_map("a")]})
        stack.ledger = stack.add_app(repo, name="ledger", project="billing", metadata={"labels": {"tier": "all"}})
        made = template(url=repo.url, project="billing")
        LiveSet(stack, application_set(listing("ledger-eu"), name="ledgers", template=made)).wait("Ready")
        stack.ledger.refresh()
        yield stack


@pytest.fixture
def server(stack):
    yield stack.server
    set_policy(stack, *POLICY)


@pytest.fixture
def app(stack, repo):
    repo.commit({"app/a.yaml": [config_map("a", "1")]})
    app = stack.add_app(repo, project="shop", metadata={"labels": {"tier": "all"}})
    yield app
    app.delete()


def account_token(stack, name="ci", audience="gitops-reconciler"):
    metadata = {"name": name, "namespace": stack.namespace}
    stack.cluster.apply({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})
    path = f"/api/v1/namespaces/{stack.namespace}/serviceaccounts/{name}/token"
    return stack.cluster.request("POST", path, body={"spec": {"audiences": [audience] if audience else []}})["status"][
        "token"
    ]


def resigned(token, key, **changes):
    return jwt.encode(jwt.decode(token, options={"verify_signature": False}) | changes, key, "HS256" if key else "none")


def each_route(server, token):
    paths = server.request("GET /openapi.json").json()["paths"]
    for route in sorted({f"{method.upper()} {path}" for path in paths for method in paths[path]} - OPEN):
        given = ARGUMENTS.get(route)
        aimed = route.format(name="ledgers" if "/sets/" in route else "ledger", key="of-another")
        query, body = (given, None) if isinstance(given, str) else ("", given)

        def answered(route=aimed + query, body=body):
            response = server.request(route, token, body)
            return response.status != 429 and response

        yield route, wait_until(answered)


def revoked_role_token(stack):
    tokens = RoleTokens(stack.cluster, stack.namespace, "billing", "owner")
    token, entry = tokens.create(3600)
    assert stack.server.request("GET /apps/ledger", token).status == 200
    tokens.delete(entry.id)
    wait_until(lambda: stack.server.request("GET /me", token).status == 401)
    return token


def revoked_account_token(stack):
    token = account_token(stack, name := unique("gone"))
    key = ObjectKey("", "ServiceAccount", stack.namespace, name)
    stack.cluster.delete(key, uid=stack.cluster.get(key)["metadata"]["uid"], propagation="Background")
    wait_until(lambda: stack.server.request("GET /me", token).status == 401)
    return token


def owner(stack):
    return role_token(stack, "billing", "owner")


STRANGERS = {
    "none": lambda stack: "",
    "not a token": lambda stack: "a.b.c",
    "expired": lambda stack: resigned(owner(stack), own_key(stack), exp=int(time.time()) - 1),
    "revoked": revoked_role_token,
    "damaged": lambda stack: resigned(owner(stack), "another key of at least thirty-two bytes"),
    "unsigned": lambda stack: resigned(owner(stack), None),
    "expired ID token": lambda stack: stack.provider.token("1", groups=["platform"], exp=int(time.time()) - 1),
    "damaged ID token": lambda stack: stack.provider.token("1", new_key(), groups=["platform"]),
    "ID token for another audience": lambda stack: stack.provider.token("1", groups=["platform"], aud="other"),
    "account for another audience": lambda stack: account_token(stack, audience=""),
    "deleted account": revoked_account_token,
}


@pytest.mark.parametrize("stranger", STRANGERS)
def test_no_route_serves_a_token_that_proves_nothing(stack, server, stranger):
    set_policy(stack, **{"policy.default": "role:admin"})
    statuses = {route: response.status for route, response in each_route(server, STRANGERS[stranger](stack))}
    assert len(statuses) > 30 and statuses == dict.fromkeys(statuses, 401)


@pytest.mark.parametrize("caller", ["another project", "a person with no role", "an account with no role"])
def test_no_route_shows_or_touches_an_app_of_another_project(stack, server, caller):
    # A project's token stays in its project, whatever the policy says.
    set_policy(stack, *POLICY, "g, proj:shop:owner, role:admin")
    tokens = {"another project": role_token(stack, "shop", "owner"), "a person with no role": stack.provider.token("2")}
    token, before = tokens.get(caller) or account_token(stack), stack.ledger.read()
    server.request("POST /apps/ledger/refresh", stack.admin, Idempotency_Key="of-another")
    for route, response in each_route(server, token):
        assert response.status == (200 if route in NARROWED else 410 if "{key}" in route else 403), route
        assert response.status != 200 or b"ledger" not in response.data, route
    after = stack.ledger.read()
    assert after["metadata"].get("annotations") == before["metadata"].get("annotations")
    assert not stack.ledger.operation and not stack.client.get("ledger").pause


def test_a_pipeline_needs_only_its_token(stack, server, app):
    admin = Cli(stack.env)
    created = admin("project", "token", "create", "shop", "ci", "--id", "deploys", code=0)
    claims = jwt.decode(created.out.strip(), options={"verify_signature": False})
    assert claims["exp"] - claims["iat"] == 90 * 86400
    assert "deploys" in admin("project", "token", "list", "shop", "ci", code=0).out
    assert "Its roles: ci, reader, owner" in admin("project", "token", "create", "shop", "cd").error(2)

    pipeline = Cli(server.env(created.out.strip()) | {"RECONCILER_USER": "somebody-else"})
    [result] = pipeline("app", "sync", "-l", "tier=all", "--health", "-o", "json", code=0).json
    assert (result["app"], app.value("a")) == (app.name, "1")
    assert stack.client.history(app.name)[-1].initiated_by == "proj:shop:ci"
    wait_until(lambda: any("proj:shop:ci" in each.message for each in stack.client.events(app.name)))
    [record] = server.audit(target=app.name, action="sync")
    assert (record["by"], record["outcome"], record["details"]["id"]) == ("proj:shop:ci", "accepted", result["id"])

    hidden, absent = (pipeline("app", "sync", name, "--prune").error(2) for name in ("ledger", "absent"))
    assert hidden.replace("ledger", "absent") == absent
    assert server.audit(target="ledger", by="proj:shop:ci", outcome="denied")
    outcomes = pipeline("app", "sync", "ledger", app.name, "-o", "json", code=2).json
    assert [each["ok"] for each in outcomes] == [False, True]
    with pytest.raises(AppNotFound):
        server.client(stack.admin).get("absent")

    admin("project", "token", "delete", "shop", "ci", "deploys", code=0)
    assert "has been deleted" in pipeline("app", "list").error(2)
    assert created.out.strip() not in stack.logs() + stack.redis_contents()


def test_curl_starts_a_sync_and_waits_for_it(stack, server, app, repo):
    token = role_token(stack, "shop", "ci")

    def curl(path, *options):
        argv = ["curl", "-sS", "--fail-with-body", "-H", "@-", *options, f"{server.url}/api/v1{path}"]
        done = subprocess.run(argv, input=f"Authorization: Bearer {token}", capture_output=True, text=True)
        return done.returncode, json.loads(done.stdout)

    code, receipt = curl(f"/apps/{app.name}/sync?wait=100", "-X", "POST")
    assert (code, receipt["ok"], receipt["results"][0]["phase"], app.value("a")) == (0, True, "Succeeded", "1")
    twice = [curl(f"/apps/{app.name}/sync", "--json", "{}", "-H", "Idempotency-Key: run-7")[1] for _ in range(2)]
    assert twice[0]["ids"] == twice[1]["ids"] and curl("/requests/run-7?wait=100")[1]["ok"]
    assert len(stack.client.history(app.name)) == 2

    for body in (
        '{"by": "someone"}',
        '{"dryrun": true}',
        '{"resources": [{"kind": "A", "name": "a", "ns": "b"}]}',
        "{",
    ):
        code, refusal = curl(f"/apps/{app.name}/sync", "--json", body)
        assert (code, refusal["type"]) == (22, "InputError")
    for path in (f"/apps/{app.name}/sync?dryRun=true", f"/apps/{app.name}/sync?wiat=9", "/pauses?app=a"):
        code, refusal = curl(path, "--json", "{}")
        assert code == 22 and "no query parameter" in refusal["error"]
    for objects, expected in (([config_map(f"c{number}") for number in range(12)], 0), ([], 22)):
        repo.commit({"app/a.yaml": [config_map("a"), *objects]})
        code, receipt = curl(f"/apps/{app.name}/sync?wait=100", "--json", '{"prune": true}')
        assert (code, receipt["results"][0]["phase"]) == (expected, "Succeeded") and app.value("c0")
    repo.commit({"app/a.yaml": [config_map("Not a name")]})
    code, receipt = curl(f"/apps/{app.name}/sync?wait=100", "--json", '{"prune": true}')
    assert (code, receipt["done"], receipt["ok"]) == (22, True, False)


@pytest.mark.parametrize(
    ("route", "body", "right"),
    [
        ("sync", {"revisions": ["HEAD"]}, "applications, override"),
        ("sync", {"prune": True, "yes": True}, "applications, approve"),
        ("rollback", {}, "applications, rollback"),
        ("resume", {"hold": True}, "applications, rollback"),
        ("approve", {"token": "t"}, "applications, approve"),
        ("pause", {"seconds": 1}, "applications, pause"),
        ("resume", {}, "applications, pause"),
        ("logs", {}, "logs, get"),
        ("actions", RESTART, "applications, action//Deployment/restart"),
    ],
)
def test_each_is_a_right_of_its_own(stack, server, app, route, body, right):
    token = role_token(stack, "shop", "ci")
    refusal = server.request(f"POST /apps/{app.name}/{route}", token, body)
    assert (refusal.status, f"`{right}`" in refusal.json()["error"]) == (403, True)
    set_policy(stack, f"p, proj:shop:ci, {right}, shop/*, allow")
    assert server.request(f"POST /apps/{app.name}/{route}", token, body).status in (200, 202, 400, 409)


def test_a_right_cannot_be_stretched(stack, server, app, repo):
    many = [config_map(f"c{number}") for number in range(30)]
    repo.commit({"app/a.yaml": [deployment("web"), *many]})
    app.sync()
    repo.commit({"app/a.yaml": [deployment("web")]})
    ci = server.client(role_token(stack, "shop", "ci"))
    held = ci.sync(app.name, prune=True, confirmed=ci.diff(app.name).deletions).wait()
    assert len(held.awaiting_approval) == 30 and app.value("c0")
    with pytest.raises(PermissionDenied):
        server.client(role_token(stack, "shop", "reader")).sync(app.name)

    set_policy(stack, "p, proj:shop:owner, applications, action/apps/Deployment/*, shop/*, deny")
    with pytest.raises(PermissionDenied, match="action/apps/Deployment/restart"):
        server.client(role_token(stack, "shop", "owner")).run_action(app.name, "restart", kind="deployment")

    set_policy(stack, "p, proj:shop:ci, applications, pause, shop/*, allow", *POLICY)
    assert server.client(stack.admin).rollback(app.name, 0).wait().ok
    with pytest.raises(PermissionDenied, match="the other 1 were paused"):
        ci.pause(["ledger", app.name], 60)
    for _ in range(2):
        assert ci.resume(app.name).wait().ok
    assert ci.get(app.name).held and not ci.get(app.name).pause

    forged = stack.store.summaries.get("ledger").changed(project="shop")
    stack.store.redis.hset(keys.SUMMARIES, "ledger", forged.model_dump_json())
    with pytest.raises(PermissionDenied):
        ci.sync("ledger")
    stack.ledger.refresh()


def test_people_jobs_and_service_accounts_are_known_by_what_their_tokens_prove(stack, server):
    def me(token):
        found = server.request("GET /me", token).json()
        return found.get("caller", {}).get("name"), server.request("GET /apps/ledger", token).status

    account, issue = f"system:serviceaccount:{stack.namespace}:ci", stack.provider.token
    lines = [f"g, {name}, role:readonly" for name in (account, "a@example.com", "robot", "jobs:repo:acme/shop")]
    set_policy(stack, *lines, scopes="[groups, email]")
    assert me(account_token(stack)) == (account, 200)
    assert me(api_key(stack, "robot")) == ("robot", 200)
    assert me(issue("7", email="a@example.com", email_verified=True)) == ("a@example.com", 200)
    assert me(issue("7", email="a@example.com", email_verified=False)) == ("7", 403)
    assert me(issue("admin", groups=["role:admin"])) == ("admin", 403)
    assert me(issue("proj:billing:owner")) == me(issue("7", exp=None)) == me(issue("7", aud=None)) == (None, 401)

    jobs = f"issuer: {stack.provider.issuer}\nallowedAudiences: [deploys]"
    put(stack, "ConfigMap", "argocd-cm", {"oidc.config": "[not: valid", "oidc.config.jobs": jobs})
    assert me(issue("repo:acme/shop", aud="deploys")) == ("jobs:repo:acme/shop", 200)
    assert me(issue("robot", aud="deploys")) == ("jobs:robot", 403)
    put(stack, "ConfigMap", "argocd-cm", {"oidc.config": stack.provider.config})

    set_policy(stack, *lines, "p, robot, applications, get, billing/*")
    broken = server.request("GET /apps/ledger", api_key(stack, "robot"))
    assert (broken.status, "policy.csv, line 5" in broken.json()["error"]) == (500, True)


def test_a_token_that_argo_cd_has_made_works_until_it_is_deleted(stack, server, tools_cache, tmp_path):
    with ArgoCD(
        stack.control_plane, stack.cluster, tmp_path, ensure_argocd(tools_cache), namespace=stack.namespace
    ) as argo:
        argo.start_api_server()
        made = argo.cli("proj", "role", "create-token", "billing", "reader", "--id=theirs", "--token-only")
    assert made.returncode == 0, made.stderr
    assert server.client(made.stdout.strip()).get("ledger").project == "billing"
    Cli(stack.env)("project", "token", "delete", "billing", "reader", "theirs", code=0)
    assert server.request("GET /apps/ledger", made.stdout.strip()).status == 401


def test_any_copy_follows_a_request_and_a_wait_outlasts_a_restart(stack, server, app):
    other, token = Server(stack, env={"RECONCILER_SERVER_RATE": "1"}), role_token(stack, "shop", "ci")
    key = server.request(f"POST /apps/{app.name}/sync", token).json()["key"]
    assert other.request(f"GET /requests/{key}?wait=100", token).json()["ok"]
    assert 429 in [other.request("GET /me", token).status for _ in range(100)]
    assert other.request("GET /me", stack.admin).status == 200

    pending = other.client(role_token(stack, "shop", "owner")).sync(app.name)
    other.process.kill()
    with pytest.raises(Unreachable, match="cannot reach the server"):
        other.client(token).list()
    other.start()
    assert pending.wait(120).ok and len(stack.client.history(app.name)) == 2
    other.process.kill()


def test_an_answer_says_nothing_of_an_app_that_has_left_the_callers_project(stack, server, app):
    token, lock = role_token(stack, "shop", "reader"), keys.lock(app.name)
    app.refresh()
    wait_until(lambda: stack.store.redis.set(lock, "held by the test", nx=True))
    key = server.request(f"POST /apps/{app.name}/refresh", token).json()["key"]
    app.patch({"spec": {"project": "billing", "source": {"path": "billings-own"}}})
    stack.store.redis.delete(lock)
    assert "billings-own" in app.refresh().message

    answer = server.request(f"GET /requests/{key}?wait=100", token)
    [result] = answer.json()["results"]
    assert (answer.status, result["ok"], result["revision"]) == (409, False, "")
    assert "permission denied" in result["message"] and b"billing" not in answer.data


def test_bodies_and_bad_tokens_are_limited_and_an_idle_server_asks_nothing(stack, server):
    headers = {"Authorization": f"Bearer {stack.admin}", "Content-Length": str(5 << 20), "Connection": "close"}
    assert urllib3.request("POST", f"{server.url}/api/v1/summaries", headers=headers, body=b"").status == 413
    wait_until(lambda: 429 in [server.request("GET /me", "a.b.c").status for _ in range(50)])
    assert server.request("GET /apps", stack.admin).status == 200

    def policy_reads():
        return sum(each["objectRef"].get("name") == "argocd-rbac-cm" for each in stack.audit())

    stack.ledger.refresh()
    before = policy_reads()
    stack.ledger.refresh(hard=True)
    assert policy_reads() == before


def test_beyond_loopback_it_needs_tls_and_a_client_checks_the_certificate(stack, server, tmp_path):
    assert "unencrypted" in Cli(stack.env)("server", "--address=192.0.2.1").error(2)
    exposed = server.env(stack.admin) | {"RECONCILER_SERVER": "http://gitops.invalid"}
    assert "unencrypted" in Cli(exposed)("app", "list").error(2)

    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", key, "-out", cert]
    subprocess.run(
        [*request, "-subj", "/CN=a", "-addext", "subjectAltName=IP:127.0.0.1"], check=True, capture_output=True
    )
    secure = Server(stack, f"--tls-cert={cert}", f"--tls-key={key}")
    cli = Cli(secure.env(stack.admin) | {"RECONCILER_SERVER": secure.url.replace("http", "https")})
    assert "RECONCILER_SERVER_CA" in cli("app", "list").error(4)
    assert "ledger" in cli.with_env(RECONCILER_SERVER_CA=str(cert))("app", "list", code=0).out
    secure.process.kill()
